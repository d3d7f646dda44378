package rollout

import (
	"cmp"
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/rollout/stage"
	"github.com/llmkube/llmkube/internal/rollout/state"
	"github.com/llmkube/llmkube/internal/status"
)

// look reads as much of the cluster as the next step can depend on.
func (d *Driver) look(ctx context.Context) (View, error) {
	goal := &d.Goal
	v := View{
		Spec: d.wanted.Hash(), Template: d.wanted.TemplateHash(), Unwritten: goal.Unwritten, Withheld: goal.Withheld,
		Stages: goal.Stages, Drains: goal.Drain != nil, RollsBack: goal.RollsBack, Idle: d.idle,
	}
	d.sight = sight{live: &appsv1.Deployment{}}
	err := d.Cluster.Get(ctx, d.key(), d.live)
	if apierrors.IsNotFound(err) {
		d.live, v.Superseded = nil, !goal.Fresh
		return v, nil
	} else if err != nil {
		return v, err
	}
	if d.stored, err = state.Of(d.live); err != nil {
		return v, err
	}
	running, err := state.Running(d.live, nil, goal.Others)
	if err != nil {
		return v, err
	}
	template := running.TemplateHash()
	d.catchUp(v, template)
	// The plan may be older than the write of another apply, or of the last pass.
	v.Unwritten, v.Restarts = goal.Unwritten, goal.Restarts && (goal.Fresh || template != v.Template)
	v.State, v.Superseded = d.stored, d.superseded(v, template)
	pending := d.stored.Pending
	v.Retry = goal.Retry
	if pending != nil && pending.Phase == state.Refused && goal.Queued {
		v.Retry = time.Now().After(pending.RetryAt())
	}
	if d.stored.Paused {
		return v, nil
	}
	if pending != nil && pending.Phase == state.Staging && pending.Spec == v.Spec && v.Stages {
		if v.Stage, err = d.lookAtStage(ctx); err != nil {
			return v, err
		}
	}
	v.Pods, err = d.lookAtPods(ctx)
	return v, err
}

// catchUp adjusts the goal to a trial of its own spec, whoever takes the steps of that.
func (d *Driver) catchUp(v View, template string) {
	goal, trial := &d.Goal, d.stored.Trial
	if trial == nil || trial.Spec != v.Spec {
		return
	}
	// A verdict that comes during this run is its answer, and no occasion for another try.
	judgedBefore := trial.Phase == state.Failed || trial.Phase == state.RolledBack && goal.Restarts
	goal.Retry = goal.Retry && judgedBefore
	if !trial.OnTrial() && template != v.Template {
		goal.Unwritten, goal.Restarts = true, true
	}
}

// superseded reports whether a change other than the goal has begun since the first look.
func (d *Driver) superseded(v View, template string) bool {
	if d.first == nil {
		first, _ := state.Of(d.live) // A copy, as steps change stored.
		d.first = &first
	}
	before := cmp.Or(d.template, template)
	d.template = template
	pending, trial := d.stored.Pending, d.stored.Trial
	if pending != nil && pending.Spec == v.Spec {
		d.begun = true
	}
	switch {
	case trial != nil && trial.Spec == v.Spec && pending == nil:
		d.begun = false
		return false
	case pending == nil && d.begun && v.Restarts:
		return true // A revert has abandoned it.
	case pending != nil && pending.Spec != v.Spec && (d.first.Pending == nil || d.first.Pending.Spec != pending.Spec):
		return true
	case trial != nil:
		return trial.Spec != v.Spec && (d.first.Trial == nil || d.first.Trial.Spec != trial.Spec)
	}
	return template != before && template != v.Template
}

func (d *Driver) lookAtStage(ctx context.Context) (stage.Result, error) {
	if d.started != nil {
		return *d.started, nil
	}
	return d.stage.Observe(ctx)
}

// hidePods lets a change go on where the pods of an earlier one cannot be judged, since it may be what mends that.
func (d *Driver) hidePods(why error) error {
	if d.stored.Trial.Spec == d.wanted.Hash() || !d.Goal.Unwritten {
		return why
	}
	d.hidden = d.stored.Trial.Spec
	d.Say("the change before this one is " + d.Mask(why.Error()))
	return nil
}

func (d *Driver) proof() v1alpha1.Proof {
	return *cmp.Or(v1alpha1.ServingOf(d.live.Annotations).Proof, &v1alpha1.Proof{})
}

func (d *Driver) lookAtPods(ctx context.Context) (pods Pods, err error) {
	trial, proof := d.stored.Trial, d.proof()
	if trial == nil || trial.Phase != state.Proving && trial.Phase != state.Recovering {
		return pods, nil
	}
	if d.hidden == trial.Spec {
		return Pods{Hidden: true}, nil
	}
	d.status, d.pods, err = d.Cluster.OnTrial(ctx, d.live, trial.Since, time.Duration(proof.ReadyTimeoutSeconds)*time.Second)
	if err != nil {
		return Pods{Hidden: true}, d.hidePods(fmt.Errorf("not proven, as its pods cannot be seen: %w", err))
	}
	pods = Pods{
		Wanted: int(d.status.Desired), Exist: len(d.pods), Complete: d.status.Phase == status.PhaseReady,
		Checked: len(proof.Checks) > 0, Failure: d.checkFailure,
		Unsettled: d.live.Status.ObservedGeneration < d.live.Generation,
	}
	if d.status.Phase == status.PhaseStopped {
		pods.Wanted = 0 // It waits for the GPU of another, which may take for ever.
	}
	for _, pod := range d.pods {
		if status.IsReady(pod) {
			pods.Ready = append(pods.Ready, pod.UID)
		}
	}
	if d.status.Phase == status.PhaseFailed {
		pods.Failure = cmp.Or(pods.Failure, state.Cause{Reason: d.status.Reason, Message: d.status.Message})
		if trial.Phase == state.Proving {
			d.keepLog(d.status.Log)
		}
	}
	return pods, nil
}
