package reconcile_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/apply"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/rollout/state"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/reconcile"
)

const (
	checked    = "rolloutPolicy: {checks: [{prompt: hi}]}"
	readyPod   = `{containerStatuses: null, conditions: [{type: Ready, status: "True"}]}`
	crashedPod = "{conditions: null, containerStatuses: [{name: server, image: i, state: {terminated: {exitCode: 1}}}]}"
)

var unstaged, staged = diff.Options{Stage: diff.StageNone}, diff.Options{Stage: diff.StageAll}

// runPod stores what the controllers would for the one pod of chat, whatever its template is or comes to be.
func (w *world) runPod(podStatus string) {
	const object = `{apiVersion: %s, kind: %s, metadata: {name: chat, labels: &l {inference.llmkube.dev/service: chat},
		ownerReferences: [{apiVersion: apps/v1, kind: %s, name: chat, uid: "%s", controller: true}]}, spec: %s}`
	const pod = "{containers: [{name: server, image: i}]}"
	const set = "{selector: {matchLabels: *l}, template: {metadata: {labels: *l}, spec: " + pod + "}}"
	w.ApplyAs("test", fmt.Sprintf(object, "apps/v1", "ReplicaSet", "Deployment", w.Deployment("chat").UID, set))
	w.ApplyAs("test", fmt.Sprintf(object, "v1", "Pod", "ReplicaSet", testcluster.Find[appsv1.ReplicaSet](w.Space, "chat").UID, pod))
	w.PatchAs("test", testcluster.Find[corev1.Pod](w.Space, "chat"), "status: "+podStatus)
	const seen = "status: {observedGeneration: 1000, replicas: 1, updatedReplicas: 1, readyReplicas: %d}"
	w.PatchAs("test", w.Deployment("chat"), fmt.Sprintf(seen, strings.Count(podStatus, "Ready")))
}

// serving returns a world in which chat has a ready pod, with a context of 512.
func serving(t *testing.T) *world {
	w := newWorld(t)
	w.apply(chat("contextSize: 512"))
	w.runPod(readyPod)
	return w
}

func (w *world) stored() state.State {
	stored, err := state.Of(w.Deployment("chat"))
	must(w.T, err)
	return stored
}

// meanwhile has something happen the first time that an apply has to wait.
func (w *world) meanwhile(event func(other *world)) {
	w.target.ApplyOptions.Progress = func(news apply.Rollout) {
		if news.Outcome == "" && event != nil {
			event(worldIn(w.Space))
			event = nil
		}
	}
}

func (w *world) outcomeOf(specs string, options diff.Options) apply.Outcome {
	w.T.Helper()
	outcome, err := w.pass(specs, reconcile.Apply, options)
	must(w.T, err)
	return outcome.Result.Rollouts[0].Outcome
}

func TestChangeThatCannotBeCheckedHoldsUpNoFix(t *testing.T) {
	w := serving(t)
	w.runPod("{conditions: null}")
	w.step(chat("contextSize: 1024, "+checked), unstaged)
	w.runPod(readyPod) // It is on no node, so nothing can be sent to it.
	want(t, "the outcome", w.outcomeOf(chat("contextSize: 2048"), unstaged), apply.OutcomeDone)
	wantText(t, w.arguments("chat"), "2048")
}

func TestApplyReportsARollbackThatAnotherHasMade(t *testing.T) {
	w, bad := serving(t), chat("contextSize: 1024, rolloutPolicy: {onFailure: Rollback}")
	w.PatchAs("test", w.Deployment("chat"), "status: {observedGeneration: 1}")
	w.step(bad, unstaged)
	w.meanwhile(func(other *world) {
		other.runPod(crashedPod)
		other.step(bad, unstaged)
		want(t, "the phase", other.stored().Trial.Phase, state.RolledBack)
	})
	want(t, "the outcome", w.outcomeOf(bad, unstaged), apply.OutcomeRolledBack)
	wantText(t, w.arguments("chat"), "512")
}

func TestChangeBetweenTwoPodsIsStaged(t *testing.T) {
	w := serving(t)
	w.PatchAs("test", w.Deployment("chat"), "status: {replicas: 0, updatedReplicas: 0, readyReplicas: 0}")
	want(t, "the phase", w.step(chat("contextSize: 1024"), staged).Result.Rollouts[0].Phase, "Staging")
}

func TestVersionThatServesUncheckedIsAWayBack(t *testing.T) {
	w := newWorld(t)
	w.step(chat("contextSize: 512, "+checked), unstaged)
	w.runPod(readyPod)
	w.PatchAs("test", w.Deployment("chat"), "status: {observedGeneration: 1}")
	w.step(chat("contextSize: 1024, "+checked), unstaged)
	want(t, "the way back", w.stored().Trial.Fallback, 1)
}

func TestRenamedKeyStaysUntilTheChangeIsProven(t *testing.T) {
	data := func(key string) string { return named("v1", "Secret", "key", "stringData: {"+key+": a}") }
	service := func(key string) string {
		return chat("rolloutPolicy: {onFailure: Rollback}, apiKeySecretRef: {name: key, key: " + key + "}")
	}
	for name, change := range map[string]func(*world){
		"in one plan": func(w *world) { w.step(data("new")+service("new"), unstaged) },
		"one by one": func(w *world) {
			w.step(data("new"), unstaged)
			w.step(service("new"), unstaged)
			w.step(data("new"), unstaged)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			keys := func() int { return len(testcluster.Find[corev1.Secret](w.Space, "key").Data) }
			w.apply(data("old") + service("old"))
			w.serve("chat")
			change(w)
			want(t, "keys during the trial", keys(), 2)
			w.runPod(readyPod)
			change(w)
			change(w)
			want(t, "keys after it", keys(), 1)
		})
	}
}

func TestApplyGivesWayToARevert(t *testing.T) {
	w := serving(t)
	w.meanwhile(func(other *world) { other.apply(chat("contextSize: 512")) })
	want(t, "the outcome", w.outcomeOf(chat("contextSize: 1024"), staged), apply.OutcomeSuperseded)
	want(t, "pods", w.names(&corev1.PodList{}), "[chat]")
}

func TestFirstDeploymentIsNeverWithoutItsTrial(t *testing.T) {
	w, specs := newWorld(t), chat("rolloutPolicy: {readyTimeoutSeconds: 60}")
	written := false
	w.proxy.Admit(func(request testcluster.Request) bool {
		if !request.IsWrite() || !strings.Contains(request.Path, "/deployments") {
			return true
		}
		defer func() { written = true }()
		return !written
	})
	_, err := w.pass(specs, reconcile.Apply)
	want(t, "it was cut short", err != nil, true)
	want(t, "it is on trial", w.stored().Trial.OnTrial(), true)

	w.proxy.Admit(nil)
	w.runPod(readyPod)
	want(t, "the outcome", w.outcomeOf(specs, unstaged), apply.OutcomeDone)
	want(t, "the annotation", w.Deployment("chat").Annotations[state.Annotation], "")
	w.wantNoWrites(specs)
}

func TestFirstTrialLeavesNothing(t *testing.T) {
	w, specs := newWorld(t), chat("rolloutPolicy: {readyTimeoutSeconds: 60}")
	w.meanwhile(func(other *world) { other.runPod(readyPod) })
	want(t, "the outcome", w.outcomeOf(specs, unstaged), apply.OutcomeDone)
	want(t, "the annotation", w.Deployment("chat").Annotations[state.Annotation], "")
}

func TestStateThatKubectlCopiesBackIsIgnored(t *testing.T) {
	w := serving(t)
	w.runPod("{conditions: null}")
	w.step(chat("contextSize: 1024, "+checked), unstaged)
	want(t, "it is gated", w.Deployment("chat").Spec.MinReadySeconds > 0, true)
	w.PatchAs("kubectl", w.Deployment("chat"), `metadata: {annotations: {`+state.Annotation+`: '{"version": 1, "paused": true}'}}`)
	want(t, "the outcome", w.outcomeOf(chat("contextSize: 512"), unstaged), apply.OutcomeDone)
	want(t, "the gate", w.Deployment("chat").Spec.MinReadySeconds, 0)
	w.wantNoWrites(chat("contextSize: 512"))
}

func TestGateLeavesAnothersDelay(t *testing.T) {
	w := serving(t)
	w.runPod("{conditions: null}")
	w.PatchAs("platform", w.Deployment("chat"), "spec: {minReadySeconds: 20}")
	w.step(chat("contextSize: 1024, "+checked), unstaged)
	w.apply(chat("contextSize: 512"), unstaged)
	want(t, "the delay", w.Deployment("chat").Spec.MinReadySeconds, 20)
}

// denyCreating makes a policy refuse to create a resource of the core group, such as a probe.
func (w *world) denyCreating(resource, unless, probe string) {
	w.deny("{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: ["+resource+"]}", unless, "Invalid", func() error {
		return w.Create(w.T.Context(), w.Objects(probe)[0], client.DryRunAll)
	})
}

func TestPolicyAgainstTheHistoryStopsOnlyAGuardedChange(t *testing.T) {
	w := serving(t)
	w.denyCreating("configmaps", "false", configMap)
	w.apply(chat("contextSize: 1024"))
	_, err := w.pass(chat("contextSize: 2048"), reconcile.Apply, diff.Options{Rollback: true, Stage: diff.StageNone})
	wantText(t, fmt.Sprint(err), "recording the version that runs")
}

func TestPolicyRefusesAStageOnlyForItsChange(t *testing.T) {
	const barePod = "{apiVersion: v1, kind: Pod, metadata: {name: p, labels: {team: none}}, spec: {containers: [{name: c, image: i}]}}"
	for name, c := range map[string]struct{ unless, want string }{
		"no bare pods":     {"has(object.metadata.ownerReferences) && !('team' in object.metadata.labels)", "Refused"},
		"only controllers": {"request.userInfo.username.endsWith('replicaset-controller')", "Done"},
	} {
		t.Run(name, func(t *testing.T) {
			w := serving(t)
			w.denyCreating("pods", c.unless, barePod)
			want(t, "the outcome", string(w.outcomeOf(chat("podLabels: {team: a}"), staged)), c.want)
		})
	}
}

// stagePod returns the one stage pod that there must be.
func (w *world) stagePod() *corev1.Pod {
	w.T.Helper()
	var pods corev1.PodList
	must(w.T, w.List(w.T.Context(), &pods, client.InNamespace(w.Name), client.HasLabels{"inference.llmkube.dev/stage"}))
	if len(pods.Items) != 1 {
		w.T.Fatalf("there are %d stage pods", len(pods.Items))
	}
	return &pods.Items[0]
}

func TestStageRemovesAnAbandonedPod(t *testing.T) {
	w := serving(t)
	w.CreateAs("ci", fmt.Sprintf(`{apiVersion: v1, kind: Pod, spec: {containers: [{name: c, image: i}]}, metadata: {name: left,
		labels: {inference.llmkube.dev/stage: chat}, annotations: {inference.llmkube.dev/stage: '{"expires": %q}'}}}`,
		time.Now().Add(-time.Minute).Format(time.RFC3339)))
	w.step(chat("contextSize: 1024"), staged)
	wantText(t, w.stagePod().Name, "chat-stage-")
}

func TestStageMakesWayForAPodThatWakes(t *testing.T) {
	w := newWorld(t)
	bind := func(pod *corev1.Pod, node string) {
		binding := &corev1.Binding{ObjectMeta: pod.ObjectMeta, Target: corev1.ObjectReference{Name: node}}
		must(t, w.SubResource("binding").Create(t.Context(), pod, binding))
	}
	w.apply(chat("scaleToZero: {}"))
	w.PatchAs("reaper", w.Deployment("chat"), "spec: {replicas: 0}")
	w.PatchAs("binder", testcluster.Find[corev1.PersistentVolumeClaim](w.Space, "chat-model-cache"), "spec: {volumeName: v}")
	change := chat("scaleToZero: {}, contextSize: 1024")
	w.step(change, staged)
	bind(w.stagePod(), "cpu-node")

	w.CreateAs("test", `{apiVersion: v1, kind: Pod, metadata: {name: woken, labels: {inference.llmkube.dev/service: chat}},
		spec: {nodeName: gpu-node,
		containers: [{name: c, image: i}], volumes: [{name: v, persistentVolumeClaim: {claimName: chat-model-cache}}]}}`)
	w.step(change, staged)
	wantText(t, w.stagePod().Spec.Affinity.String(), "gpu-node")
}
