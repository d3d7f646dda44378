//go:build e2e

package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/rollout/state"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/testmodel"
)

const (
	passing = "rolloutPolicy: {checks: [{prompt: hi, maxTokens: 4}]}"
	failing = "rolloutPolicy: {checks: [{prompt: hi, maxTokens: 4, expect: never-said}]}"
)

// brokenModel returns the spec of a Model that has the right format, and fails only on loading.
func (w *world) brokenModel() string {
	w.source.Put("cut.gguf", testmodel.Shape{}.GGUF()[:200_000])
	return `source: "` + w.source.URL + `/cut.gguf"`
}

func (w *world) stored(service string) state.State {
	stored, err := state.Of(w.Deployment(service))
	must(w.T, err)
	return stored
}

func (w *world) runsWith(service, argument string) bool {
	return strings.Contains(strings.Join(w.Deployment(service).Spec.Template.Spec.Containers[0].Args, " "), argument)
}

func TestFailureOnTheOnlyGPUIsRolledBackWithNoDownload(t *testing.T) {
	w := newWorld(t)
	w.takeGPU()
	w.apply(pair("chat", w.model+onGPU, "contextSize: 512"))
	w.PatchAs("mesh", w.Deployment("chat"), "metadata: {annotations: {mesh: theirs}}")
	w.source.Put("tiny.gguf", []byte("gone")) // A rollback that downloads cannot succeed.

	crashing := pair("chat", w.brokenModel()+onGPU, "contextSize: 1024, endpoint: {port: 9000}")
	output, code := run(t, crashing, binary, w.applyArguments("--rollback-on-failure")...)
	want(t, "exit code", code, 1)
	wantText(t, output, "llama-server exited with code 1", "corrupted or incomplete; rolled back", "the old version (revision 1) serves")
	want(t, "the port", testcluster.Find[corev1.Service](w.Space, "chat").Spec.Ports[0].Port, 8080)
	wantTokens(t, w.address("chat"), "")
	output, _ = run(t, crashing, binary, "diff", "-f", "-", "-n", w.Name)
	wantText(t, output, "is behind its spec, as it was rolled back to revision 1")

	w.fail(pair("chat", w.otherModel(1)+onGPU, failing), `check 1 ("hi") failed`, "does not match never-said", "(revision 1) serves")
	wantTokens(t, w.address("chat"), "")
	wantText(t, w.llmkube("rollout", "history", "chat"), "failed: Crashed", "failed: CheckFailed", "good, running")
	want(t, "the foreign annotation", w.Deployment("chat").Annotations["mesh"], "theirs")
	wantText(t, w.apply(pair("chat", w.model+onGPU, "contextSize: 512")), "no changes")
	want(t, "what is stored", w.stored("chat"), state.State{})
}

func TestFirstBadPodStopsTheRollout(t *testing.T) {
	w := newWorld(t)
	w.apply(pair("chat", w.model, "replicas: 2, contextSize: 512"))
	old := w.pods("chat")
	keep := strings.Replace(failing, "{checks", "{onFailure: Keep, checks", 1)
	w.fail(pair("chat", w.model, "replicas: 2, contextSize: 1024, "+keep), "does not match", "it is not rolled back")
	wantText(t, w.llmkube("status"), "Failed", "does not match")
	w.fail(pair("chat", w.model, "replicas: 2, contextSize: 2048, "+failing), "the old version (revision 1) serves")
	for _, pod := range old {
		live := testcluster.Find[corev1.Pod](w.Space, pod.Name)
		want(t, "an old pod stays", live != nil && live.DeletionTimestamp == nil, true)
	}

	output := w.apply(pair("chat", w.model, "replicas: 2, contextSize: 4096, "+passing))
	want(t, "pods that passed", strings.Count(output, "has passed its checks"), 2)
	spec := w.Deployment("chat").Spec
	want(t, "it is held", spec.Paused || spec.MinReadySeconds > 0, false)
}

func TestEveryKindOfCheck(t *testing.T) {
	w := newWorld(t)
	const key = "---\n{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {token: open-sesame}}\n"
	checks := func(list string) string { return "rolloutPolicy: {waitForIdle: true, checks: [" + list + "]}" }
	specs := func(chat, vectors string) string {
		return key + pair("chat", w.model, "apiKeySecretRef: {name: key, key: token}, "+checks(chat)) +
			pair("vectors", w.model, "mode: embedding, extraArgs: [--api-key, $(KEY)], "+
				"env: [{name: KEY, valueFrom: {secretKeyRef: {name: key, key: token}}}], "+checks(vectors))
	}
	good := specs("{prompt: hi, minTokensPerSecond: 1, maxTokens: 8}", "{prompt: hi, embeddingSize: 64}")
	output := w.apply(good)
	want(t, "pods that passed", strings.Count(output, "has passed its checks"), 2)
	keyless := post(t, w.address("chat")+"/v1/chat/completions", "{}") //nolint:bodyclose // post closes it.
	want(t, "the status with no key", keyless.StatusCode, http.StatusUnauthorized)
	output = w.apply(strings.Replace(good, "apiKeySecretRef", "contextSize: 512, apiKeySecretRef", 1))
	want(t, "it could not ask for idleness", strings.Contains(output, "not waiting for idle"), false)

	unmet := strings.Replace(specs("{prompt: hi, maxTokens: 4, expect: never-said}", "{prompt: hi, embeddingSize: 64}"),
		"apiKeySecretRef", "contextSize: 512, apiKeySecretRef", 1)
	w.fail(unmet, "no restart", "does not match never-said")
	w.apply(strings.Replace(good, "apiKeySecretRef", "contextSize: 512, apiKeySecretRef", 1))

	verify := func(specs string, says ...string) {
		output, code := run(t, strings.Replace(specs, "apiKeySecretRef", "contextSize: 512, apiKeySecretRef", 1),
			binary, "rollout", "verify", "-f", "-", "-n", w.Name, "--timeout", "1m")
		want(t, "exit code", code, 1)
		wantText(t, output, says...)
		want(t, "the key is shown", strings.Contains(output, "open-sesame"), false)
	}
	verify(specs("{prompt: hi, minTokensPerSecond: 9000000, maxTokens: 8}", "{prompt: hi, embeddingSize: 768}"),
		"tokens a second, not 9000000", "has 64 dimensions, not 768")
	verify(specs("{prompt: hi, maxTokens: 8, toolCall: {name: weather, arguments: [city]}}", "{prompt: hi}"),
		"calls no tool", "vectors: 1 of 1 pods are ready")
}

func TestNextApplyFinishesWhatAKilledOneBegan(t *testing.T) {
	w := newWorld(t)
	w.apply(pair("chat", w.model, "contextSize: 512"))
	bad := pair("chat", w.model, "contextSize: 1024, "+failing)
	for _, phase := range []state.Phase{state.Staging, state.Proving, state.Recovering} {
		command := exec.Command(binary, w.applyArguments()...)
		command.Stdin = strings.NewReader(bad)
		start(t, command)
		testcluster.Eventually(t, "it is "+string(phase), func() bool {
			stored := w.stored("chat")
			return stored.Pending != nil && stored.Pending.Phase == phase || stored.Trial != nil && stored.Trial.Phase == phase
		})
		must(t, command.Process.Kill())
	}
	w.fail(bad, "the old version (revision 1) serves")
	wantTokens(t, w.address("chat"), "")
	want(t, "it runs the old version", w.runsWith("chat", "512"), true)
}

func TestWatchHoldsBackWhatFailedUntilItIsResumed(t *testing.T) {
	w := newWorld(t)
	file, port := filepath.Join(t.TempDir(), "chat.yaml"), freePort(t)
	save := func(model, service string) { must(t, os.WriteFile(file, []byte(pair("chat", model, service)), 0o644)) }
	awaitStatus := func(text string) {
		t.Helper()
		testcluster.Eventually(t, "the status says "+text, func() bool { return strings.Contains(w.llmkube("status"), text) })
	}
	save(w.model, "contextSize: 512")
	log := start(t, exec.Command(binary, "watch", "-f", file, "-n", w.Name, "--rollback-on-failure", "--metrics-addr", "127.0.0.1:"+port))
	awaitStatus("Ready")

	save(w.brokenModel(), "contextSize: 1024")
	testcluster.Eventually(t, "it is rolled back", func() bool {
		trial := w.stored("chat").Trial
		return trial != nil && trial.Phase == state.RolledBack
	})
	awaitStatus("behind its spec, as it was rolled back")
	wantTokens(t, w.address("chat"), "")
	wantText(t, succeed(t, "", program(t, "kubectl"), "-n", w.Name, "get", "events", "--field-selector", "reason=RolledBack"),
		"exited with code 1")
	testcluster.Eventually(t, "the metric shows it", func() bool {
		metrics := succeed(t, "", program(t, "curl"), "-s", "http://127.0.0.1:"+port+"/metrics")
		return strings.Contains(metrics, `reason="RolledBack",service="chat"} 1`)
	})
	// A change of the count is no new spec, and is made.
	save(w.brokenModel(), "contextSize: 1024, replicas: 0")
	awaitStatus("Stopped")
	want(t, "attempts", strings.Count(log.String(), "the change is held back"), 1)

	save(w.brokenModel(), "contextSize: 1024, replicas: 1")
	awaitStatus("Ready")

	// A source that comes later is found by a retry.
	save(`source: "`+w.source.URL+`/late.gguf"`, "contextSize: 512")
	awaitStatus("its change was refused")
	w.source.Put("late.gguf", testmodel.Shape{}.GGUF())
	proven := func() bool {
		return w.runsWith("chat", v1alpha1.CacheKey(w.source.URL+"/late.gguf")) && w.stored("chat").AtRest()
	}
	testcluster.Eventually(t, "it is proven", proven)

	wantText(t, w.llmkube("rollout", "undo", "chat", "--wait"), "set back to revision 1")
	awaitStatus("set back to revision 1")
	wantText(t, w.llmkube("rollout", "resume", "chat"), "tried again")
	testcluster.Eventually(t, "it is proven again", proven)
	w.llmkube("rollout", "pause", "chat")
	save(w.model, "contextSize: 2048")
	awaitStatus("as it is paused")
	want(t, "the paused service has changed", w.runsWith("chat", "2048"), false)
	w.llmkube("rollout", "resume", "chat")
	testcluster.Eventually(t, "the change is made", func() bool { return w.runsWith("chat", "2048") && w.stored("chat").AtRest() })
}

func (w *world) ready(service string) bool {
	deployment := w.Deployment(service)
	return deployment.Status.ObservedGeneration == deployment.Generation && deployment.Status.ReadyReplicas > 0
}

func TestStageAndVerifyWriteNothingOfAnotherTools(t *testing.T) {
	w := newWorld(t)
	sync := func(specs string) {
		objects := succeed(t, specs, binary, "render", "-f", "-", "-n", w.Name)
		succeed(t, objects, program(t, "kubectl"), "apply", "--server-side", "--field-manager", "argocd-controller", "-f", "-")
	}
	step := func(name, specs string, code int, says string) {
		t.Helper()
		output, got := run(t, specs, binary, "rollout", name, "-f", "-", "-n", w.Name, "--timeout", "2m")
		want(t, "exit code of "+name, got, code)
		wantText(t, output, says)
	}
	first, second := pair("chat", w.model, passing), pair("chat", w.otherModel(1), passing)
	sync(first)
	step("verify", first, 0, "have passed 1 checks")
	version := w.Deployment("chat").ResourceVersion
	step("stage", first, 0, "nothing to stage")
	step("stage", pair("chat", w.model, "extraArgs: [--no-such-flag]"), 1, "refused: ")
	step("stage", second, 0, "chat: staged")
	want(t, "the Deployment's version", w.Deployment("chat").ResourceVersion, version)
	want(t, "stage pods left", len(w.stagePods()), 0)

	w.source.Take()
	sync(second)
	step("verify", second, 0, "have passed 1 checks")
	want(t, "requests after the stage", w.source.Take().Requests, 0)
	output, code := run(t, "", binary, "rollout", "undo", "chat", "-n", w.Name)
	want(t, "exit code of undo", code, 2)
	wantText(t, output, "revert the commit in Git")

	// The hook of the example, with its own rights.
	must(t, loadImage())
	hook, err := os.ReadFile("../examples/argocd/verify-hook.yaml")
	must(t, err)
	w.CreateAs("argocd-controller", strings.ReplaceAll(string(hook), "registry.example/llmkube:v1", imageName))
	succeed(t, "", "kubectl", "-n", w.Name, "wait", "job/llmkube-verify", "--for", "condition=Complete", "--timeout", "2m")
	wantText(t, succeed(t, "", "kubectl", "-n", w.Name, "logs", "job/llmkube-verify"), "have passed 1 checks")
}

func TestServiceOfAReleaseIsStagedAndRolledBack(t *testing.T) {
	w := newWorld(t)
	// Render revision 1 is what the release wrote, and it left no history.
	objects := succeed(t, pair("chat", w.model, "contextSize: 512"), binary, "render", "-f", "-", "-n", w.Name)
	succeed(t, objects, program(t, "kubectl"), "apply", "--server-side", "--field-manager", "llmkube", "-f", "-")
	testcluster.Eventually(t, "it is ready", func() bool { return w.ready("chat") })
	w.fail(pair("chat", w.model, "renderRevision: 2, "+failing), "staged", "the old version (revision 1) serves")
	wantText(t, w.apply(pair("chat", w.model, "contextSize: 512")), "no restart")
	w.source.Take()
	wantText(t, w.apply(pair("chat", w.model, "renderRevision: 2, "+passing)), "staged", "has passed its checks")
	want(t, "requests for the change of revision", w.source.Take().Requests, 0)
}
