package reconcile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/apply"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/rollout"
	"github.com/llmkube/llmkube/internal/rollout/state"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/reconcile"
)

// serve stores what the controller would for a Deployment whose pod is ready.
func (w *world) serve(name string) rollout.Service {
	w.PatchAs("controller", w.Deployment(name), "status: {replicas: 1, updatedReplicas: 1, readyReplicas: 1}")
	return rollout.Service{Client: w.Client, Key: client.ObjectKey{Namespace: w.Name, Name: name}}
}

// step is one pass of a watch.
func (w *world) step(specs string, options diff.Options) reconcile.Outcome {
	w.T.Helper()
	w.target.ApplyOptions.Queue, options.Looping = &apply.Queue{Uncached: w.target.Access.Client}, true
	defer func() { w.target.ApplyOptions.Queue = nil }()
	outcome, err := w.pass(specs, reconcile.Apply, options)
	must(w.T, err)
	return outcome
}

func (w *world) arguments(name string) string {
	return strings.Join(w.Deployment(name).Spec.Template.Spec.Containers[0].Args, " ")
}

// A watch knows an undone spec again only if the cluster gives back what was rendered.
func TestVersionThatRunsIsTheOneThatWasRendered(t *testing.T) {
	w := newWorld(t)
	examples, _ := filepath.Glob("../render/testdata/*.yaml")
	compared := 0
	for _, file := range examples {
		specs, err := os.ReadFile(file)
		must(t, err)
		outcome, _ := w.pass(string(specs), reconcile.Render) // Some are no input.
		for _, object := range outcome.Objects {
			if object.GetKind() != "Deployment" || !state.Applies(object) {
				continue
			}
			object.SetNamespace(w.Name)
			stated := state.Stated(object, nil)
			must(t, w.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("llmkube"), client.DryRunAll))
			var live appsv1.Deployment
			must(t, w.Scheme().Convert(object, &live, nil))
			running, err := state.Running(&live, nil, nil)
			must(t, err)
			want(t, file+": "+live.Name, running.Hash(), stated.Hash())
			compared++
		}
	}
	want(t, "it has compared many", compared > 5, true)
}

func TestUndoRestoresOnlyAVersionAndAWatchKeepsToIt(t *testing.T) {
	w := newWorld(t)
	w.apply(chat("contextSize: 512, replicas: 1, endpoint: {type: NodePort}"))
	service := w.serve("chat")
	second := chat("contextSize: 1024, replicas: 1, endpoint: {port: 9000}")
	w.apply(second)
	w.PatchAs("mesh", w.Deployment("chat"), "spec: {replicas: 2, template: {metadata: {annotations: {mesh: theirs}}}}")
	revision, err := service.Undo(t.Context(), 0)
	must(t, err)
	live := w.Deployment("chat")
	want(t, "what is restored", fmt.Sprint(revision.Number, *live.Spec.Replicas, live.Spec.Template.Annotations), "1 2 map[mesh:theirs]")
	wantText(t, w.arguments("chat"), "512")
	want(t, "the port", testcluster.Find[corev1.Service](w.Space, "chat").Spec.Ports[0].Port, 8080)

	w.step(second, diff.Options{})
	want(t, "the repaired count", *w.Deployment("chat").Spec.Replicas, 1)
	w.proxy.Take()
	wantText(t, w.step(second, diff.Options{}).Problems.Error(), "is behind its spec, as it was set back to revision 1")
	want(t, "writes while it is held", len(testcluster.Writes(w.proxy.Take())), 0)
	wantText(t, w.arguments("chat"), "512")

	_, err = service.Resume(t.Context())
	must(t, err)
	w.step(second, diff.Options{})
	wantText(t, w.arguments("chat"), "1024")
	_, err = service.Undo(t.Context(), 1)
	must(t, err)
	w.apply(second)
	wantText(t, w.arguments("chat"), "1024")
}

func TestUndoNamesWhatIsGone(t *testing.T) {
	w := newWorld(t)
	w.apply(settings("c-1")+chat(mounting("c-1")), pruning("s"))
	service := w.serve("chat")
	w.apply(settings("c-2")+chat(mounting("c-2")), pruning("s"))
	_, err := service.Undo(t.Context(), 0)
	wantText(t, fmt.Sprint(err), "revision 1 needs ConfigMap "+w.Name+"/c-1, which is gone")
}

func TestPausedServiceIsNeitherChangedNorPruned(t *testing.T) {
	w := newWorld(t)
	w.apply(configMap+chat("replicas: 1"), pruning("s"))
	service := w.serve("chat")
	must(t, service.Pause(t.Context()))
	w.proxy.Take()
	outcome, err := w.pass(configMap+chat("replicas: 0, endpoint: {port: 1}"), reconcile.Apply, pruning("s"))
	must(t, err)
	want(t, "the outcome", outcome.Result.Rollouts[0].Outcome, apply.OutcomePaused)
	want(t, "writes", fmt.Sprint(testcluster.Writes(w.proxy.Take())), "[]")
	wantText(t, w.apply(configMap, pruning("s")).Problems.Error(), "is not pruned while it is paused")

	_, err = service.Resume(t.Context())
	must(t, err)
	want(t, "it is paused", w.Deployment("chat").Spec.Paused, false)
	want(t, "deletions", w.apply(configMap, pruning("s")).Count(diff.Delete), 2)
}

func TestRefusalHoldsBackOnlyItsService(t *testing.T) {
	w := newWorld(t)
	w.CreateAs("admin", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
	secret := func(value string) string { return named("v1", "Secret", "token", "stringData: {a: "+value+"}") }
	const private = httpModel + ", sourceSecretRef: {name: token}"
	options := diff.Options{Set: "s", Prune: true, Stage: diff.StageAll}
	w.apply(secret("old")+settings("mounted")+settings("unused")+pair("chat", private, mounting("mounted"))+
		pair("other", httpModel, ""), options)
	w.serve("chat")

	edit := secret("new") + pair("chat", private, "endpoint: {port: 1}, modelCache: {claimName: mistyped}") +
		pair("other", httpModel, "replicas: 0")
	outcome, err := w.pass(edit, reconcile.Apply, options)
	must(t, err)
	refused := outcome.Result.Rollouts[0]
	want(t, "the rollout", fmt.Sprint(refused.Outcome, ": ", refused.Message), "Refused: the claim mistyped does not exist")
	want(t, "the Secret", string(testcluster.Find[corev1.Secret](w.Space, "token").Data["a"]), "old")
	want(t, "the port", testcluster.Find[corev1.Service](w.Space, "chat").Spec.Ports[0].Port, 8080)
	want(t, "ConfigMaps", w.configMaps(), "[llmkube-set-s mounted]")
	want(t, "the other's replicas", *w.Deployment("other").Spec.Replicas, 0)
}

func TestApplyGivesWayToALaterOne(t *testing.T) {
	w := newWorld(t)
	w.CreateAs("admin", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
	w.apply(chat("contextSize: 512"))
	w.serve("chat")
	later := worldIn(w.Space)
	w.target.ApplyOptions.Progress = func(news apply.Rollout) {
		if news.Outcome == "" {
			later.apply(chat("contextSize: 2048"), diff.Options{Stage: diff.StageNone})
		}
	}
	outcome, err := w.pass(chat("contextSize: 1024"), reconcile.Apply, diff.Options{Stage: diff.StageAll})
	must(t, err)
	want(t, "the outcome", outcome.Result.Rollouts[0].Outcome, apply.OutcomeSuperseded)
	wantText(t, w.arguments("chat"), "2048")
	want(t, "pods", w.names(&corev1.PodList{}), "[]")
}

func TestStateOfANewerFormatIsNotOverwritten(t *testing.T) {
	w := newWorld(t)
	w.apply(chat(""))
	w.PatchAs(state.Manager, w.Deployment("chat"), `metadata: {annotations: {`+state.Annotation+`: '{"version": 2, "trial": []}'}}`)
	_ = w.wantRefused(chat("contextSize: 512"), diff.Options{}, "written by a newer llmkube")
}
