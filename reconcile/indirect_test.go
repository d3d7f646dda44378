package reconcile_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/llmkube/llmkube/apply"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/reconcile"
)

func TestOwnerOfASecretInUseIsNotPruned(t *testing.T) {
	w := newWorld(t)
	private := pair("chat", httpModel+", sourceSecretRef: {name: token}", "")
	w.apply(private+named("v1", "Service", "vault", "spec: {ports: [{port: 1}]}"), pruning("s"))
	w.CreateAs("controller", fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: token,
		ownerReferences: [{apiVersion: v1, kind: Service, name: vault, uid: %s}]}}`, testcluster.Find[corev1.Service](w.Space, "vault").UID))
	plan := w.apply(private, pruning("s"))
	want(t, "deletions", plan.Count(diff.Delete), 0)
	wantText(t, plan.Problems.Error(), "vault: is kept, as Secret "+w.Name+"/token uses it")
	want(t, "the unused owner", actionOf(w.apply(chat(""), pruning("s")), "Service", "vault"), diff.Delete)
}

func TestSecretOfAMetalServiceIsNotPruned(t *testing.T) {
	w := newWorld(t)
	metal := pair("chat", httpModel+", hardware: {accelerator: metal}, sourceSecretRef: {name: token}", "")
	w.apply(metal+named("v1", "Secret", "token", "type: Opaque"), pruning("s"))
	want(t, "deletions", w.apply(metal, pruning("s")).Count(diff.Delete), 0)
}

func TestNamespaceWithTheRecordOfAnotherSetStays(t *testing.T) {
	w := newWorld(t)
	home := w.Name + "-home"
	w.apply(settings("a")+namespace(home), deletingAll("s"))
	other := w.target
	other.PlanOptions = diff.Options{Set: "other", Namespace: home}
	_, err := reconcile.Pass(t.Context(), w.source(settings("b")), other, reconcile.Options{Until: reconcile.Apply})
	must(t, err)
	wantText(t, w.apply(settings("a"), deletingAll("s")).Problems.Error(), "llmkube-set-other lives in it")
}

func TestReplacementSaysWhichFinalizerItWaitsFor(t *testing.T) {
	w := newWorld(t)
	frozen := func(value string) string {
		return named("v1", "ConfigMap", "c", "immutable: true, data: {a: "+value+"}")
	}
	w.apply(frozen("old"))
	live := testcluster.Find[corev1.ConfigMap](w.Space, "c")
	w.PatchAs("controller", live, "metadata: {finalizers: [example.org/hold]}")
	var said string
	w.target.ApplyOptions.Report = func(event apply.Event) {
		if event.Waiting != "" {
			said = event.Waiting
			w.PatchAs("controller", live, "[{op: remove, path: /metadata/finalizers}]")
		}
	}
	w.apply(frozen("new"), diff.Options{Replace: true})
	wantText(t, said, "example.org/hold")
}
