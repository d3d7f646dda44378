package watch_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	rollout "github.com/llmkube/llmkube/internal/rollout/state"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/watch"
)

func TestResourcesGetObjectsAndStatusAndThenSilence(t *testing.T) {
	w := withResources(t)
	r := w.start()
	w.CreateAs("user", pair("chat", "replicas: 1")+spec("Model", "alone", httpModel))
	w.runPod("chat", readyPod, 1)
	status := w.awaitPhase("InferenceService", "chat", "Ready")
	want(t, "endpoint", status.Endpoint, "http://chat."+w.Name+".svc:8080/v1/chat/completions")
	owner := w.Deployment("chat").OwnerReferences[0]
	want(t, "owner", fmt.Sprint(owner.Kind, *owner.Controller, *owner.BlockOwnerDeletion), fmt.Sprint("InferenceService", true, false))
	want(t, "owners of the weights", len(testcluster.Find[corev1.PersistentVolumeClaim](w.Space, "chat-model-cache").OwnerReferences), 0)
	r.settle()
	want(t, "a lone Model is served", w.exists("alone"), false)

	w.PatchAs("mesh", w.Deployment("chat"), "metadata: {labels: {foreign: x}}")
	w.PatchAs("controller", w.Deployment("chat"), "status: {availableReplicas: 1}")
	w.PatchAs("user", w.resource("InferenceService", "chat"), "metadata: {annotations: {kubectl.kubernetes.io/note: x}}")
	r.wantQuiet()
	want(t, "spec hash", w.awaitPhase("InferenceService", "chat", "Ready").SpecHash, status.SpecHash)

	r.stop()
	r = w.start()
	eventually(t, "the new process has passed over all", func() bool { return r.lastSuccess() > 0 })
	r.wantQuiet()

	scale := w.resource("InferenceService", "chat")
	must(t, w.SubResource("scale").Patch(t.Context(), scale, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":0}}`))))
	want(t, "the spec hash moves", w.awaitPhase("InferenceService", "chat", "Stopped").SpecHash != status.SpecHash, true)
	eventually(t, "there is an Event", func() bool {
		var events corev1.EventList
		must(t, w.List(t.Context(), &events, client.InNamespace(w.Name), client.MatchingFields{"reason": "Stopped"}))
		return len(events.Items) == 1
	})

	for _, serve := range []bool{true, false} {
		w.PatchAs("user", w.resource("Model", "alone"), fmt.Sprintf(`metadata: {annotations: {inference.llmkube.dev/serve: "%v"}}`, serve))
		eventually(t, fmt.Sprint("served is ", serve), func() bool { return w.exists("alone") == serve })
	}
}

func TestDriftIsRepairedUntilItBecomesAFight(t *testing.T) {
	w := withResources(t)
	r := w.start()
	w.CreateAs("user", pair("chat", "contextSize: 512, podAnnotations: {ours: a}"))
	w.awaitArgument("chat", "512")
	for _, drift := range []string{"metadata: {labels: null}", "spec: {template: {metadata: {annotations: {ours: b}}}}"} {
		w.PatchAs("kubectl-edit", w.Deployment("chat"), drift)
		eventually(t, "it is repaired", func() bool {
			live := w.Deployment("chat")
			return live.Labels["app"]+live.Spec.Template.Annotations["ours"] == "chata"
		})
	}
	must(t, w.Delete(t.Context(), w.Deployment("chat")))
	w.awaitArgument("chat", "512")

	eventually(t, "it backs off", func() bool {
		if strings.Contains(w.arguments("chat"), "512") {
			w.PatchAs("rival", w.Deployment("chat"), "spec: {template: {spec: {containers: [{name: llama-server, args: [theirs]}]}}}")
		}
		return r.logged("rival keeps undoing spec.template.spec.containers[llama-server].args") > 0
	})
	r.settle()
	want(t, "arguments", w.arguments("chat"), "theirs")
	want(t, "reason", meta.FindStatusCondition(w.awaitPhase("InferenceService", "chat", "Progressing").Conditions, "Degraded").Reason, "Contested")
	w.PatchAs("user", w.resource("InferenceService", "chat"), "spec: {contextSize: 1024}")
	w.awaitArgument("chat", "1024")
}

func TestMissingSourceFailsAndRests(t *testing.T) {
	w := withResources(t)
	r := w.start()
	w.CreateAs("user", pair("chat", ""))
	w.runPod("chat", `{initContainerStatuses: [{name: model-downloader, image: i, state: {terminated: {exitCode: 3, message: "SourceForbidden: 401 from the source"}}}]}`, 0)
	for _, kind := range []string{"InferenceService", "Model"} {
		degraded := meta.FindStatusCondition(w.awaitPhase(kind, "chat", "Failed").Conditions, "Degraded")
		want(t, "Degraded", fmt.Sprint(degraded.Status, " ", degraded.Reason, " ", degraded.Message), "True CopyFailed 401 from the source")
	}
	want(t, "failures", testutil.ToFloat64(r.Metrics.Failures.WithLabelValues("", "CopyFailed")), 1)
	r.settle()
	passes := testutil.ToFloat64(r.Metrics.Passes.WithLabelValues("", "unchanged"))
	r.wantQuiet()
	want(t, "passes", testutil.ToFloat64(r.Metrics.Passes.WithLabelValues("", "unchanged")), passes)

	w.PatchAs("user", w.resource("Model", "chat"), "spec: {source: pvc://w/fixed.gguf}")
	w.awaitArgument("chat", "fixed.gguf")
}

func TestBadResourcesHoldUpNoOther(t *testing.T) {
	w := withResources(t)
	w.start(func(options *watch.Options) { options.HostPathRoots = []string{"/models"} })
	local := func(name, source, service string) string {
		return spec("Model", name, "source: "+source) + spec("InferenceService", name, "modelRef: "+name+", "+service)
	}
	w.CreateAs("user", local("allowed", "/models/a.gguf", "")+local("outside", "/models-private/a.gguf", "")+
		local("volume", "/models/a.gguf", "extraVolumes: [{name: v, hostPath: {path: /models/../etc}}]")+spec("InferenceService", "early", "modelRef: late"))
	// The CRD lets these through, and decoding must refuse them.
	w.CreateAs("user", local("huge", "/models/a.gguf", `resources: {memory: "1e999999999"}`)+
		local("long", "/models/a.gguf", "extraArgs: ["+strings.Repeat("x,", 20000)+"]"))
	w.awaitArgument("allowed", "a.gguf")
	for name, says := range map[string]string{
		"outside": "host path", "volume": "host path", "early": `no Model "late"`, "huge": "must be a quantity", "long": "more than 10000",
	} {
		want(t, name+" says why", strings.Contains(w.awaitPhase("InferenceService", name, "Failed").Conditions[0].Message, says), true)
		want(t, name+" is served", w.exists(name), false)
	}
	w.CreateAs("user", spec("Model", "late", httpModel))
	w.awaitArgument("early", "late.gguf")
}

func TestPodsAreTendedWithoutARollout(t *testing.T) {
	w := withResources(t)
	w.start()
	w.CreateAs("user", pair("chat", "maxPodLifetimeSeconds: 1, disruption: {}"))
	w.runPod("chat", "{phase: Running}", 0)
	pod := func() *corev1.Pod { return testcluster.Find[corev1.Pod](w.Space, "chat") }
	eventually(t, "the starting pod is protected", func() bool { return pod().Annotations["karpenter.sh/do-not-disrupt"] == "true" })
	w.PatchAs("test", pod(), "status: "+readyPod)
	eventually(t, "the ready pod is not", func() bool { return len(pod().Annotations) == 0 })
	time.Sleep(quiet) // It is over age, but its Deployment has not settled.
	want(t, "the pod is there", pod() != nil, true)
	w.PatchAs("test", w.Deployment("chat"), "status: {readyReplicas: 1}")
	eventually(t, "it is evicted", func() bool { return pod() == nil })
	want(t, "generation", w.Deployment("chat").Generation, 1)
}

func TestHeldRestartBlocksNoOther(t *testing.T) {
	w := withResources(t)
	w.start()
	w.CreateAs("user", pair("chat", "rolloutPolicy: {waitForIdle: true}"))
	w.runPod("chat", readyPod, 1) // It has no address, so it cannot say that it is idle.
	w.awaitPhase("InferenceService", "chat", "Ready")
	w.PatchAs("user", w.resource("InferenceService", "chat"), "spec: {contextSize: 512}")
	want(t, "reason", w.awaitPhase("InferenceService", "chat", "Progressing").Conditions[0].Reason, "WaitingForIdle")
	w.CreateAs("user", pair("other", "contextSize: 256"))
	w.awaitArgument("other", "256")
	want(t, "it has restarted", strings.Contains(w.arguments("chat"), "512"), false)
	w.PatchAs("user", w.resource("InferenceService", "chat"), "spec: {rolloutPolicy: {idleTimeoutSeconds: 1}}")
	w.awaitArgument("chat", "512")
	eventually(t, "nothing of the wait is left", func() bool { return w.Deployment("chat").Annotations[rollout.Annotation] == "" })
}

func TestLeaderThatIsCutOffStopsAndContendsAgain(t *testing.T) {
	w := withResources(t)
	first := w.start()
	eventually(t, "the first leads", first.leads)
	second := w.start()
	// Only its Lease is out of reach, so nothing but the election keeps it from writing.
	first.proxy.Admit(func(request testcluster.Request) bool { return !strings.Contains(request.Path, "/leases") })
	eventually(t, "the second leads", second.leads)
	want(t, "the first still leads", first.leads(), false)
	first.proxy.Take()
	w.CreateAs("user", pair("chat", "contextSize: 512"))
	w.awaitArgument("chat", "512")
	first.wantQuiet()

	first.proxy.Cut()
	w.PatchAs("user", w.resource("InferenceService", "chat"), "spec: {contextSize: 1024}")
	second.stop()
	first.proxy.Admit(nil)
	w.PatchAs("user", w.resource("InferenceService", "chat"), "spec: {contextSize: 2048}")
	w.awaitArgument("chat", "2048")
	want(t, "the first leads again", first.leads(), true)
}

func TestPoolAsAResourceShapesItsMembersAndRouter(t *testing.T) {
	w := withResources(t)
	r := w.start()
	w.CreateAs("user", pair("a", "renderRevision: 2")+pair("b", "renderRevision: 2")+
		spec("ModelRouter", "r", "backends: [{name: a, inferenceServiceRef: {name: a}}], defaultRoute: a, proxy: {image: i:1}"))
	pooled := func(is bool) func() bool {
		return func() bool {
			config := testcluster.Find[corev1.ConfigMap](w.Space, "r-router-proxy")
			return config != nil && w.exists("b") && strings.Contains(config.Data["router.json"], `"pools"`) == is &&
				strings.Contains(fmt.Sprint(w.Deployment("b").Annotations), `"pool"`) == is
		}
	}
	eventually(t, "all is there", pooled(false))
	w.CreateAs("user", spec("ModelPool", "p", "members: [{inferenceServiceRef: {name: a}}, {inferenceServiceRef: {name: b}}]"))
	eventually(t, "they know of the pool", pooled(true))
	w.PatchAs("llmkube-router", w.Deployment("b"), "spec: {replicas: 0}")
	r.awaitLog("reason=Parked")
	time.Sleep(quiet)
	r.proxy.Take()
	r.wantQuiet()
	want(t, "b stays parked", *w.Deployment("b").Spec.Replicas, 0)
	must(t, w.Delete(t.Context(), w.resource("ModelPool", "p")))
	eventually(t, "it is gone for both", pooled(false))
	eventually(t, "b runs again", func() bool { return *w.Deployment("b").Spec.Replicas == 1 })
}
