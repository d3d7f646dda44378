// Package rollout takes a change to one service, step by step:
//
//	stage ─► drain ─► swap ─► prove ─► done
//	  └► refused                └► roll back ─► prove
//
// Next decides the step, from a View and nothing else. A Driver makes the View and takes the step.
package rollout

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/llmkube/llmkube/internal/rollout/stage"
	"github.com/llmkube/llmkube/internal/rollout/state"
	"github.com/llmkube/llmkube/internal/status"
)

// View is all that a step depends on.
type View struct {
	// Spec and Template are the hashes of the version that is wanted.
	Spec, Template string
	// Unwritten is set while any of its objects differs from the cluster, and Restarts if its pods do.
	Unwritten, Restarts bool
	// Stages, Drains and RollsBack say how it is to be rolled out.
	Stages, Drains, RollsBack bool
	// Retry asks for another try of what was refused or rolled back.
	Retry bool
	// Superseded is set once someone else has begun another change.
	Superseded bool
	// Withheld is set if the wanted version is unknown or may not be written, which leaves only a trial to follow.
	Withheld bool

	State state.State
	// Stage is that of the pending change, and Idle is set once its drain is over.
	Stage stage.Result
	Idle  bool
	Pods  Pods
}

// Pods are those of the Deployment's newest template.
type Pods struct {
	// Wanted is the replica count. Of the pods there are, Ready lists those that get requests.
	Wanted, Exist int
	Ready         []types.UID
	// Unsettled is set while the Deployment's controller has not seen the last write, so that no pod is known.
	Unsettled bool
	// Hidden is set if they cannot be seen or asked, which must not hold up another change.
	Hidden bool
	// Complete is set once all are ready, and no older one is left.
	Complete bool
	// Checked is set if their version has checks.
	Checked bool
	// Failure is empty unless one of them has failed.
	Failure state.Cause
}

// ReasonCheck is the Cause of a check that did not pass.
const ReasonCheck = "CheckFailed"

// Action is one thing that a Driver can do.
type Action string

// The actions. Each is safe to repeat.
const (
	// Wait: look again soon.
	Wait Action = "wait"
	// End: there is nothing more to do, with Step.Outcome.
	End Action = "end"

	BeginStage Action = "begin the stage"
	StartStage Action = "start the stage's pod"
	EndStage   Action = "end the stage"
	Refuse     Action = "refuse"
	// Abandon forgets a pending change that is no longer wanted.
	Abandon Action = "abandon"
	Drain   Action = "drain"
	// Swap records the way back, and writes the change.
	Swap Action = "swap"

	// Gate holds the Deployment at its present pods, and Release lets it go on.
	Gate    Action = "gate"
	Release Action = "release"
	Check   Action = "check"
	// Unbridge gives the Deployment its own strategy.
	Unbridge Action = "unbridge"
	// Accept ends a trial that has passed, and Forget one that no longer matters.
	Accept Action = "accept"
	Forget Action = "forget"
	// Halt stops a rollout that has no way back, and Reprove lets it try again.
	Halt    Action = "halt"
	Reprove Action = "reprove"
	// RollBack decides to go back, Restore writes the old version, and Settle ends the wait for it.
	RollBack Action = "roll back"
	Restore  Action = "restore"
	Settle   Action = "settle"
)

// Outcome is how a rollout has ended.
type Outcome string

// The outcomes.
const (
	Done Outcome = "Done"
	// Refused: the stage failed, and no pod was touched.
	Refused    Outcome = "Refused"
	RolledBack Outcome = "RolledBack"
	// Failed: a new pod has failed, and stays.
	Failed     Outcome = "Failed"
	Paused     Outcome = "Paused"
	Superseded Outcome = "Superseded"
)

// Step is what to do next.
type Step struct {
	Action  Action
	Outcome Outcome
	// Pod is the one to check.
	Pod types.UID
}

func do(action Action) Step    { return Step{Action: action} }
func end(outcome Outcome) Step { return Step{Action: End, Outcome: outcome} }

// Next is the one decision of a rollout, for apply and watch alike.
func Next(v View) Step {
	switch {
	case v.State.Paused && v.Unwritten:
		return end(Paused)
	case v.State.Paused:
		return end(Done)
	case v.Withheld:
		return v.follow()
	case v.Superseded:
		return end(Superseded)
	case v.State.Trial == nil:
		return v.change()
	}
	// A trial of another spec goes on beside the wanted change, and comes first whenever it has something to do.
	step := v.trial()
	if v.State.Trial.Spec != v.Spec && (step.Action == Wait || step.Action == End) {
		return v.change()
	}
	return step
}

// follow goes on with a trial, and begins nothing.
func (v View) follow() Step {
	switch trial := v.State.Trial; {
	case trial == nil, trial.Phase == state.RolledBack, trial.Phase == state.Failed:
		return end(Done)
	case trial.Phase == state.RollingBack:
		return do(Restore)
	case trial.Phase == state.Recovering:
		return v.recover()
	}
	return v.prove()
}

// change brings the wanted version as far as the cluster.
func (v View) change() Step {
	pending := v.State.Pending
	switch {
	case pending != nil && (!v.Restarts || pending.Spec != v.Spec):
		return do(Abandon)
	case !v.Unwritten:
		return end(Done)
	case !v.Restarts:
		return do(Swap)
	case pending != nil && pending.Phase == state.Refused && !v.Retry:
		return end(Refused)
	case v.Stages && (pending == nil || pending.Phase == state.Refused):
		return do(BeginStage)
	case v.Stages && pending.Phase == state.Staging:
		return v.stage()
	case v.Drains && !v.Idle:
		return do(Drain)
	}
	return do(Swap)
}

func (v View) stage() Step {
	switch phase := v.Stage.Phase; {
	case phase == stage.Due:
		return do(StartStage)
	case phase == stage.Running:
		return do(Wait)
	case v.Stage.Refuses(v.RollsBack):
		return do(Refuse)
	}
	return do(EndStage)
}

// trial follows the version that was written last.
func (v View) trial() Step {
	trial := v.State.Trial
	wanted := trial.Spec == v.Spec
	switch {
	case trial.Phase == state.RollingBack:
		return do(Restore)
	case wanted && v.State.Pending != nil:
		return do(Abandon)
	case trial.Phase == state.Recovering:
		return v.recover()
	case trial.Phase == state.RolledBack && wanted && !v.Retry:
		return end(RolledBack)
	case trial.Phase == state.RolledBack, !v.Restarts && trial.Template != v.Template:
		return do(Forget)
	case wanted && v.Restarts, !wanted && !v.Restarts, wanted && v.Unwritten && !trial.Bridged:
		// Its write was cut short, or it has changed in a way that leaves its pods on trial.
		return do(Swap)
	case trial.Phase == state.Failed && wanted && v.Retry:
		return do(Reprove)
	case trial.Phase == state.Failed:
		return end(Failed)
	}
	return v.prove()
}

func (v View) prove() Step {
	trial, failure := v.State.Trial, v.Pods.Failure
	switch crowded := status.LacksRoom(failure.Reason, failure.Message); {
	case v.Pods.Hidden:
		return do(Wait)
	case trial.Bridged && trial.Spec == v.Spec && (crowded || v.proven()):
		return do(Unbridge)
	case crowded && trial.SameRoom:
		return end(Failed) // The old version would find no room either.
	case failure.Reason != "" && trial.Fallback != 0:
		return do(RollBack)
	case failure.Reason == ReasonCheck:
		return do(Halt)
	case failure.Reason != "":
		return end(Failed) // It stays on trial, since what it lacks may yet come.
	case v.Pods.Wanted == 0:
		return end(Done) // It is proven when it wakes.
	case v.proven():
		return do(Accept)
	case v.Pods.Unsettled:
		return do(Wait)
	}
	// Only while a pod is missing its checks, or yet to be made, must the Deployment wait.
	gated := v.Pods.Checked && (v.Pods.Exist == 0 || v.Pods.Exist > len(v.Pods.Ready) || v.unchecked() != "")
	switch {
	case gated && !trial.Gated:
		return do(Gate)
	case !gated && trial.Gated:
		return do(Release)
	case v.unchecked() != "":
		return Step{Action: Check, Pod: v.unchecked()}
	}
	return do(Wait)
}

// recover proves the old version. There is no going back from that.
func (v View) recover() Step {
	switch {
	case v.Pods.Hidden:
		return do(Wait)
	case v.Pods.Failure.Reason != "", v.Pods.Wanted == 0, v.proven():
		return do(Settle)
	case v.unchecked() != "":
		return Step{Action: Check, Pod: v.unchecked()}
	}
	return do(Wait)
}

func (v View) proven() bool {
	return v.Pods.Failure.Reason == "" && v.Pods.Complete && len(v.Pods.Ready) >= v.Pods.Wanted && v.unchecked() == ""
}

// unchecked returns a ready pod that has checks to pass, or "".
func (v View) unchecked() types.UID {
	for _, pod := range v.Pods.Ready {
		if v.Pods.Checked && !slices.Contains(v.State.Trial.Proven, pod) {
			return pod
		}
	}
	return ""
}
