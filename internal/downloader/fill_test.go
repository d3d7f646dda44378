//go:build e2e

package downloader_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/downloader"
	"github.com/llmkube/llmkube/internal/testmodel"
)

var (
	newest, frozen = downloader.Script(), downloader.FrozenScript()
	scripts        = map[string]string{"newest": newest, "frozen": frozen}
	fill           = env{"FETCH_STAGE": "fill", "FETCH_KEEP": ""}
)

func TestEachScriptStartsWarmAfterTheOther(t *testing.T) {
	s := newSite(t)
	s.source.Put("r/config.json", []byte("{}"))
	s.source.Put("r/sub/model.safetensors", testmodel.Safetensors())
	for _, spec := range []v1alpha1.ModelSpec{
		s.spec,
		{Source: "hf://org/repo/a.gguf", SHA256: testmodel.Digest(s.first)},
		{Source: "hf://org/repo/r", Format: "safetensors", Prefetch: true},
	} {
		for _, order := range [][2]string{{newest, frozen}, {frozen, newest}} {
			s.spec, s.cache = spec, t.TempDir()
			s.fetches(order[0], fill)
			s.source.Take()
			s.fetches(order[1], nil)
			if requests := s.source.Take().Requests; requests > 0 {
				t.Errorf("%s: %d requests", spec.Source, requests)
			}
		}
	}
}

// endRefusals are ways to answer a request for what follows a file's end.
var endRefusals = map[string]func(http.Header){
	"plain":      func(http.Header) {},
	"a web page": func(header http.Header) { header.Set("Content-Type", "text/html") },
	"no length":  func(header http.Header) { header.Del("Content-Range") },
}

func TestFillLeavesAChangedSourceForTheNextStart(t *testing.T) {
	t.Parallel()
	for scriptName, script := range scripts {
		for refusal, edit := range endRefusals {
			t.Run(scriptName+", "+refusal, func(t *testing.T) {
				s := newSite(t)
				origin, _ := url.Parse(s.source.URL)
				front := httputil.NewSingleHostReverseProxy(origin)
				front.ModifyResponse = func(response *http.Response) error {
					if response.StatusCode == http.StatusRequestedRangeNotSatisfiable {
						edit(response.Header)
					}
					return nil
				}
				s.spec = v1alpha1.ModelSpec{Source: testmodel.Serve(t, "127.0.0.1", front) + "/a.gguf", RefreshPolicy: "OnChange"}
				file := s.fetches(script, nil)
				s.source.Put("a.gguf", s.other)
				s.fetches(newest, fill)
				s.source.Take()
				s.fetches(newest, fill)
				s.holds(file, s.first)
				s.fetches(script, nil)
				s.holds(file, s.other)
				s.fetches(script, nil)
				s.sentAtMost(1000, "after the first stage")
				s.wantNone("*/.llmkube/*.part")
			})
		}
	}
}

func TestFillMendsWhatTheFrozenScriptCachedForGood(t *testing.T) {
	s := newSite(t)
	s.source.Put("a.gguf", []byte(testmodel.LFSPointer))
	file := s.fetches(frozen, nil)
	wantFailure(t, s.process(newest, fill), "SourceInvalid", "Git LFS")
	s.source.Put("a.gguf", s.first)
	s.fetches(newest, fill)
	s.holds(file, []byte(testmodel.LFSPointer))
	s.source.Take()
	s.holds(s.fetches(frozen, nil), s.first)
	s.sentAtMost(1000, "the start")
}

func TestSeveralFillsAtOnce(t *testing.T) {
	s := newSite(t)
	s.source.Put("b.gguf", s.other)
	var processes []testmodel.Process
	for _, name := range []string{"a", "a", "b", "b"} {
		s.spec.Source = s.source.URL + "/" + name + ".gguf"
		processes = append(processes, s.process(newest, fill))
	}
	var running sync.WaitGroup
	for _, process := range processes {
		running.Go(func() {
			if _, err := process.Run(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()
	s.sentAtMost(int64(len(s.first)+len(s.other)), "all four")
}

// smallDisk lets no file grow past 50 kB.
const smallDisk = "trap '' XFSZ; ulimit -f 100"

func TestFillOfAFullCache(t *testing.T) {
	s := newSite(t)
	version := func(name string) string {
		s.source.Put(name, s.first)
		s.spec.Source = s.source.URL + "/" + name
		return s.fetches(frozen, nil)
	}
	running, old, busy := version("running.gguf"), version("old.gguf"), version("busy.gguf")
	lock, err := os.Open(filepath.Join(filepath.Dir(busy), ".llmkube", "lock"))
	must(t, err)
	defer lock.Close()
	must(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	for i := range 3 {
		s.source.Put(fmt.Sprintf("new-%05d-of-00003.gguf", i+1), append([]byte("GGUF"), make([]byte, 2<<20)...))
	}
	s.spec.Source = s.source.URL + "/new-00001-of-00003.gguf"

	// Three versions of 0.5Mi, and three shards of 2Mi.
	wantFailure(t, s.process(newest, env{"FETCH_STAGE": "fill", "FETCH_KEEP": "", "PRELUDE": smallDisk}), "CacheFull", "8Mi to hold both")
	s.holds(old, s.first)
	s.wantNone("*/.llmkube/*.part")

	keep := filepath.Base(filepath.Dir(running))
	wantFailure(t, s.process(newest, env{"FETCH_STAGE": "fill", "FETCH_KEEP": keep, "PRELUDE": smallDisk}), "CacheFull")
	s.holds(running, s.first)
	s.holds(busy, s.first)
	s.wantNone(filepath.Base(filepath.Dir(old)))
	s.wantNone("*/.llmkube/*.part")
}

func TestFillTransfersNothingThatCannotFit(t *testing.T) {
	s := newSite(t)
	s.source.PutLarge("a.gguf", bytes.NewReader(s.first), 1<<50, testmodel.Digest(s.first))
	wantFailure(t, s.process(newest, fill), "CacheFull", "1048577Gi to hold both versions")
	s.sentAtMost(0, "the stage")
}

func TestClearingKeepsTheFolderThatAPinnedVersionIsMountedOn(t *testing.T) {
	s := newSite(t)
	unpinned := s.fetches(newest, nil)
	s.source.Put("a.gguf", s.other)
	s.spec.SHA256 = testmodel.Digest(s.other)
	wantFailure(t, s.process(newest, env{"PRELUDE": smallDisk}), "CacheFull: no room")
	if left, err := os.ReadDir(filepath.Dir(unpinned)); err != nil || len(left) > 0 {
		t.Error("want an empty folder:", left, err)
	}
}
