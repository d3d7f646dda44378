package rollout

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"

	"github.com/llmkube/llmkube/internal/apierror"
	"github.com/llmkube/llmkube/internal/rollout/stage"
	"github.com/llmkube/llmkube/internal/rollout/state"
)

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }

// enter moves the wanted change to a phase. A refusal is remembered until it has passed a stage.
func (d *Driver) enter(ctx context.Context, phase state.Phase) error {
	if d.stored.Pending == nil || phase == state.Draining {
		d.stored.Pending = &state.Pending{Spec: d.wanted.Hash()}
	}
	d.stored.Pending.Phase, d.stored.Pending.Since = phase, now()
	return d.save(ctx)
}

func (d *Driver) beginStage(ctx context.Context) error {
	d.started = nil
	return d.enter(ctx, state.Staging)
}

func (d *Driver) startStage(ctx context.Context) error {
	d.Goal.Retry = false
	d.stage.Owner, d.stage.InUse = d.live, []*corev1.PodSpec{&d.live.Spec.Template.Spec}
	if trial := d.stored.Trial; trial != nil && trial.Fallback != 0 {
		history, err := state.ReadHistory(ctx, d.Cluster, d.live)
		if err != nil {
			return err
		}
		if fallback := history.Find(trial.Fallback); fallback != nil {
			d.stage.InUse = append(d.stage.InUse, &fallback.Content.Pod().Spec)
		}
	}
	result, err := d.stage.Start(ctx)
	if err == nil && result.Phase != stage.Running {
		d.started = &result
	}
	return err
}

// removeStage comes before every write that leaves Staging, so that no other phase has a pod.
func (d *Driver) removeStage(ctx context.Context) error {
	pending := d.stored.Pending
	if pending == nil || pending.Phase != state.Staging {
		return nil
	}
	err := stage.Remove(ctx, d.Cluster, d.key(), pending.Spec)
	if apierror.LacksAccess(err) {
		return nil // Then most likely none was made. If one was, it goes with the Deployment.
	}
	return err
}

func (d *Driver) endStage(ctx context.Context, result stage.Result) error {
	d.started = &result
	if err := d.removeStage(ctx); err != nil {
		return err
	}
	if err := d.enter(ctx, state.Draining); err != nil {
		return err
	}
	for _, news := range Tell(result) {
		d.Say(d.Mask(news))
	}
	return nil
}

// Tell says what a stage that has not failed has done, and what not.
func Tell(result stage.Result) []string {
	switch result.Phase {
	case stage.Skipped:
		return []string{"not staged: " + result.Message}
	case stage.Full:
		return append(result.Gaps, "staged, but for the weights: "+result.Message)
	}
	return append(result.Gaps, "staged")
}

func (d *Driver) refuse(ctx context.Context, result stage.Result) error {
	d.started, d.Goal.Retry = &result, false
	cause := d.masked(result.Refusal())
	if err := d.removeStage(ctx); err != nil {
		return err
	}
	pending := d.stored.Pending
	repeated := pending.Cause == cause
	pending.Cause = cause
	pending.Refusals++
	d.keepLog(result.Log)
	err := d.enter(ctx, state.Refused)
	if err == nil && !repeated {
		d.OnSetback(d.stored.Behind())
	}
	return err
}

func (d *Driver) abandon(ctx context.Context) error {
	if err := d.removeStage(ctx); err != nil {
		return err
	}
	d.stored.Pending, d.begun = nil, false
	return d.save(ctx)
}

// drain asks the old pods once.
func (d *Driver) drain(ctx context.Context) (waiting string, _ error) {
	wait := d.Cluster.IdleWait(d.live.Namespace, d.live.Name, d.Goal.Drain.Probe)
	wait.Since, wait.Limit = time.Now(), d.Goal.Drain.Limit
	pending := d.stored.Pending
	begun := pending != nil && pending.Phase == state.Draining
	if begun {
		wait.Since = pending.Since
	}
	busy, news := wait.Check(ctx)
	if d.idle = !busy; d.idle {
		if news != "" {
			d.Say(d.Mask(news))
		}
		return "", nil
	}
	if begun {
		return news, nil
	}
	if err := d.removeStage(ctx); err != nil {
		return "", err
	}
	return news, d.enter(ctx, state.Draining)
}

// swap stores all that a successor would need before it writes the change.
func (d *Driver) swap(ctx context.Context, view View) error {
	before := d.stored
	if err := d.removeStage(ctx); err != nil {
		return err
	}
	trial, err := d.nextTrial(ctx, view)
	if err != nil {
		return err
	}
	d.stored.Trial, d.stored.Pending = trial, nil
	if view.Restarts {
		d.stored.FailedWake, d.checkFailure = state.Cause{}, state.Cause{}
	}
	// Without a trial, what is stored may stay until the write is through: a successor finds it moot.
	storeFirst := trial != nil && !d.Goal.Fresh
	if storeFirst {
		if err := d.save(ctx); err != nil {
			return err
		}
	}
	if err := d.write(ctx, trial); err != nil {
		return err
	}
	// A gate that was shut before the write would make the old pods count as unavailable.
	gates := view.Restarts && d.checks() && !trial.Gated
	if !gates && (storeFirst || d.stored == before) {
		return nil
	}
	return update(ctx, d.Cluster, d.key(), func(s *state.State, _ *appsv1.Deployment) error {
		if !storeFirst {
			*s = state.State{Paused: s.Paused, Trial: trial}
		}
		if gates && s.Trial.OnTrial() {
			s.Trial.Gated = true
		}
		return nil
	})
}

func (d *Driver) checks() bool {
	proof := d.wanted.Serving.Proof
	return proof != nil && len(proof.Checks) > 0
}

// write sends the change as a trial needs it. That may be nil.
func (d *Driver) write(ctx context.Context, trial *state.Trial) error {
	body := d.Goal.Deployment
	if trial != nil && d.Goal.Fresh {
		body = body.DeepCopy()
		state.State{Trial: trial}.Seed(body)
	}
	if trial != nil && trial.Bridged {
		bridge := d.wanted
		bridge.Strategy = appsv1ac.DeploymentStrategy().WithType(appsv1.RollingUpdateDeploymentStrategyType).WithRollingUpdate(
			appsv1ac.RollingUpdateDeployment().WithMaxSurge(intstr.FromInt32(1)).WithMaxUnavailable(intstr.FromInt32(0)))
		body = body.DeepCopy()
		bridge.PutDeployment(body)
	}
	if err := d.Goal.Write(ctx, body, d.restored); err != nil {
		return err
	}
	d.Goal.Unwritten, d.Goal.Restarts, d.Goal.Fresh, d.Goal.Others, d.template = false, false, false, nil, ""
	return nil
}

func (d *Driver) unbridge(ctx context.Context) error {
	if err := d.write(ctx, nil); err != nil {
		return err
	}
	return update(ctx, d.Cluster, d.key(), func(s *state.State, _ *appsv1.Deployment) error {
		if s.Trial != nil {
			s.Trial.Bridged = false
		}
		return nil
	})
}

// nextTrial returns the trial that follows the write, or nil if nobody is to follow it.
func (d *Driver) nextTrial(ctx context.Context, view View) (*state.Trial, error) {
	last := d.stored.Trial
	if last.OnTrial() && last.Template == view.Template && !d.Goal.Fresh {
		// The same pods stay on trial. If the spec has changed, so may have their checks.
		trial := *last
		if last.Spec != view.Spec {
			trial.Reopen()
			trial.Spec, trial.Proven, trial.Bridged = view.Spec, nil, false
		}
		return &trial, nil
	}
	if !view.Restarts && d.Goal.Rechecks {
		return &state.Trial{Spec: view.Spec, Template: view.Template, Phase: state.Proving, Since: now(), Rechecks: true}, nil
	}
	if !view.Restarts && !d.Goal.Fresh {
		return last, nil
	}
	trial := &state.Trial{Spec: view.Spec, Template: view.Template, Phase: state.Proving, Since: now(), Bridged: d.Goal.Bridges}
	if !d.Goal.Fresh {
		if err := d.recordSwap(ctx, trial); err != nil {
			return nil, err
		}
	}
	proof := d.wanted.Serving.Proof
	trial.Gated = last != nil && last.Gated // The pods of that trial must not come to count as available.
	if d.checks() || trial.Bridged || trial.Fallback != 0 || proof != nil && proof.ReadyTimeoutSeconds > 0 {
		return trial, nil
	}
	return nil, nil
}
