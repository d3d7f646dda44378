//go:build e2e

package e2e

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/architecture"
	"github.com/llmkube/llmkube/internal/fit"
	"github.com/llmkube/llmkube/internal/serverargs"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/testmodel"
)

func TestPodsGetTheLockedBytesOrSayWhyNot(t *testing.T) {
	w, dir := newWorld(t), t.TempDir()
	model := `source: "` + w.source.URL + `/tiny.gguf"`
	apply := func(specs string) (string, int) {
		must(t, os.WriteFile(dir+"/m.yaml", []byte(specs), 0o644))
		return run(t, "", binary, "apply", "-f", dir, "-n", w.Name, "--wait", "--timeout", "3m")
	}
	_, code := apply(pair("chat", model, ""))
	want(t, "exit before the lock", code, 0)
	succeed(t, "", binary, "lock", "-f", dir, "--hash", "--no-images")
	wantText(t, succeed(t, "", binary, "fit", "-f", dir, "--nodes"), "fits", "(node ")
	w.source.Put("tiny.gguf", testmodel.Shape{Seed: 2}.GGUF())
	w.source.Take()
	_, code = apply(pair("chat", model, ""))
	want(t, "exit with the lock", code, 0)
	want(t, "bytes fetched again", w.source.Take().Bytes, 0)
	output, _ := apply(pair("chat", model, "") + pair("late", model, ""))
	wantText(t, output, "has changed since it was locked")
}

var allocation = regexp.MustCompile(`(model|KV|output|compute) buffer size = +([\d.]+) MiB`)

// TestFitAgreesWithLlamaServer logs the table of docs/lock.md.
func TestFitAgreesWithLlamaServer(t *testing.T) {
	t.Parallel()
	for _, shape := range []struct {
		name string
		testmodel.Shape
	}{
		{"Dense", testmodel.Shape{Layers: 4, Width: 256, Heads: 4, KVHeads: 4, Hidden: 768}},
		{"Grouped-query", testmodel.Shape{Layers: 6, Width: 512, Heads: 8, KVHeads: 2, Hidden: 1024, ExtraTokens: 16000}},
		{"Sliding-window", testmodel.Shape{Architecture: "gemma2", Layers: 6, Width: 256, Heads: 4, KVHeads: 2, Hidden: 1024, SlidingWindow: 512}},
		{"Experts", testmodel.Shape{Layers: 4, Width: 256, Heads: 4, KVHeads: 2, Hidden: 512, Experts: 8}},
	} {
		shape.Context = 32768
		dir, content := t.TempDir(), shape.GGUF()
		must(t, os.WriteFile(dir+"/m.gguf", content, 0o644))
		facts, err := architecture.Read([]v1alpha1.LockedFile{{Path: "m.gguf", Size: int64(len(content))}}, true, architecture.Local(dir))
		must(t, err)
		for _, flags := range []string{"-c 4096", "-c 16384 -np 4", "-c 8192 -np 2 -ctk q8_0 -ctv q8_0", "-c 32768 -np 1 -ctk q4_0 -ctv q4_0", "-c 4096 -np 1 -fa off"} {
			estimate, err := fit.LlamaCpp(facts, serverargs.Llama.Parse(strings.Fields(flags)), 0)
			must(t, err)
			cache, total := allocatedBy(t, dir+"/m.gguf", flags)
			ourCache, ourTotal := float64(estimate.Host.KVCache)/(1<<20), float64(estimate.Host.Total())/(1<<20)
			t.Logf("| %s | `%s` | %.1f | %.1f | %.1f | %.1f | %+.1f%% |", shape.name, flags, cache, ourCache, total, ourTotal, 100*(ourTotal/total-1))
			if math.Abs(ourCache/cache-1) > 0.01 || ourTotal < total || ourTotal > 1.1*total {
				t.Error("that is out of bounds")
			}
		}
	}
}

// allocatedBy returns the mebibytes that llama-server reports.
func allocatedBy(t *testing.T, file, flags string) (cache, total float64) {
	arguments := fmt.Sprintf("-m %s --port %s --threads 1 --no-warmup --fit off --verbose %s", file, freePort(t), flags)
	command := exec.Command(program(t, "llama-server"), strings.Fields(arguments)...)
	log := start(t, command)
	testcluster.Eventually(t, "it has loaded", func() bool { return strings.Contains(log.String(), "all slots are idle") })
	must(t, command.Process.Kill())
	for _, match := range allocation.FindAllStringSubmatch(log.String(), -1) {
		size, _ := strconv.ParseFloat(match[2], 64)
		if total += size; match[1] == "KV" {
			cache += size
		}
	}
	return cache, total
}
