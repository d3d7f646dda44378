package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/apierror"
	"github.com/llmkube/llmkube/internal/rollout/prove"
	"github.com/llmkube/llmkube/internal/rollout/state"
	"github.com/llmkube/llmkube/internal/status"
)

// maxUnsent is how often a check is tried before the rollout ends as not proven.
const maxUnsent = 5

func (d *Driver) check(ctx context.Context, uid types.UID) (waiting string, _ error) {
	pod := d.pods[slices.IndexFunc(d.pods, func(pod *corev1.Pod) bool { return pod.UID == uid })]
	err := prove.Pod(ctx, d.Cluster.Config, pod, d.proof())
	if failure, failed := errors.AsType[prove.Failure](err); failed {
		d.checkFailure = state.Cause{Reason: ReasonCheck, Message: string(failure)}
		return "", nil
	}
	news := pod.Name + " has passed its checks"
	if err != nil && d.stored.Trial.Phase == state.Recovering && ctx.Err() == nil {
		// It has been proven before, and there is nothing else to go back to.
		news, err = pod.Name+" is ready, but its checks cannot be sent: "+d.Mask(err.Error()), nil
	}
	if err != nil {
		// The next look tells whether the check has crashed the server.
		err = d.hidePods(fmt.Errorf("not proven, as the checks cannot be sent to %s: %w", pod.Name, err))
		if err == nil {
			return "", nil
		}
		if d.unsent++; d.unsent < maxUnsent && !d.Goal.Queued && ctx.Err() == nil {
			return err.Error(), nil
		}
		return "", err
	}
	d.unsent = 0
	d.Say(news)
	spec := d.stored.Trial.Spec
	return "", update(ctx, d.Cluster, d.key(), func(s *state.State, _ *appsv1.Deployment) error {
		if s.Trial != nil && s.Trial.Spec == spec {
			s.Trial.Proven = append(s.Trial.Proven, uid)
		}
		return nil
	})
}

// judgeRevision notes in the history what has become of the version that runs.
func (d *Driver) judgeRevision(ctx context.Context, failure state.Cause) error {
	err := d.editHistory(ctx, func(history *state.History, running state.Version) {
		revision := history.Add(running, time.Now())
		revision.Good, revision.Cause = failure.Reason == "", failure
	})
	if apierror.IsRefusal(err) {
		return nil // The swap has said so.
	}
	return err
}

func (d *Driver) accept(ctx context.Context) error {
	if err := d.judgeRevision(ctx, state.Cause{}); err != nil {
		return err
	}
	d.stored.Trial, d.stored.FailedWake = nil, state.Cause{}
	return d.save(ctx)
}

func (d *Driver) fail(ctx context.Context, action Action, view View) error {
	trial := d.stored.Trial
	// The gate stays shut, or the bad pod would count as available and cost an old one.
	trial.Cause, trial.Phase = d.masked(view.Pods.Failure), state.RollingBack
	if action == Halt {
		oldPodsRemain := d.live.Status.Replicas > d.live.Status.UpdatedReplicas
		trial.Phase, trial.Halted = state.Failed, oldPodsRemain
	}
	if !trial.Rechecks {
		if err := d.judgeRevision(ctx, trial.Cause); err != nil {
			return err
		}
	}
	if err := d.save(ctx); err != nil {
		return err
	}
	d.checkFailure = state.Cause{}
	d.OnSetback(state.State{Trial: trial}.Behind())
	return nil
}

func (d *Driver) reprove(ctx context.Context) error {
	d.stored.Trial.Reopen()
	return d.save(ctx)
}

func (d *Driver) restore(ctx context.Context) error {
	trial := d.stored.Trial
	if err := restore(ctx, d.Cluster, d.live, trial.Fallback); err != nil {
		return fmt.Errorf("rolling back: %w", err)
	}
	d.Goal.Unwritten, d.Goal.Restarts, d.Goal.Others, d.template = true, true, nil, ""
	d.restored = true
	return update(ctx, d.Cluster, d.key(), restored)
}

// restored ends the phase RollingBack. Whoever undoes a change by hand watches it too.
func restored(s *state.State, _ *appsv1.Deployment) error {
	trial := s.Trial
	if trial == nil || trial.Phase != state.RollingBack {
		return nil
	}
	s.Trial = &state.Trial{
		Spec: trial.Spec, Phase: state.Recovering, Since: now(), Fallback: trial.Fallback, Uses: trial.Uses, Cause: trial.Cause,
	}
	if trial.Reason == state.ReasonUndone {
		s.Trial.Phase = state.RolledBack
	}
	return nil
}

func (d *Driver) settle(ctx context.Context, failure state.Cause) error {
	trial := d.stored.Trial
	if d.status.Ready > 0 && status.LacksRoom(failure.Reason, failure.Message) {
		const short = "the old version has %d of %d pods, as a rollback leaves the count: %s"
		d.Say(fmt.Sprintf(short, d.status.Ready, d.status.Desired, failure.Message))
		failure = state.Cause{}
	}
	trial.Phase, trial.Proven, trial.Relapse = state.RolledBack, nil, d.masked(failure).Message
	err := d.save(ctx)
	if err == nil {
		d.checkFailure = state.Cause{}
	}
	return err
}

// restore writes a revision over the fields that llmkube owns, and so leaves all others, the replica count among them.
func restore(ctx context.Context, c client.Client, live *appsv1.Deployment, number int) error {
	history, err := state.ReadHistory(ctx, c, live)
	if err != nil {
		return err
	}
	revision := history.Find(number)
	if revision == nil {
		return fmt.Errorf("revision %d is no longer in the history; remove the annotation %s, and apply a good spec", number, state.Annotation)
	}
	version := revision.Content
	workload, err := appsv1ac.ExtractDeployment(live, v1alpha1.FieldManager)
	if err != nil {
		return err
	}
	if err := applyWith(ctx, c, workload, version.PutDeployment); err != nil {
		return err
	}
	service, err := serviceOf(ctx, c, live)
	if err != nil {
		return err
	}
	if service != nil {
		endpoint, err := corev1ac.ExtractService(service, v1alpha1.FieldManager)
		if err != nil {
			return err
		}
		if err := applyWith(ctx, c, endpoint, version.PutService); err != nil {
			return err
		}
	}
	history.Add(version, time.Now())
	return history.Write(ctx, c, live)
}

func applyWith(ctx context.Context, c client.Client, owned runtime.ApplyConfiguration, edit func(*unstructured.Unstructured)) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(owned)
	if err != nil {
		return err
	}
	body := &unstructured.Unstructured{Object: content}
	edit(body)
	return c.Apply(ctx, client.ApplyConfigurationFromUnstructured(body), client.FieldOwner(v1alpha1.FieldManager), client.ForceOwnership)
}

// update reads, changes and writes a State, until the Deployment's controller has not written in between.
func update(ctx context.Context, c client.Client, key client.ObjectKey, change func(*state.State, *appsv1.Deployment) error) error {
	backoff := retry.DefaultRetry
	backoff.Steps = 20
	return retry.RetryOnConflict(backoff, func() error {
		var live appsv1.Deployment
		if err := c.Get(ctx, key, &live); err != nil {
			return err
		}
		stored, err := state.Of(&live)
		if err != nil {
			return err
		}
		if err := change(&stored, &live); err != nil {
			return err
		}
		return stored.Write(ctx, c, &live)
	})
}
