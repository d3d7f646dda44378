package rollout

import (
	"cmp"
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/rollout/state"
	"github.com/llmkube/llmkube/internal/status"
)

// look reads as much of the cluster as the next step can depend on.
func (d *Driver) look(ctx context.Context) (View, error) {
	goal := &d.Goal
	v := View{
		Spec: d.wanted.Hash(), Template: d.wanted.TemplateHash(), Unwritten: goal.Unwritten,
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
	v.State, v.Superseded = d.stored, d.superseded(v, template)
	// The plan may be older than the write of another apply, or of the last pass.
	v.Restarts = goal.Restarts && (goal.Fresh || template != v.Template)
	pending, trial := d.stored.Pending, d.stored.Trial
	v.Retry = goal.Retry
	if pending != nil && pending.Phase == state.Refused && goal.Queued {
		v.Retry = time.Now().After(pending.RetryAt())
	}

	if pending != nil && pending.Phase == state.Staging && pending.Spec == v.Spec && v.Stages && !d.stored.Paused {
		if d.started != nil {
			v.Stage = *d.started
		} else if v.Stage, err = d.stage.Observe(ctx); err != nil {
			return v, err
		}
	}
	if trial != nil && (trial.Phase == state.Proving || trial.Phase == state.Recovering) && !d.stored.Paused {
		v.Pods, err = d.lookAtPods(ctx)
	}
	return v, err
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
	switch {
	case pending != nil && pending.Spec != v.Spec && (d.first.Pending == nil || d.first.Pending.Spec != pending.Spec):
		return true
	case trial != nil:
		return trial.Spec != v.Spec && (d.first.Trial == nil || d.first.Trial.Spec != trial.Spec)
	}
	return template != before && template != v.Template
}

func (d *Driver) proof() v1alpha1.Proof {
	return *cmp.Or(v1alpha1.ServingOf(d.live.Annotations).Proof, &v1alpha1.Proof{})
}

func (d *Driver) lookAtPods(ctx context.Context) (pods Pods, err error) {
	proof := d.proof()
	d.status, d.pods, err = d.Cluster.OnTrial(ctx, d.live, time.Duration(proof.ReadyTimeoutSeconds)*time.Second)
	if err != nil {
		return pods, fmt.Errorf("not proven, as its pods cannot be seen: %w", err)
	}
	pods = Pods{
		Wanted: int(d.status.Desired), Exist: len(d.pods), Complete: d.status.Phase == status.PhaseReady,
		Checked: len(proof.Checks) > 0, Failure: d.checkFailure,
		Unsettled: d.live.Status.ObservedGeneration < d.live.Generation,
	}
	for _, pod := range d.pods {
		if status.IsReady(pod) {
			pods.Ready = append(pods.Ready, pod.UID)
		}
	}
	if d.status.Phase == status.PhaseFailed {
		pods.Failure = cmp.Or(pods.Failure, state.Cause{Reason: d.status.Reason, Message: d.status.Message})
		if d.stored.Trial.Phase == state.Proving {
			d.keepLog(d.status.Log)
		}
	}
	return pods, nil
}
