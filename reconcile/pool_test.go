package reconcile_test

import (
	"fmt"
	"testing"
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
