//go:build e2e

package e2e

import (
	"path/filepath"
	"testing"

	"github.com/llmkube/llmkube/internal/compat"
	"github.com/llmkube/llmkube/internal/compat/probe"
	"github.com/llmkube/llmkube/internal/manifest"
	"github.com/llmkube/llmkube/internal/testmodel"
	"github.com/llmkube/llmkube/render"
)

func TestDownloaderStartsWarmOnAReleasedVolume(t *testing.T) {
	t.Parallel()
	compat.Each(t, func(t *testing.T, release compat.Release) {
		hub, tools, volume := testmodel.NewSource(t, "127.0.0.1"), testmodel.ImageTools(t), release.Cache(compat.VolumeCache)
		var said string
		for _, set := range compat.Sets() {
			bundle := manifest.Load(manifest.Options{Files: []string{release.Path("specs", set)}, Namespace: "default"})
			objects, _ := render.Render(bundle.Input)
			for _, object := range objects {
				if !probe.FillsVolume(object) {
					continue
				}
				command := probe.Downloader(t, object, filepath.Join(tools, "sh"), volume)
				command.Env = append(command.Env, "PATH="+tools, "HF_ENDPOINT="+hub.HubURL)
				output, err := command.CombinedOutput()
				if err != nil {
					t.Fatalf("%s: %v: %s", object.GetName(), err, output)
				}
				said += object.GetName() + ": " + string(output)
			}
		}
		wantText(t, said, "pinned: cached tiny.gguf\n", "cached config.json\n", "cached tokenizer/vocabulary.txt\n")
		want(t, "requests to the source", hub.Take().Requests, 0)
	})
}
