package reconcile_test

import (
	"fmt"
	"testing"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/reconcile"
)

func TestCountsInAPoolAreTheRouters(t *testing.T) {
	w := newWorld(t)
	members := func(b string) string {
		return pair("a", httpModel, "renderRevision: 2") + pair("b", httpModel, "renderRevision: 2, "+b)
	}
	pool := spec("ModelPool", "p", "default: a, members: [{inferenceServiceRef: {name: a}}, {inferenceServiceRef: {name: b}}]")
	counts := func() string { return fmt.Sprint(*w.Deployment("a").Spec.Replicas, *w.Deployment("b").Spec.Replicas) }
	w.apply(members("") + pool)
	want(t, "counts at first", counts(), "1 0")
	want(t, "b has had a pod", w.Deployment("b").Generation > 1, false)
	w.wantNoWrites(members("") + pool)

	w.PatchAs("llmkube-router", w.Deployment("a"), "spec: {replicas: 0}")
	w.PatchAs("llmkube-router", w.Deployment("b"), "spec: {replicas: 1}")
	w.wantNoWrites(members("") + pool)
	w.apply(members("contextSize: 512") + pool)
	want(t, "counts after a change", counts(), "0 1")
	w.apply(members("suspend: true") + pool)
	w.apply(members("") + pool)
	want(t, "counts after a suspension", counts(), "0 0")

	plan := w.apply(members(""))
	want(t, "counts without the pool", counts(), "1 1")
	wantText(t, fmt.Sprint(plan.Services[0].Notes), "it leaves the pool p")
}

func TestServiceThatNothingWakesAnyMoreIsNotLeftAtZero(t *testing.T) {
	plain := pair("a", httpModel, "renderRevision: 2")
	for manager, woken := range map[string]string{
		"llmkube-router": plain + spec("ModelPool", "p", "default: a, members: [{inferenceServiceRef: {name: a}}]"),
		"llmkube-reaper": pair("a", httpModel, "renderRevision: 2, scaleToZero: {}"),
	} {
		t.Run(manager, func(t *testing.T) {
			w := newWorld(t)
			stop := func(manager string) {
				scale := client.WithSubResourceBody(&autoscalingv1.Scale{})
				must(t, w.SubResource("scale").Update(t.Context(), w.Deployment("a"), scale, client.FieldOwner(manager)))
			}
			w.apply(woken)
			target := w.target
			target.PlanOptions.Namespace = w.Name
			between := func(reconcile.Outcome) error { stop(manager); return nil }
			_, err := reconcile.Pass(t.Context(), w.source(plain), target, reconcile.Options{Until: reconcile.Apply, Approve: between})
			must(t, err)
			want(t, "the count after a stop between plan and write", *w.Deployment("a").Spec.Replicas, 1)

			stop("kubectl")
			w.wantNoWrites(plain)
		})
	}
}
