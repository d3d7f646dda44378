package testmodel

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

// Fetch runs a downloader for a Model named m, with the keys of its Secret, on a cache
// folder. It returns the path of the file to load. Ending the context kills it.
type Fetch func(ctx context.Context, t *testing.T, spec v1alpha1.ModelSpec, secret map[string]string, cache string) (string, error)

type trial struct {
	*testing.T
	source  *Source
	fetch   Fetch
	cache   string
	content []byte
	spec    v1alpha1.ModelSpec
	secret  map[string]string
}

const trialSize = 300_000

// RunFaults holds a downloader to the table of faults that all of them must withstand.
func RunFaults(t *testing.T, fetch Fetch) { runTable(t, fetch, faults) }

func runTable(t *testing.T, fetch Fetch, table map[string]func(*trial)) {
	for name, run := range table {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := &trial{T: t, source: NewSource(t, "127.0.0.1"), fetch: fetch, cache: t.TempDir(), content: Shape{}.GGUF()[:trialSize]}
			c.source.Put("a.gguf", c.content)
			c.spec = v1alpha1.ModelSpec{Source: c.source.URL + "/a.gguf", SHA256: Digest(c.content)}
			c.secret = map[string]string{"HF_ENDPOINT": c.source.HubURL}
			run(c)
		})
	}
}

// succeeds checks the content, and how many bytes were sent for it; -1 allows any number.
func (c *trial) succeeds(sent int64) string {
	c.Helper()
	file, err := c.fetch(c.Context(), c.T, c.spec, c.secret, c.cache)
	if err != nil {
		c.Fatal(err)
	}
	c.holds(file, c.content)
	traffic := c.source.Take()
	if sent >= 0 && traffic.Bytes != sent || traffic.LeakedToken {
		c.Errorf("want %d bytes and no token sent: %+v", sent, traffic)
	}
	return file
}

func (c *trial) holds(file string, content []byte) {
	c.Helper()
	if got, err := os.ReadFile(file); !bytes.Equal(got, content) {
		c.Errorf("%s has %d wrong bytes (%v)", file, len(got), err)
	}
}

func (c *trial) fails(says ...string) {
	c.Helper()
	_, err := c.fetch(c.Context(), c.T, c.spec, c.secret, c.cache)
	for _, part := range says {
		if !strings.Contains(fmt.Sprint(err), part) || strings.Contains(fmt.Sprint(err), "hush") {
			c.Errorf("want %q and no secret in: %v", part, err)
		}
	}
	c.nothingIsFinal()
}

// stored returns the size of each file in the cache.
func (c *trial) stored() map[string]int64 {
	sizes := map[string]int64{}
	_ = filepath.WalkDir(c.cache, func(path string, entry fs.DirEntry, err error) error {
		if info, statErr := os.Stat(path); err == nil && statErr == nil && !entry.IsDir() {
			sizes[path] = info.Size()
		}
		return nil
	})
	return sizes
}

func (c *trial) nothingIsFinal() {
	c.Helper()
	for path := range c.stored() {
		if strings.HasSuffix(path, ".gguf") {
			c.Error("this has its final name:", path)
		}
	}
}

// killHalfway returns the number of bytes that had been stored.
func (c *trial) killHalfway() (kept int64) {
	c.source.Misbehave(Faults{StallAfter: trialSize / 2})
	ctx, kill := context.WithCancel(c.Context())
	var running sync.WaitGroup
	running.Go(func() { _, _ = c.fetch(ctx, c.T, c.spec, c.secret, c.cache) })
	largest := func() (size int64) {
		for _, stored := range c.stored() {
			size = max(size, stored)
		}
		return size
	}
	for deadline := time.Now().Add(time.Minute); largest() < trialSize/4 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	kill()
	running.Wait()
	c.nothingIsFinal()
	c.source.Take()
	return largest()
}

func (c *trial) changeSource() {
	c.content = Shape{Seed: 2}.GGUF()[:trialSize]
	c.source.Put("a.gguf", c.content)
}

var faults = map[string]func(*trial){
	"cut connection resumes": func(c *trial) {
		c.source.Misbehave(Faults{CutAfter: trialSize / 2})
		c.succeeds(trialSize)
	},
	"killed download resumes": func(c *trial) { c.succeeds(trialSize - c.killHalfway()) },
	"source ignores Range": func(c *trial) {
		c.source.Misbehave(Faults{CutAfter: trialSize / 2, IgnoreRange: true})
		c.succeeds(-1)
	},
	"source changes under a partial file": func(c *trial) {
		c.spec.SHA256 = ""
		c.killHalfway()
		c.changeSource()
		c.succeeds(-1)
	},
	"wrong digest is not fetched twice": func(c *trial) {
		c.changeSource()
		c.fails("ChecksumMismatch", Digest(c.content))
		c.source.Take()
		c.fails("ChecksumMismatch")
		if sent := c.source.Take().Bytes; sent > 0 {
			c.Error("fetched again:", sent)
		}
		c.content = Shape{}.GGUF()[:trialSize]
		c.source.Put("a.gguf", c.content)
		c.succeeds(trialSize)
	},
	"two at once share one transfer": func(c *trial) {
		var running sync.WaitGroup
		for range 2 {
			running.Go(func() {
				if _, err := c.fetch(c.Context(), c.T, c.spec, c.secret, c.cache); err != nil {
					c.Error(err)
				}
			})
		}
		running.Wait()
		c.succeeds(trialSize)
	},
	"warm start asks and hashes nothing": func(c *trial) {
		file := c.succeeds(trialSize)
		// Only a second hashing would notice this.
		c.content = append([]byte("GGUF"), bytes.Repeat([]byte{1}, trialSize-4)...)
		if err := os.WriteFile(file, c.content, 0o644); err != nil {
			c.Fatal(err)
		}
		if _, err := c.fetch(c.Context(), c.T, c.spec, c.secret, c.cache); err != nil || c.source.Take().Requests > 0 {
			c.Error("the source was asked;", err)
		}
		c.holds(file, c.content)
	},
	"truncated cache is fetched again": func(c *trial) {
		if err := os.Truncate(c.succeeds(trialSize), 10); err != nil {
			c.Fatal(err)
		}
		c.succeeds(trialSize)
	},
	"two pinned versions keep apart": func(c *trial) {
		first, firstContent := c.succeeds(trialSize), c.content
		c.changeSource()
		c.spec.SHA256 = Digest(c.content)
		c.succeeds(trialSize)
		c.holds(first, firstContent)
	},
	"pinning what is cached fetches nothing": func(c *trial) {
		c.spec.SHA256 = ""
		c.succeeds(trialSize)
		c.spec.SHA256 = strings.ToUpper(Digest(c.content))
		c.succeeds(0)
	},
	"refresh follows the source and outlives it": func(c *trial) {
		c.spec.SHA256, c.spec.RefreshPolicy = "", "OnChange"
		c.succeeds(trialSize)
		c.succeeds(0)
		c.changeSource()
		c.succeeds(trialSize)
		c.source.Misbehave(Faults{Status: http.StatusBadGateway})
		c.succeeds(0)
	},
	"token goes to the Hub alone": func(c *trial) {
		c.spec = v1alpha1.ModelSpec{Source: "hf://org/repo/a.gguf"}
		c.source.Misbehave(Faults{Token: "hush"})
		c.fails("SourceForbidden", "401", "HF_TOKEN", "licence")
		c.secret["HF_TOKEN"] = "hush-wrong"
		c.fails("SourceForbidden", "403", "licence")
		c.secret["HF_TOKEN"] = "hush\n"
		c.succeeds(trialSize)
		c.spec.Source = c.source.URL + "/a.gguf"
		c.succeeds(trialSize)
	},
	"damage is caught by the Hub's digest": func(c *trial) {
		c.spec = v1alpha1.ModelSpec{Source: "hf://org/repo/a.gguf"}
		c.source.Misbehave(Faults{Corrupt: true})
		c.fails("damaged")
	},
	"missing file": func(c *trial) {
		c.spec.Source = strings.Replace(c.source.URL, "://", "://me:hush@", 1) + "/b.gguf?token=hush"
		c.fails("SourceNotFound", "404")
	},
	"source is down": func(c *trial) {
		c.source.Misbehave(Faults{Status: http.StatusServiceUnavailable})
		c.fails("SourceUnreachable", "503")
	},
	"web page in place of weights": func(c *trial) {
		c.source.Put("a.gguf", []byte("<!DOCTYPE html><title>Sign in</title>"))
		c.spec.SHA256 = ""
		c.fails("web page")
	},
	"shards and odd names stay as they are": func(c *trial) {
		const stem = "Q4 $(x)/it's `a`+b"
		shards := Shape{}.Shards(3)
		for i, name := range v1alpha1.Shards(stem + "-00001-of-00003.gguf") {
			c.source.Put(name, shards[i])
		}
		c.spec = v1alpha1.ModelSpec{Source: "hf://org/repo", Files: []string{stem + "-00001-of-00003.gguf"}, MMProj: "a.gguf"}
		projector := c.content
		c.content = shards[0]
		dir := strings.TrimSuffix(c.succeeds(-1), c.spec.Files[0])
		c.holds(dir+stem+"-00003-of-00003.gguf", shards[2])
		c.holds(dir+"a.gguf", projector)
	},
	"whole repository": func(c *trial) {
		c.source.Put("sub dir/config.json", []byte("{}"))
		c.spec = v1alpha1.ModelSpec{Source: "org/repo", Format: "safetensors", Prefetch: true}
		for _, online := range []bool{true, false} {
			dir, err := c.fetch(c.Context(), c.T, c.spec, c.secret, c.cache)
			if err != nil || (c.source.Take().Requests > 0) != online {
				c.Fatal("online:", online, err)
			}
			c.holds(filepath.Join(dir, "a.gguf"), c.content)
			c.holds(filepath.Join(dir, "sub dir", "config.json"), []byte("{}"))
		}
	},
}
