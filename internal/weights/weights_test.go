package weights_test

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/testmodel"
	"github.com/llmkube/llmkube/internal/weights"
)

func request(spec v1alpha1.ModelSpec, secret map[string]string) weights.Request {
	resolved, _ := spec.Weights()
	remote := weights.Remote{Weights: resolved, Setting: func(name string) string { return secret[name] }}
	if proxy, _ := url.Parse(secret["http_proxy"]); proxy.Host != "" {
		remote.Transport = &http.Transport{Proxy: http.ProxyURL(proxy)}
	}
	return weights.Request{Remote: remote, Refresh: spec.RefreshPolicy == "OnChange", Format: spec.Format}
}

func TestFaults(t *testing.T) {
	var caches sync.Map
	fetch := func(ctx context.Context, _ *testing.T, spec v1alpha1.ModelSpec, secret map[string]string, dir string) (string, error) {
		cache, _ := caches.LoadOrStore(dir, &weights.Cache{Dir: dir, Attempts: 2})
		wanted := request(spec, secret)
		folder, _, err := cache.(*weights.Cache).Fetch(ctx, wanted)
		return filepath.Join(folder, append(wanted.Files, "")[0]), err
	}
	testmodel.RunFaults(t, fetch)
	testmodel.RunSourceFaults(t, fetch)
}

func TestCacheKeepsItsLimitAndWhatIsInUse(t *testing.T) {
	source, cache := testmodel.NewSource(t, "127.0.0.1"), &weights.Cache{Dir: t.TempDir(), Limit: 250_000}
	fetch := func(name string) (string, func(), error) {
		source.Put(name, testmodel.Shape{}.GGUF()[:100_000])
		return cache.Fetch(t.Context(), request(v1alpha1.ModelSpec{Source: source.URL + "/" + name}, nil))
	}
	inUse, _, _ := fetch("a.gguf")
	idle, release, _ := fetch("b.gguf")
	if _, _, err := fetch("c.gguf"); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "--cache-size") {
		t.Error("a third model fits:", err)
	}
	release()
	_, _, err := fetch("c.gguf")
	_, inUseErr := os.Stat(inUse)
	if _, idleErr := os.Stat(idle); err != nil || inUseErr != nil || idleErr == nil {
		t.Error(err, inUseErr, idleErr)
	}
}
