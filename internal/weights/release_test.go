package weights_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/compat"
	"github.com/llmkube/llmkube/internal/testmodel"
	"github.com/llmkube/llmkube/internal/weights"
)

func TestReleasedCacheStartsWarm(t *testing.T) {
	compat.Each(t, func(t *testing.T, release compat.Release) {
		hub := testmodel.NewSource(t, "127.0.0.1")
		cache := &weights.Cache{Dir: release.Cache(compat.HostCache), Attempts: 1}
		// One is pinned by the lock. The other is a whole repository, whose files only its listing names.
		files := map[string]string{"studio-metal": compat.WeightsFile, "mlx-metal": "tokenizer/vocabulary.txt"}
		for configMap, file := range files {
			spec, err := v1alpha1.ParseHostSpec(release.Data(configMap, v1alpha1.HostSpecKey))
			if err != nil {
				t.Fatal(err)
			}
			wanted := request(spec.Models[0].Spec, map[string]string{"HF_ENDPOINT": hub.HubURL})
			wanted.Weights = wanted.WithLock(spec.Models[0].Locked)
			dir, _, err := cache.Fetch(t.Context(), wanted)
			if err == nil {
				_, err = os.Stat(filepath.Join(dir, file))
			}
			if requests := hub.Take().Requests; err != nil || requests > 0 {
				t.Errorf("%s: %d requests to the source: %v", configMap, requests, err)
			}
		}
	})
}
