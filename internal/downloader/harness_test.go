//go:build e2e

package downloader_test

import (
	"bytes"
	"context"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/downloader"
	"github.com/llmkube/llmkube/internal/testmodel"
	"github.com/llmkube/llmkube/render"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func inputOf(spec v1alpha1.ModelSpec) render.Input {
	model := &v1alpha1.Model{Spec: spec}
	model.Name = "m"
	input := render.Input{Models: []*v1alpha1.Model{model}}
	if spec.Format == "" && strings.HasSuffix(spec.Source, "/") { // A lone Model cannot be a folder of GGUF files.
		service := &v1alpha1.InferenceService{Spec: v1alpha1.InferenceServiceSpec{ModelRef: "m", Runtime: "llamacpp-router"}}
		service.Name = "s"
		input.Add(service)
	}
	return input
}

// firstContainer returns the downloader that an input renders to.
func firstContainer(t testing.TB, input render.Input) corev1.Container {
	t.Helper()
	objects, problems := render.Render(input)
	for _, object := range objects {
		if content, found, _ := unstructured.NestedMap(object.Object, "spec", "template", "spec"); found {
			var pod corev1.PodSpec
			must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(content, &pod))
			return append(pod.InitContainers, pod.Containers...)[0]
		}
	}
	t.Fatal("nothing was rendered:", problems)
	return corev1.Container{}
}

func fetchWithNewest(ctx context.Context, t *testing.T, spec v1alpha1.ModelSpec, secret map[string]string, cache string) (string, error) {
	return testmodel.Downloader(t, firstContainer(t, newestInput(spec)), downloader.Script(), cache, secret).Fetch(ctx)
}

func newestInput(spec v1alpha1.ModelSpec) render.Input {
	input := inputOf(spec)
	input.Add(&v1alpha1.Config{Spec: v1alpha1.ConfigSpec{RenderRevision: new(v1alpha1.NewestRenderRevision())}})
	return input
}

func TestFaults(t *testing.T) {
	t.Parallel()
	testmodel.RunFaults(t, fetchWithNewest)
	testmodel.RunSourceFaults(t, fetchWithNewest)
}

// site is a source with a.gguf, and a cache for a Model of revision 1.
type site struct {
	*testing.T
	source       *testmodel.Source
	cache        string
	spec         v1alpha1.ModelSpec
	first, other []byte
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{T: t, source: testmodel.NewSource(t, "127.0.0.1"), cache: t.TempDir()}
	s.first, s.other = testmodel.Shape{}.GGUF(), testmodel.Shape{Seed: 2}.GGUF()
	s.source.Put("a.gguf", s.first)
	s.spec.Source = s.source.URL + "/a.gguf"
	return s
}

type env = map[string]string

func (s *site) process(script string, more env) testmodel.Process {
	all := env{"HF_ENDPOINT": s.source.HubURL}
	maps.Copy(all, more)
	return testmodel.Downloader(s, firstContainer(s, inputOf(s.spec)), script, s.cache, all)
}

// fetches runs a script that must succeed, and returns the file to load.
func (s *site) fetches(script string, more env) string {
	s.Helper()
	file, err := s.process(script, more).Fetch(s.Context())
	must(s, err)
	return file
}

var failureLine = regexp.MustCompile(`\n(Source\w+|ChecksumMismatch|Cache\w+): [^\n]+\n$`)

// wantFailure checks that a process fails, and what its last line says.
func wantFailure(t *testing.T, process testmodel.Process, says ...string) {
	t.Helper()
	output, err := process.Run(t.Context())
	last := failureLine.FindString("\n" + output)
	for _, part := range says {
		if err == nil || !strings.Contains(last, part) {
			t.Errorf("want a failure that ends in %q, got %v:\n%s", part, err, output)
		}
	}
}

func (s *site) holds(file string, content []byte) {
	s.Helper()
	if got, err := os.ReadFile(file); !bytes.Equal(got, content) {
		s.Errorf("%s has %d wrong bytes (%v)", file, len(got), err)
	}
}

func (s *site) sentAtMost(limit int64, what string) {
	s.Helper()
	if sent := s.source.Take().Bytes; sent > limit {
		s.Errorf("%s: the source sent %d bytes, want at most %d", what, sent, limit)
	}
}

func (s *site) wantNone(pattern string) {
	s.Helper()
	if found, _ := filepath.Glob(filepath.Join(s.cache, pattern)); found != nil {
		s.Error("the cache holds", found)
	}
}
