package reconcile_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/llmkube/llmkube/apply"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/reconcile"
)

func (w *world) carryOut(plan *diff.Plan) error {
	_, err := apply.Run(w.T.Context(), w.target.Access, plan, apply.Options{})
	return err
}

func (w *world) recordedKinds(set string) string {
	record := testcluster.Find[corev1.ConfigMap](w.Space, diff.SetRecordName(set))
	if record == nil {
		return "no record"
	}
	return record.Annotations["applyset.kubernetes.io/contains-group-kinds"]
}

var (
	account    = named("v1", "ServiceAccount", "a", "automountServiceAccountToken: false")
	credential = secret("stringData: {a: b}")
)

func TestAppliesOfANewSetAtOnceLoseNoMember(t *testing.T) {
	w := newWorld(t)
	var plans []*diff.Plan
	for _, input := range []string{configMap, account, credential, lone("m")} {
		plans = append(plans, w.plan(input, diff.Options{Set: "s"}))
	}
	var running errgroup.Group
	for _, plan := range plans {
		running.Go(func() error { return w.carryOut(plan) })
	}
	must(t, running.Wait())
	want(t, "recorded kinds", w.recordedKinds("s"),
		"ConfigMap,Deployment.apps,PersistentVolumeClaim,Secret,Service,ServiceAccount")
}

// Both plans are made first, and then carried out in either order.
func TestPruneAndApplyAtOnceLoseNoMember(t *testing.T) {
	another := named("v1", "Secret", "another", "stringData: {a: b}")
	for name, added := range map[string]string{
		"a kind that the prune empties": another,
		"a new kind":                    account,
	} {
		for _, first := range []int{0, 1} {
			t.Run(fmt.Sprint(name, first), func(t *testing.T) {
				w := newWorld(t)
				w.apply(configMap+credential, pruning("s"))
				plans := []*diff.Plan{w.plan(configMap, pruning("s")), w.plan(added, diff.Options{Set: "s"})}
				must(t, w.carryOut(plans[first]))
				must(t, w.carryOut(plans[1-first]))
				want(t, "what the next prune finds", w.apply(configMap, pruning("s")).Count(diff.Delete), 1)
				want(t, "recorded kinds", w.recordedKinds("s"), "ConfigMap")
			})
		}
	}
}

func TestMemberThatComesWhileTheRecordShrinksIsRecorded(t *testing.T) {
	w := newWorld(t)
	w.apply(configMap+credential, pruning("s"))
	other := worldIn(w.Space)
	late := other.plan(named("v1", "Secret", "late", "stringData: {a: b}"), diff.Options{Set: "s"})
	w.proxy.Admit(func(request testcluster.Request) bool {
		if late != nil && request.IsWrite() && strings.HasSuffix(request.Path, "llmkube-set-s") {
			must(t, other.carryOut(late))
			late = nil
		}
		return true
	})
	_, err := w.pass(configMap, reconcile.Apply, pruning("s"))
	must(t, err)
	want(t, "recorded kinds", w.recordedKinds("s"), "ConfigMap,Secret")
}

func TestSetThatGainsAMemberDuringItsDeletionKeepsARecord(t *testing.T) {
	w := newWorld(t)
	w.apply(configMap, pruning("s"))
	w.target.Delete = true
	deletion := w.plan("", pruning("s"))
	w.target.Delete = false
	w.apply(settings("late"), diff.Options{Set: "s"})
	must(t, w.carryOut(deletion))
	want(t, "recorded kinds", w.recordedKinds("s"), "ConfigMap")
}

func TestDeletionSparesAnObjectThatChangedHands(t *testing.T) {
	w := newWorld(t)
	w.apply(account+settings("taken")+settings("edited"), pruning("a"))
	plan := w.plan(account, pruning("a"))
	w.apply(settings("taken"), diff.Options{Set: "b", Adopt: true})
	w.PatchAs("user", testcluster.Find[corev1.ConfigMap](w.Space, "edited"), "metadata: {annotations: {note: x}}")
	wantText(t, fmt.Sprint(w.carryOut(plan)), "/taken: it has changed hands", "belongs to the set "+w.Name+"/b")
	want(t, "ConfigMaps", w.configMaps(), "[llmkube-set-a llmkube-set-b taken]")
}

func TestClaimThatIsBoundDuringAnAdoptionIsNotBlocked(t *testing.T) {
	w := newWorld(t)
	claim := named("v1", "PersistentVolumeClaim", "c", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")
	w.CreateAs("kubectl", claim)
	w.proxy.Stall(func(request testcluster.Request) bool {
		if request.DryRun {
			w.PatchAs("binder", testcluster.Find[corev1.PersistentVolumeClaim](w.Space, "c"), "spec: {volumeName: v}")
		}
		return false
	})
	w.apply(claim, diff.Options{Adopt: true})
	want(t, "its volume", testcluster.Find[corev1.PersistentVolumeClaim](w.Space, "c").Spec.VolumeName, "v")
}
