//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/llmkube/llmkube/internal/manifest"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/testmodel"
	"github.com/llmkube/llmkube/render"
)

// monitor keeps a connection open until the context ends. llama-server closes each after
// 100 requests, so there are two that are out of step.
func monitor(ctx context.Context, address string) {
	go poll(ctx, address, 700*time.Millisecond)
	go poll(ctx, address, 3*time.Second)
}

func poll(ctx context.Context, address string, period time.Duration) {
	client := &http.Client{Transport: &http.Transport{}}
	defer client.CloseIdleConnections()
	for ; ctx.Err() == nil; time.Sleep(period) {
		if response, err := client.Get(address + "/health"); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
	}
}

func TestMoveToRevisionTwo(t *testing.T) {
	w := newWorld(t)
	w.PatchAs("admin", testcluster.Find[corev1.Namespace](w.Space, w.Name),
		"metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}")
	specs := func(service string) string { return pair("chat", w.model+", prefetch: true", service) }
	w.apply(specs(""))
	w.source.Take()
	wantText(t, w.apply(specs("renderRevision: 2")), "because renderRevision changes from 1 to 2")
	wantTokens(t, w.address("chat"), "")
	want(t, "requests to the source", w.source.Take().Requests, 0)

	// An llmkube with another script has been here.
	pod := w.pods("chat")[0]
	w.PatchAs("llmkube", testcluster.Find[corev1.ConfigMap](w.Space, "chat-downloader"), "data: {download.sh: older}")
	w.apply(specs("renderRevision: 2"))
	want(t, "the pod", w.pods("chat")[0].UID, pod.UID)

	monitor(t.Context(), "http://"+pod.Status.PodIP+":8080")
	w.apply(specs("renderRevision: 2, contextSize: 512")) // It would time out if the poller held the old pod.
}

func TestCacheOnStorageThatIgnoresFSGroup(t *testing.T) {
	w := newWorld(t)
	dir := openDir(t)
	must(t, os.Chmod(dir, 0o755))
	const storage = "storageClassName: '', accessModes: [ReadWriteOnce]"
	w.CreateAs("admin", fmt.Sprintf("{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, "+
		"spec: {%s, capacity: {storage: 1Gi}, hostPath: {path: %s}, claimRef: {namespace: %[1]s, name: c}}}", w.Name, storage, dir))
	claim := "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: c}, " +
		"spec: {" + storage + ", resources: {requests: {storage: 1Gi}}}}"
	output, _ := run(t, pair("chat", w.model, "modelCache: {claimName: c}")+claim, binary, w.applyArguments()...)
	wantText(t, output, "cannot write to the cache", "set modelCache.fixOwnership")
	w.apply(pair("chat", w.model, "renderRevision: 2, modelCache: {claimName: c, fixOwnership: true}") + claim)
	wantTokens(t, w.address("chat"), "")
}

func renderedPod(t *testing.T, specs string) corev1.PodSpec {
	objects, problems := render.Render(manifest.Load(manifest.Options{Files: []string{"-"}, Stdin: strings.NewReader(specs)}).Input)
	return podOf(t, objects, problems)
}

func TestServerThatFetchesTrustsBothBundles(t *testing.T) {
	t.Parallel()
	pod := renderedPod(t, pair("m", "source: hf://org/repo/m.gguf", "skipModelInit: true, renderRevision: 2")+
		spec("Config", "c", "downloads: {caBundle: {configMap: ca}}"))
	dir := t.TempDir()
	here := strings.NewReplacer("/etc/llmkube/ca/", dir+"/own-", "/etc/llmkube/trust/", dir+"/both-")
	must(t, os.WriteFile(dir+"/own-ca.crt", []byte("private"), 0o644))
	must(t, os.WriteFile(dir+"/image.crt", []byte("public"), 0o644))
	succeed(t, "", "env", "CURL_CA_BUNDLE="+dir+"/image.crt", "sh", "-c", here.Replace(pod.InitContainers[0].Command[2]))
	env := pod.Containers[0].Env
	bundle := env[slices.IndexFunc(env, func(variable corev1.EnvVar) bool { return variable.Name == "SSL_CERT_FILE" })]
	trusted, err := os.ReadFile(here.Replace(bundle.Value))
	must(t, err)
	want(t, "what the server trusts", string(trusted), "public\nprivate")
}

// localServer runs llama-server with a service's arguments, and returns its address.
func localServer(t *testing.T, dir, port, service string) string {
	start(t, exec.Command(program(t, "llama-server"), append(serverArguments(t, dir, port, "", service), "--threads", "1")...))
	return "http://127.0.0.1:" + port
}

func TestOnlyRequestsHoldAStoppingServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "m.gguf"), testmodel.Shape{}.GGUF(), 0o644))
	services := map[string]string{"with a key": "extraArgs: [--api-key, letmein]", "router mode": "runtime: llamacpp-router"}
	for name, service := range services {
		t.Run(name, func(t *testing.T) {
			port := freePort(t)
			service = "renderRevision: 2, contextSize: 65536, parallelSlots: 1, " + service
			address := localServer(t, dir, port, service)
			monitor(t.Context(), address)
			hook := renderedPod(t, pair("m", "source: pvc://w/m.gguf", "containerPort: "+port+", "+service)).Containers[0].Lifecycle.PreStop

			var stream *http.Response
			testcluster.Eventually(t, "a stream begins", func() bool {
				body := strings.NewReader(chatRequest("m", 60000, true))
				request, _ := http.NewRequest(http.MethodPost, address+"/v1/chat/completions", body)
				request.Header.Set("Authorization", "Bearer letmein")
				stream, _ = httpClient.Do(request) //nolint:bodyclose // It is closed below.
				return stream != nil && (stream.StatusCode == http.StatusOK || stream.Body.Close() != nil)
			})
			want(t, "it has begun", bufio.NewScanner(stream.Body).Scan(), true)
			go io.Copy(io.Discard, stream.Body) //nolint:errcheck // It ends when the stream is closed.
			var ended atomic.Bool
			go func() { ended.Store(exec.CommandContext(t.Context(), "sh", hook.Exec.Command[1:]...).Run() == nil) }()

			time.Sleep(7 * time.Second) // past its pause, and several looks at the server
			want(t, "the hook has ended during a request", ended.Load(), false)
			must(t, stream.Body.Close())
			testcluster.Eventually(t, "the hook ends, though the poller goes on", ended.Load)
		})
	}
}

func TestLongInputIsPooledAsTheModelSays(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "m.gguf"), testmodel.Shape{Context: 2048, Pooling: 1}.GGUF(), 0o644))
	long := strings.Repeat("ab", 450)
	vector := func(service string) string {
		address := localServer(t, dir, freePort(t), "mode: embedding, contextSize: 2048, renderRevision: 2, "+service)
		var reply struct {
			Data []struct{ Embedding []float32 }
		}
		text := answer(t, address+"/v1/embeddings", `{"input": "`+long+`"}`)
		if json.Unmarshal([]byte(text), &reply) != nil || len(reply.Data) == 0 {
			t.Fatal(text)
		}
		return fmt.Sprintf("%.3f", reply.Data[0].Embedding)
	}
	own := vector("pooling: model")
	want(t, "the model's own pooling is mean", own, vector("pooling: mean"))
	want(t, "the default is the same", own == vector(""), false)
	for revision, says := range map[int]string{1: "too large", 2: "relevance_score"} {
		address := localServer(t, dir, freePort(t), fmt.Sprint("mode: rerank, contextSize: 2048, renderRevision: ", revision))
		wantText(t, answer(t, address+"/v1/rerank", `{"query": "a", "documents": ["`+long+`"]}`), says)
	}
}
