package rollout

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/llmkube/llmkube/internal/rollout/stage"
	"github.com/llmkube/llmkube/internal/rollout/state"
)

// A fact changes a View in which the spec "new" is wanted, and runs already.
type fact func(*View)

func unwritten(v *View)  { v.Unwritten = true }
func restarts(v *View)   { v.Unwritten, v.Restarts = true, true }
func staged(v *View)     { v.Unwritten, v.Restarts, v.Stages = true, true, true }
func drains(v *View)     { v.Drains = true }
func idle(v *View)       { v.Idle = true }
func rollsBack(v *View)  { v.RollsBack = true }
func retries(v *View)    { v.Retry = true }
func paused(v *View)     { v.State.Paused = true }
func superseded(v *View) { v.Superseded = true }
func fallback(v *View)   { v.State.Trial.Fallback = 1 }
func gated(v *View)      { v.State.Trial.Gated = true }
func bridged(v *View)    { v.State.Trial.Bridged = true }
func samePods(v *View)   { v.State.Trial.Template = v.Template }
func checked(v *View)    { v.Pods.Checked = true }
func complete(v *View)   { v.Pods.Complete = true }
func hidden(v *View)     { v.Pods.Hidden = true }
func withheld(v *View)   { v.Withheld = true }
func sameRoom(v *View)   { v.State.Trial.SameRoom = true }
func unsettled(v *View)  { v.Pods.Unsettled = true }

func pending(spec string, phase state.Phase) fact {
	return func(v *View) { v.State.Pending = &state.Pending{Spec: spec, Phase: phase} }
}

func staging(phase stage.Phase) fact {
	return func(v *View) {
		staged(v)
		pending("new", state.Staging)(v)
		v.Stage.Phase = phase
	}
}

func trial(spec string, phase state.Phase, proven ...types.UID) fact {
	return func(v *View) { v.State.Trial = &state.Trial{Spec: spec, Template: spec, Phase: phase, Proven: proven} }
}

func proving(proven ...types.UID) fact { return trial("new", state.Proving, proven...) }

func pods(wanted, exist int, ready ...types.UID) fact {
	return func(v *View) { v.Pods.Wanted, v.Pods.Exist, v.Pods.Ready = wanted, exist, ready }
}

func failure(reason string) fact { return func(v *View) { v.Pods.Failure.Reason = reason } }

func TestNext(t *testing.T) {
	check := func(pod types.UID) Step { return Step{Action: Check, Pod: pod} }
	for _, c := range []struct {
		name  string
		facts []fact
		want  Step
	}{
		{"nothing to do", nil, end(Done)},
		{"a change that restarts nothing needs no stage", []fact{unwritten, drains, func(v *View) { v.Stages = true }}, do(Swap)},
		{"an unstaged restart", []fact{restarts}, do(Swap)},
		{"a restart drains first", []fact{restarts, drains}, do(Drain)},
		{"and swaps when idle", []fact{restarts, drains, idle}, do(Swap)},
		{"a stage comes before the drain", []fact{staged, drains}, do(BeginStage)},
		{"a stage with no pod", []fact{staging(stage.Due)}, do(StartStage)},
		{"a stage that runs", []fact{staging(stage.Running)}, do(Wait)},
		{"a stage that has passed", []fact{staging(stage.Passed)}, do(EndStage)},
		{"a stage that cannot run is no failure", []fact{staging(stage.Skipped), rollsBack}, do(EndStage)},
		{"a stage that has failed", []fact{staging(stage.Failed)}, do(Refuse)},
		{"a full cache", []fact{staging(stage.Full)}, do(EndStage)},
		{"a full cache leaves no way back", []fact{staging(stage.Full), rollsBack}, do(Refuse)},
		{"a passed stage is not repeated", []fact{staged, pending("new", state.Draining)}, do(Swap)},
		{"a refusal stands", []fact{staged, pending("new", state.Refused)}, end(Refused)},
		{"until a retry", []fact{staged, pending("new", state.Refused), retries}, do(BeginStage)},
		{"which may skip the stage", []fact{restarts, pending("new", state.Refused), retries}, do(Swap)},
		{"the stage of another spec", []fact{staged, pending("old", state.Staging)}, do(Abandon)},
		{"a reverted commit", []fact{pending("old", state.Refused)}, do(Abandon)},
		{"a pause", []fact{staged, paused}, end(Paused)},
		{"a pause stops a rollback too", []fact{proving(), fallback, failure("Crashed"), paused}, end(Done)},
		{"another apply has come", []fact{staging(stage.Passed), superseded}, end(Superseded)},

		{"killed before the write", []fact{proving(), staged}, do(Swap)},
		{"killed before the write, and reverted", []fact{trial("old", state.Proving)}, do(Forget)},
		{"the checks change during the trial", []fact{trial("old", state.Proving), samePods, unwritten}, do(Swap)},
		{"a pod loads", []fact{proving(), pods(1, 1)}, do(Wait)},
		{"ready is enough without checks", []fact{proving(), pods(1, 1, "a"), complete}, do(Accept)},
		{"but not with them", []fact{proving(), gated, checked, pods(1, 1, "a"), complete}, check("a")},
		{"all have passed", []fact{proving("a"), gated, checked, pods(1, 1, "a"), complete}, do(Accept)},
		{"a pod that is not seen has not passed", []fact{proving(), gated, checked, pods(1, 0), complete}, do(Wait)},
		{"the next pod may start", []fact{proving("a"), gated, checked, pods(3, 1, "a")}, do(Release)},
		{"and the one after must wait", []fact{proving("a"), checked, pods(3, 2, "a")}, do(Gate)},
		{"each pod is asked", []fact{proving("a"), gated, checked, pods(3, 2, "a", "b")}, check("b")},
		{"our own write does not close the gate", []fact{proving("a"), checked, pods(3, 0), unsettled}, do(Wait)},
		{"a sleeping service is proven later", []fact{proving(), checked, pods(0, 0)}, end(Done)},
		{"a crash", []fact{proving(), fallback, pods(1, 1), failure("Crashed")}, do(RollBack)},
		{"a failed check", []fact{proving(), fallback, checked, pods(1, 1, "a"), complete, failure(ReasonCheck)}, do(RollBack)},
		{"no room for a larger pod", []fact{proving(), fallback, pods(1, 1), failure("NoFreeGPU")}, do(RollBack)},
		{"no room for the old one either", []fact{proving(), fallback, sameRoom, pods(1, 1), failure("NoFreeGPU")}, end(Failed)},
		{"a crash with no way back", []fact{proving(), pods(1, 1), failure("Crashed")}, end(Failed)},
		{"a failed check with no way back", []fact{proving(), checked, pods(3, 1, "a"), failure(ReasonCheck)}, do(Halt)},
		{"a halt stands", []fact{trial("new", state.Failed)}, end(Failed)},
		{"until a retry of the checks", []fact{trial("new", state.Failed), retries}, do(Reprove)},
		{"or a new spec", []fact{trial("old", state.Failed), staged}, do(BeginStage)},
		{"a bridge is no drift", []fact{proving(), bridged, unwritten, pods(1, 1)}, do(Wait)},
		{"it ends with the proof", []fact{proving(), bridged, pods(1, 1, "a"), complete}, do(Unbridge)},
		{"or for lack of room", []fact{proving(), bridged, fallback, pods(1, 1), failure("NoFreeGPU")}, do(Unbridge)},

		{"a rollback is written first", []fact{trial("old", state.RollingBack), staging(stage.Passed)}, do(Restore)},
		{"the old version loads", []fact{trial("new", state.Recovering), staged, retries, pods(1, 1)}, do(Wait)},
		{"it is checked too", []fact{trial("new", state.Recovering), restarts, checked, pods(1, 1, "a"), complete}, check("a")},
		{"it serves", []fact{trial("new", state.Recovering), restarts, pods(1, 1, "a"), complete}, do(Settle)},
		{"it fails too", []fact{trial("new", state.Recovering), fallback, restarts, pods(1, 1), failure("Crashed")}, do(Settle)},
		{"what was rolled back is held", []fact{trial("new", state.RolledBack), staged}, end(RolledBack)},
		{"but for an explicit apply", []fact{trial("new", state.RolledBack), staged, retries}, do(Forget)},
		{"or another spec", []fact{trial("old", state.RolledBack), staged}, do(Forget)},
		{"a fix does not wait for pods that cannot be asked", []fact{trial("old", state.Proving), hidden, staged}, do(BeginStage)},
		{"nor for those of a rollback", []fact{trial("old", state.Recovering), hidden, staged}, do(BeginStage)},
		{"a broken commit stops no rollback", []fact{withheld, trial("old", state.Proving), fallback, failure("Crashed")}, do(RollBack)},
		{"and ends no hold", []fact{withheld, trial("old", state.RolledBack), pending("older", state.Staging)}, end(Done)},
		{"a fix does not wait for a slow load", []fact{trial("old", state.Proving), pods(1, 1), staged}, do(BeginStage)},
		{
			"a crash is rolled back while the fix is staged",
			[]fact{trial("old", state.Proving), fallback, pods(1, 1), failure("Crashed"), staging(stage.Running)}, do(RollBack),
		},
	} {
		view := View{Spec: "new", Template: "new"}
		for _, fact := range c.facts {
			fact(&view)
		}
		if got := Next(view); got != c.want {
			t.Errorf("%s: the step is %+v, want %+v", c.name, got, c.want)
		}
	}
}
