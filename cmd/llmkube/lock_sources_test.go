package main

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/llmkube/llmkube/internal/testmodel"
)

func TestLockWaitsForABusySourceAndHashesInBoundedRanges(t *testing.T) {
	f, weights := newLockedFolder(t, hubModel, ""), testmodel.Shape{}.GGUF()
	f.source.Put("m.gguf", weights)
	f.source.Misbehave(testmodel.Faults{MaxSpan: int64(len(weights))})
	origin, _ := url.Parse(f.source.URL)
	var requests atomic.Int32
	front := testmodel.Serve(t, "127.0.0.1", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			w.Header().Set("RateLimit", `"resolvers";r=0;t=1`)
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		httputil.NewSingleHostReverseProxy(origin).ServeHTTP(w, r)
	}))
	f.specs(`source: "`+front+`/m.gguf"`, "")
	f.run("lock --no-images --hash", 0)
	f.run("render", 0, testmodel.Digest(weights))
}

func TestLockPinsNoPointer(t *testing.T) {
	f := newLockedFolder(t, "source: hf://org/repo, files: [m.safetensors], format: safetensors", "runtime: vllm, image: own")
	f.source.Put("m.safetensors", []byte(testmodel.LFSPointer))
	f.run("lock --no-images", 2, "a Git LFS pointer in place of m.safetensors")
}

func TestLockShowsThatAModelWantsOtherPooling(t *testing.T) {
	f := newLockedFolder(t, hubModel, "mode: embedding")
	f.source.Put("m.gguf", testmodel.Shape{Pooling: 1}.GGUF())
	f.run("lock --no-images", 0)
	f.run("validate --strict", 0, "was made for mean pooling")
}
