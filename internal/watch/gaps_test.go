package watch_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/watch"
)

func TestLoneModelsGoOnBesideBlankAndBrokenFiles(t *testing.T) {
	w := withFiles(t, map[string]string{"todo.yaml": "", "broken.yaml": "a: [", "m.yaml": spec("Model", "alone", "source: /one.gguf")})
	r := w.start()
	w.awaitArgument("alone", "one.gguf")
	r.awaitLog("todo.yaml: note: is blank")
	r.awaitLog("broken.yaml:")

	w.PatchAs("kubectl-edit", w.Deployment("alone"), "spec: {template: {spec: {containers: [{name: llama-server, args: [theirs]}]}}}")
	w.awaitArgument("alone", "one.gguf")
	w.save("m.yaml", spec("Model", "alone", "source: /two.gguf"))
	w.awaitArgument("alone", "two.gguf")
}

func TestBlankCommitPrunesNothingUntilItHasAComment(t *testing.T) {
	w := withFiles(t, map[string]string{"a.yaml": pair("a", "")})
	w.commit("b.yaml", pair("b", ""))
	r := w.start(w.fromGit)
	r.settle()

	// A process that never saw the file's content knows no better than apply.
	r.stop()
	w.commit("b.yaml", "")
	r = w.start(w.fromGit)
	r.awaitLog("nothing is pruned: b.yaml")
	want(t, "b exists", w.exists("b"), true)

	w.commit("b.yaml", "# retired\n")
	r.Feed.ReadAgain()
	eventually(t, "b is pruned", func() bool { return !w.exists("b") })
}

func TestClaimThatOneSpecDropsStaysForAnother(t *testing.T) {
	w := withFiles(t, map[string]string{"a.yaml": pair("a", "")})
	r := w.start(func(options *watch.Options) { options.Plan.DeleteClaims = true })
	r.settle()
	onHost := strings.Replace(pair("a", ""), httpModel, "source: /a.gguf", 1)
	w.save("a.yaml", onHost+pair("b", "modelCache: {claimName: a-model-cache}"))
	w.awaitArgument("b", "--model")
	r.settle()
	claim := func() *corev1.PersistentVolumeClaim {
		return testcluster.Find[corev1.PersistentVolumeClaim](w.Space, "a-model-cache")
	}
	want(t, "the claim exists", claim() != nil, true)

	must(t, w.Delete(t.Context(), w.Deployment("b")))
	w.save("a.yaml", onHost+strings.Replace(pair("b", ""), httpModel, "source: /b.gguf", 1))
	eventually(t, "the unused claim goes", func() bool { return claim() == nil })
}

func TestServiceThatMovesIntoABlankFileKeepsRunning(t *testing.T) {
	w := withFiles(t, nil)
	w.commit("a.yaml", pair("chat", "contextSize: 512"))
	r := w.start(w.fromGit)
	w.awaitArgument("chat", "512")
	w.save("new.yaml", "")
	w.commit("a.yaml", spec("Model", "chat", httpModel))
	r.Feed.ReadAgain()
	r.awaitLog("perhaps only because new.yaml is blank")
	w.awaitArgument("chat", "512")
}

func TestClashHoldsBackWhicheverSideWasEdited(t *testing.T) {
	const claim = "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: c}, " +
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}\n"
	const scaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h}, " +
		"spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: sleeper}}}"
	on := func(name, zone string) string {
		return pair(name, "modelCache: {claimName: c}, nodeSelector: {zone: "+zone+"}")
	}
	w := withFiles(t, map[string]string{"a.yaml": on("a", "east"), "rest.yaml": claim + on("z", "east") + pair("sleeper", "scaleToZero: {}")})
	r := w.start()
	r.settle()
	w.save("a.yaml", on("a", "west"))
	w.save("scaler.yaml", scaler)
	r.awaitLog("select different nodes")
	r.awaitLog("would fight")
	r.wantQuiet()
}

func TestOwnerOfAnotherSpecsObjectIsNotReplaced(t *testing.T) {
	configMap := func(name, value string) string {
		return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, immutable: true, data: {a: " + value + "}}\n"
	}
	w := withFiles(t, map[string]string{"a.yaml": configMap("owner", "old") + configMap("owned", "v")})
	r := w.start(func(options *watch.Options) { options.Plan.Replace = true })
	r.settle()
	uid := testcluster.Find[corev1.ConfigMap](w.Space, "owner").UID
	w.PatchAs("user", testcluster.Find[corev1.ConfigMap](w.Space, "owned"),
		"metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: "+string(uid)+"}]}")
	w.save("a.yaml", configMap("owner", "new")+configMap("owned", "v"))
	r.awaitLog("which it owns")
	want(t, "the owner", testcluster.Find[corev1.ConfigMap](w.Space, "owner").UID, uid)
}

func TestFileThatIsMovedAsideForAMomentRestartsNothing(t *testing.T) {
	service := spec("InferenceService", "chat", "modelRef: chat, contextSize: 512")
	w := withFiles(t, map[string]string{"model.yaml": spec("Model", "chat", httpModel), "service.yaml": service})
	r := w.start(func(options *watch.Options) { options.Timing.PruneDelay = time.Hour })
	w.awaitArgument("chat", "512")
	r.settle()
	restore := w.hide("service.yaml")
	r.awaitLog("specs=1")
	r.wantQuiet()
	restore()
	w.save("service.yaml", strings.Replace(service, "512", "1024", 1))
	w.awaitArgument("chat", "1024")
}

func TestRevertThatNoPollHasSeenStopsAPrune(t *testing.T) {
	w := withFiles(t, nil)
	w.commit("a.yaml", version(1))
	w.forbidSteppingBack()
	r := w.start(w.fromGit, func(options *watch.Options) { options.Timing.PruneDelay = 3 * time.Second })
	w.awaitArgument("new-0", "512")
	w.commit("a.yaml", pair("chat", "contextSize: 1001"))
	r.Feed.ReadAgain()
	r.awaitLog("specs=2")
	w.commit("a.yaml", version(2))
	w.awaitArgument("new-1", "512")
}
