//go:build e2e

package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/apply"
	"github.com/llmkube/llmkube/internal/status"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/testmodel"
)

func TestModelFileToTokens(t *testing.T) {
	w := newWorld(t)
	w.PatchAs("admin", testcluster.Find[corev1.Namespace](w.Space, w.Name), "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}")
	specs := spec("Model", "llama-3.1", w.model)
	wantText(t, w.apply(specs), "Ready 1/1 http://llama-3-1."+w.Name+".svc:8080/v1/chat/completions")
	wantTokens(t, w.address("llama-3-1"), "")
	w.source.Take()

	succeed(t, "", program(t, "kubectl"), "-n", w.Name, "rollout", "restart", "deployment", "llama-3.1")
	wantText(t, w.apply(specs), "no changes")
	wantTokens(t, w.address("llama-3-1"), "")
	want(t, "requests of a warm start", w.source.Take().Requests, 0)
}

func TestSplitModelFromAGatedHubOnALowPort(t *testing.T) {
	w := newWorld(t)
	for i, shard := range (testmodel.Shape{}).Shards(3) {
		w.source.Put(fmt.Sprintf("q/m-%05d-of-00003.gguf", i+1), shard)
	}
	w.source.Misbehave(testmodel.Faults{Token: "letmein"})
	w.apply(pair("chat", "source: hf://org/repo, files: [q/m-00001-of-00003.gguf], sourceSecretRef: {name: hub}", "endpoint: {port: 80}") +
		spec("Config", "c", `downloads: {hubEndpoint: "`+w.source.HubURL+`"}`) +
		"---\n{apiVersion: v1, kind: Secret, metadata: {name: hub}, stringData: {HF_TOKEN: letmein}}")
	wantTokens(t, w.address("chat"), "")
}

func TestPrefetchedWeightsServeOtherSources(t *testing.T) {
	w := newWorld(t)
	wantText(t, w.apply(spec("Model", "chat", w.model+", prefetch: true")), "Job "+w.Name+"/chat-prefetch-")
	w.source.Take()

	dir, weights := openDir(t), testmodel.Shape{}.GGUF()
	must(t, os.WriteFile(filepath.Join(dir, "m.gguf"), weights, 0o644))
	folder := v1alpha1.CacheKey(w.source.URL+"/tiny.gguf") + "-" + testmodel.Digest(weights)[:16]
	w.apply(pair("chat", w.model+", prefetch: true", "") + spec("Model", "claimed", "source: pvc://chat-prefetch/"+folder+"/chat.gguf") +
		spec("Model", "local", fmt.Sprintf(`source: %s/m.gguf, sha256: "%s"`, dir, testmodel.Digest(weights))))
	for _, service := range []string{"chat", "claimed", "local"} {
		wantTokens(t, w.address(service), "")
	}
	want(t, "requests after the prefetch", w.source.Take().Requests, 0)
}

// signalServer stops or continues the llama-server that was started with an alias. The
// node is this machine, and freezing a server keeps its request in flight for as long as a test needs.
func signalServer(t *testing.T, alias string, signal syscall.Signal) {
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range commands {
		var pid int
		if command, _ := os.ReadFile(file); strings.Contains(string(command), "--alias\x00"+alias+"\x00") {
			_, err := fmt.Sscanf(file, "/proc/%d/cmdline", &pid)
			must(t, err)
			must(t, syscall.Kill(pid, signal))
			return
		}
	}
	t.Fatal("no server has the alias", alias)
}

func TestStreamSurvivesAnApply(t *testing.T) {
	for name, policy := range map[string]string{"drained": "", "held": "rolloutPolicy: {waitForIdle: true},"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			const tokens = 1500
			specs := func(alias string) string {
				return pair("chat", w.model, policy+`contextSize: 4096, extraArgs: [--threads, "1", --alias, `+alias+"]")
			}
			w.apply(specs(w.Name))
			stream := bufio.NewScanner(post(t, w.address("chat")+"/v1/chat/completions", chatRequest("", tokens, true)).Body) //nolint:bodyclose // post closes it.
			want(t, "the stream has begun", stream.Scan(), true)
			signalServer(t, w.Name, syscall.SIGSTOP)

			var applying sync.WaitGroup
			var output string
			applying.Go(func() { output, _ = run(t, specs("second"), binary, w.applyArguments()...) })
			time.Sleep(8 * time.Second) // past the pod's pause before SIGTERM, and past one question to it
			want(t, "the pod is stopping", w.pods("chat")[0].DeletionTimestamp != nil, policy == "")
			signalServer(t, w.Name, syscall.SIGCONT)

			var events strings.Builder
			for stream.Scan() {
				events.WriteString(stream.Text())
			}
			wantText(t, events.String()[max(0, events.Len()-1000):], fmt.Sprintf(`"predicted_n":%d`, tokens), "[DONE]")
			applying.Wait()
			wantText(t, output, "Ready 1/1", map[string]string{"drained": "finish its requests", "held": "waiting for idle"}[name])
			wantTokens(t, w.address("chat"), "")
		})
	}
}

func TestBusyServerReportsItsRequests(t *testing.T) {
	w := newWorld(t)
	w.apply(pair("chat", w.model, `runtime: llamacpp, contextSize: 65536, parallelSlots: 1, extraArgs: [--threads, "1"]`) +
		pair("many", w.model, `runtime: llamacpp-router, contextSize: 65536, parallelSlots: 1, extraArgs: [--threads, "1"]`))
	for service, model := range map[string]string{"chat": "", "many": v1alpha1.CacheKey(w.source.URL + "/tiny.gguf")} {
		probe := *v1alpha1.ServingOf(w.Deployment(service).Annotations).Idle
		requests := func() float64 {
			count, err := status.Observer(w.Cluster).Requests(t.Context(), w.Name, service, probe)
			must(t, err)
			return count
		}
		want(t, "requests at rest", requests(), 0)
		stream := post(t, w.address(service)+"/v1/chat/completions", chatRequest(model, 60000, true))
		want(t, "requests during a stream", requests(), 1)
		must(t, stream.Body.Close())
		testcluster.Eventually(t, "it is idle again", func() bool { return requests() == 0 })
	}
}

func TestRolloutOnTheOnlyGPUFinishes(t *testing.T) {
	w := newWorld(t)
	w.takeGPU()
	model := w.model + ", hardware: {accelerator: cuda}"
	w.apply(pair("chat", model, "modelCache: {persistence: Ephemeral}"))
	w.apply(pair("chat", model, "modelCache: {persistence: Ephemeral}, contextSize: 512"))
	wantTokens(t, w.address("chat"), "")
	w.apply(pair("chat", model, "suspend: true"))
	testcluster.Eventually(t, "the GPU is free", func() bool { return len(w.pods("chat")) == 0 })
}

func TestStoppingDoesNotWaitForAStuckStart(t *testing.T) {
	w := newWorld(t)
	w.source.Misbehave(testmodel.Faults{StallAfter: 100_000})
	dir := openDir(t)
	must(t, syscall.Mkfifo(filepath.Join(dir, "never.gguf"), 0o644)) // Opening it blocks, like a very slow load.
	specs := spec("Model", "downloading", w.model) + spec("Model", "loading", "source: "+dir+", files: [never.gguf]")
	succeed(t, specs, binary, "apply", "-f", "-", "-n", w.Name)
	testcluster.Eventually(t, "both are stuck", func() bool {
		var report struct{ Services []apply.Status }
		must(t, json.Unmarshal([]byte(succeed(t, "", binary, "status", "-n", w.Name, "-o", "json")), &report))
		progress := report.Services[0].Download
		return progress != nil && progress.Bytes > 0 && progress.Total > progress.Bytes && report.Services[1].Reason == "Loading"
	})
	succeed(t, specs, binary, "delete", "-f", "-", "-n", w.Name)
	// Eventually gives up long before the grace period ends.
	testcluster.Eventually(t, "the pods are gone", func() bool { return len(w.pods("downloading"))+len(w.pods("loading")) == 0 })
}

func TestWaitExplainsFailures(t *testing.T) {
	w := newWorld(t)
	w.source.Put("junk.gguf", []byte("not a model"))
	w.source.Misbehave(testmodel.Faults{Token: "letmein"})
	url := `source: "` + w.source.URL + "/"
	specs := pair("gpu", w.model, "resources: {gpu: 8}") +
		pair("claim", "source: pvc://unbound/m.gguf", "") +
		pair("image", w.model, "image: registry.invalid/UPPER:1") +
		pair("gated", "source: hf://org/repo/tiny.gguf", "") +
		pair("digest", url+`tiny.gguf", sha256: `+strings.Repeat("ab", 32), "") +
		pair("crash", url+`junk.gguf"`, "") +
		pair("path", "source: /nowhere/m.gguf", "") +
		spec("Config", "c", `downloads: {hubEndpoint: "`+w.source.HubURL+`"}`) +
		"---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: unbound}, spec: {storageClassName: '', accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	output, code := run(t, specs, binary, w.applyArguments()...)
	want(t, "exit code", code, 1)
	want(t, "it ran into the timeout", strings.Contains(output, "--timeout"), false)
	for _, says := range []string{
		"gpu: no free GPU", "claim: claim unbound is unbound", "image: cannot pull image", "gated: 401 from the source",
		"digest: digest.gguf has SHA-256", "crash: llama-server exited with code 1", "path: MountVolume.SetUp failed",
	} {
		wantText(t, output[max(0, strings.Index(output, "error: ")):], "error: "+w.Name+"/"+says)
	}
	wantText(t, output, "    | ")
}
