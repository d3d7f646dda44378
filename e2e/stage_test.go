//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/internal/rollout/stage"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/testmodel"
)

const onGPU = ", hardware: {accelerator: cuda}"

// takeGPU holds the node's GPU until the test's pods are gone.
func (w *world) takeGPU() {
	gpu.Lock()
	w.T.Cleanup(func() {
		defer gpu.Unlock()
		ctx := context.Background()
		must(w.T, w.DeleteAllOf(ctx, &appsv1.Deployment{}, client.InNamespace(w.Name)))
		testcluster.Eventually(w.T, "the GPU is free", func() bool {
			var pods corev1.PodList
			return w.List(ctx, &pods, client.InNamespace(w.Name)) == nil && len(pods.Items) == 0
		})
	})
}

// keepAsking sends requests to a service until the returned function is called, which counts those that failed.
func (w *world) keepAsking(service string) (failures func() int64) {
	url := w.address(service) + "/v1/chat/completions"
	answer(w.T, url, chatRequest("", 1, false))
	var failed atomic.Int64
	var asking sync.WaitGroup
	ctx, stop := context.WithCancel(w.T.Context())
	asking.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			response, err := httpClient.Post(url, "application/json", strings.NewReader(chatRequest("", 1, false)))
			if err == nil {
				_, _ = io.Copy(io.Discard, response.Body)
				err = response.Body.Close()
			}
			if err != nil || response.StatusCode != http.StatusOK {
				failed.Add(1)
			}
		}
	})
	return func() int64 {
		stop()
		asking.Wait()
		return failed.Load()
	}
}

func (w *world) podName(service string) string {
	w.T.Helper()
	pods := w.pods(service)
	if len(pods) != 1 {
		w.T.Fatalf("%s has %d pods", service, len(pods))
	}
	return pods[0].Name
}

func (w *world) stagePods() []corev1.Pod {
	var pods corev1.PodList
	must(w.T, w.List(w.T.Context(), &pods, client.InNamespace(w.Name), client.HasLabels{stage.Label}))
	return pods.Items
}

// fail applies specs that must end with status 1, and say some things.
func (w *world) fail(specs string, says ...string) {
	w.T.Helper()
	output, code := run(w.T, specs, binary, w.applyArguments()...)
	if code != 1 {
		w.T.Errorf("exit %d, want 1:\n%s", code, output)
	}
	wantText(w.T, output, says...)
	want(w.T, "stage pods left", len(w.stagePods()), 0)
}

func (w *world) llmkube(arguments ...string) string {
	w.T.Helper()
	return succeed(w.T, "", binary, append(arguments, "-n", w.Name)...)
}

// otherModel puts different weights at the source, and returns a Model's spec for them.
func (w *world) otherModel(seed uint64) string {
	name, weights := fmt.Sprintf("other-%d.gguf", seed), testmodel.Shape{Seed: seed}.GGUF()
	w.source.Put(name, weights)
	return fmt.Sprintf(`source: "%s/%s", sha256: "%s"`, w.source.URL, name, testmodel.Digest(weights))
}

func TestBadChangesAreRefusedWhileTheOldPodServes(t *testing.T) {
	w := newWorld(t)
	w.takeGPU()
	w.PatchAs("admin", testcluster.Find[corev1.Namespace](w.Space, w.Name),
		"metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}")
	w.source.Put("page.gguf", []byte("<!DOCTYPE html><html>Sign in</html>"))
	from := func(file string) string { return `source: "` + w.source.URL + "/" + file + `"` + onGPU }
	good := pair("chat", w.model+onGPU, "")
	w.apply(good)
	pod, failures := w.podName("chat"), w.keepAsking("chat")
	const unprivileged = ", podSecurityContext: {runAsNonRoot: true, runAsUser: 100, seccompProfile: {type: RuntimeDefault}}, " +
		"securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}"
	for _, c := range []struct{ specs, says string }{
		{pair("chat", w.model+onGPU, "extraArgs: [--no-such-flag]"), "invalid argument: --no-such-flag"},
		{pair("chat", w.model+onGPU, "extraArgs: [--cache-type-k, q9]"), "Unsupported cache type: q9"},
		{pair("chat", w.model+onGPU, "extraArgs: [--alias]"), "expected value"},
		{pair("chat", w.model+onGPU, "image: registry.invalid/UPPER:1"+unprivileged), "cannot pull image"},
		{pair("chat", w.model+onGPU, "resources: {gpu: 2}"), "2 of nvidia.com/gpu, and the largest node has 1"},
		{pair("chat", from("gone.gguf"), ""), "404 from the source for gone.gguf"},
		{pair("chat", from("page.gguf"), ""), "web page"},
		{pair("chat", from("tiny.gguf")+", sha256: "+strings.Repeat("ab", 32), ""), "has SHA-256"},
		{pair("chat", w.model+onGPU, "image: ghcr.io/ggml-org/llama.cpp:server-b10068"), "violates PodSecurity"},
	} {
		w.fail(c.specs, "chat: refused: ", c.says, "no pod was touched")
	}
	wantText(t, w.llmkube("status"), "Ready", "behind its spec, as its change was refused")
	wantText(t, w.apply(good), "no changes")
	want(t, "it is behind", strings.Contains(w.llmkube("status"), "behind"), false)
	want(t, "failed requests", failures(), 0)
	want(t, "the pod", w.podName("chat"), pod)
}

func TestOldPodServesThroughASlowDownloadAndAKilledApply(t *testing.T) {
	w := newWorld(t)
	w.apply(pair("chat", w.model, ""))
	pod, failures := w.podName("chat"), w.keepAsking("chat")
	weights, finish := testmodel.Shape{Seed: 1}.GGUF(), make(chan struct{})
	var transfers atomic.Int64
	url := testmodel.Serve(t, hostIP, http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Range") != "" || request.Method == http.MethodHead {
			http.ServeContent(out, request, "", time.Time{}, bytes.NewReader(weights))
			return
		}
		transfers.Add(1)
		out.Header().Set("Content-Length", fmt.Sprint(len(weights)))
		_, _ = out.Write(weights[:100_000])
		select {
		case <-finish:
			_, _ = out.Write(weights[100_000:])
		case <-request.Context().Done():
		}
	}))
	specs := pair("chat", `source: "`+url+`/slow.gguf"`, "")
	output, code := run(t, specs, binary, "diff", "-f", "-", "-n", w.Name)
	want(t, "exit code of diff", code, 1)
	wantText(t, output, "the outage lasts one load", "staged first: admission, images, weights, arguments")

	testcluster.Eventually(t, "an apply gets as far as the stage", func() bool {
		output, code = run(t, specs, binary, w.applyArguments("--timeout", "8s")...)
		return code != 2
	})
	want(t, "exit code", code, 1)
	wantText(t, output, "not applied: the stage goes on")
	testcluster.Eventually(t, "the download is under way", func() bool { return transfers.Load() > 0 })
	want(t, "failed requests", failures(), 0)
	want(t, "the pod", w.podName("chat"), pod)

	close(finish)
	wantText(t, w.apply(specs), "staged", "Ready 1/1")
	wantTokens(t, w.address("chat"), "")
	want(t, "transfers", transfers.Load(), 1)
	want(t, "stage pods left", len(w.stagePods()), 0)
}

func TestNewSourceIsStagedWithItsNewToken(t *testing.T) {
	w := newWorld(t)
	specs := func(file, token string) string {
		return pair("chat", "source: hf://org/repo/"+file+", sourceSecretRef: {name: hub}", "") +
			spec("Config", "c", `downloads: {hubEndpoint: "`+w.source.HubURL+`"}`) +
			"---\n{apiVersion: v1, kind: Secret, metadata: {name: hub}, stringData: {HF_TOKEN: " + token + "}}"
	}
	token := func() string { return string(testcluster.Find[corev1.Secret](w.Space, "hub").Data["HF_TOKEN"]) }
	w.source.Misbehave(testmodel.Faults{Token: "first-token"})
	w.apply(specs("tiny.gguf", "first-token"))
	w.otherModel(1)
	w.source.Misbehave(testmodel.Faults{Token: "second-token"})

	w.fail(specs("other-1.gguf", "wrong-token"), "from the source for other-1.gguf; check HF_TOKEN")
	want(t, "the token after a refusal", token(), "first-token")
	wantText(t, w.apply(specs("other-1.gguf", "second-token")), "staged", "Ready 1/1")
	want(t, "the token", token(), "second-token")
	testcluster.Eventually(t, "the copies are gone", func() bool {
		var secrets corev1.SecretList
		return w.List(t.Context(), &secrets, client.InNamespace(w.Name)) == nil && len(secrets.Items) == 1
	})
}

// smallVolume makes a volume of the class "small", with room for one tiny model and not for two.
func (w *world) smallVolume() {
	dir := openDir(w.T)
	succeed(w.T, "", "mount", "-t", "tmpfs", "-o", "size=800k,mode=0777", "tmpfs", dir)
	w.T.Cleanup(func() { _ = exec.Command("umount", "-l", dir).Run() })
	w.CreateAs("admin", fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {storageClassName: small,
		capacity: {storage: 50Gi}, accessModes: [ReadWriteOnce], hostPath: {path: %s}}}`, w.Name, dir))
}

func TestFullCacheKeepsTheRunningWeights(t *testing.T) {
	w := newWorld(t)
	w.smallVolume()
	small := spec("Config", "c", "cache: {storageClassName: small}")
	w.apply(pair("chat", w.model, "") + small)
	other := w.otherModel(1)
	w.fail(pair("chat", other, "rolloutPolicy: {onFailure: Rollback}")+small, "refused: ", "room for both versions")

	w.source.Take()
	w.apply(pair("chat", w.model, "contextSize: 512") + small)
	want(t, "requests for the old weights", w.source.Take().Requests, 0)
	wantText(t, w.apply(pair("chat", other, "")+small), "staged, but for the weights", "Ready 1/1")
}

func TestStageFollowsASharedCacheAndSparesItsOtherUser(t *testing.T) {
	w := newWorld(t)
	const shared = "modelCache: {claimName: shared}"
	rest := pair("other", w.model, shared) + "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: shared}, " +
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}\n"
	w.apply(rest + pair("chat", w.model, shared))
	pod, failures := w.podName("other"), w.keepAsking("other")
	wantText(t, w.apply(rest+pair("chat", w.otherModel(1), shared)), "staged")
	want(t, "failed requests", failures(), 0)
	want(t, "the other pod", w.podName("other"), pod)
	w.source.Take()
	w.apply(rest + pair("chat", w.model, shared))
	want(t, "requests for the old weights", w.source.Take().Requests, 0)
}

// as returns the flag for a user who may do all that apply needs, and only some things with pods.
func (w *world) as(podVerbs string) string {
	w.ApplyAs("admin", `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: ci}, rules: [
		{apiGroups: ["", apps], resources: [deployments, replicasets, services, configmaps, persistentvolumeclaims, events], verbs: ["*"]},
		{apiGroups: [""], resources: [pods], verbs: [`+podVerbs+`]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: ci},
		roleRef: {kind: Role, name: ci}, subjects: [{kind: User, name: ci}]}`)
	return "--kubeconfig=" + w.KubeconfigFor(w.As("ci"))
}

func TestWithoutRightsTheOutputSaysWhatWasNotDone(t *testing.T) {
	w := newWorld(t)
	user := w.as("get, list")
	w.apply(pair("chat", w.model, ""))
	output := succeed(t, pair("chat", w.model, "contextSize: 512"), binary, w.applyArguments(user)...)
	wantText(t, output, "not staged: that needs create on pods", "Ready 1/1")

	checked := pair("chat", w.model, "contextSize: 1024, rolloutPolicy: {checks: [{prompt: hi, maxTokens: 4}]}")
	output, code := run(t, checked, binary, w.applyArguments(user)...)
	want(t, "exit code", code, 2)
	wantText(t, output, "not proven", "portforward")
	wantText(t, w.Deployment("chat").String(), "1024")
	wantText(t, w.apply(checked), "has passed its checks")
}

func TestSleepingServiceIsStaged(t *testing.T) {
	w := newWorld(t)
	w.apply(pair("chat", w.model, "scaleToZero: {}"))
	succeed(t, "", program(t, "kubectl"), "-n", w.Name, "scale", "deployment/chat", "--replicas", "0")
	testcluster.Eventually(t, "it sleeps", func() bool { return len(w.pods("chat")) == 0 })
	w.fail(pair("chat", w.model, "scaleToZero: {}, extraArgs: [--no-such-flag]"), "refused: ", "--no-such-flag")
}

func TestShrinkingAndRenamingFailNoRequest(t *testing.T) {
	w := newWorld(t)
	inSet := w.applyArguments("--set", "s", "--prune")
	succeed(t, pair("chat", w.model, "replicas: 3"), binary, inSet...)
	failures := w.keepAsking("chat")
	wantText(t, succeed(t, pair("chat", w.model, "replicas: 1"), binary, inSet...), "one old replica serves")
	want(t, "failed requests", failures(), 0)
	wantText(t, succeed(t, pair("chat", w.model, "replicas: 1"), binary, inSet...), "no changes")

	w.source.Take()
	renamed := pair("talk", w.model, "modelCache: {claimName: chat-model-cache}")
	output := succeed(t, renamed, binary, inSet...)
	wantText(t, output, "is kept while its successor talk is Progressing", "/chat deleted")
	want(t, "the successor is ready", w.Deployment("talk").Status.ReadyReplicas, 1)
	want(t, "requests after the rename", w.source.Take().Requests, 0)
}
