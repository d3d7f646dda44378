package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/apierror"
	"github.com/llmkube/llmkube/internal/pause"
	"github.com/llmkube/llmkube/internal/rollout/prove"
	"github.com/llmkube/llmkube/internal/rollout/stage"
	"github.com/llmkube/llmkube/internal/rollout/state"
	"github.com/llmkube/llmkube/internal/status"
)

const (
	alonePoll = 500 * time.Millisecond
	// cleanUpLimit fits into the time that a command has after an interrupt.
	cleanUpLimit = 1500 * time.Millisecond
)

// StageAlone runs a stage to its end, for a change that another tool will apply. It leaves nothing but what it has cached.
func StageAlone(ctx context.Context, s *stage.Stage, onProgress func(stage.Result)) (result stage.Result, err error) {
	// Should this process be killed, a later stage of the service removes the pod.
	s.Expires = time.Now().Add(24 * time.Hour)
	if deadline, limited := ctx.Deadline(); limited {
		s.Expires = deadline
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpLimit)
		defer cancel()
		if left := stage.Remove(ctx, s.Cluster, s.Service, s.ID); result.Phase != stage.Skipped || !apierror.LacksAccess(left) {
			err = errors.Join(err, left)
		}
	}()
	for {
		if result, err = s.Observe(ctx); err == nil && result.Phase == stage.Due {
			result, err = s.Start(ctx)
		}
		if err != nil || result.Phase != stage.Running {
			return result, err
		}
		if onProgress(result); !pause.For(ctx, alonePoll) {
			return result, context.Cause(ctx)
		}
	}
}

// Verify waits for the pods of a service's newest template, and sends each its checks. It writes nothing.
// Without a proof it takes the one that the Deployment states. A failure is in the Progress, and no error.
func Verify(ctx context.Context, cluster status.Observer, service Service, proof *v1alpha1.Proof, say func(Progress)) (Progress, error) {
	proven := sets.New[types.UID]()
	for {
		live, err := service.Get(ctx)
		if err != nil {
			return Progress{}, err
		}
		p, err := verifyPods(ctx, cluster, live, proof, proven)
		if err != nil || p.Outcome != "" {
			return p, err
		}
		if say(p); !pause.For(ctx, alonePoll) {
			return p, context.Cause(ctx)
		}
	}
}

func verifyPods(
	ctx context.Context, cluster status.Observer, live *appsv1.Deployment, proof *v1alpha1.Proof, proven sets.Set[types.UID],
) (Progress, error) {
	proof = cmp.Or(proof, v1alpha1.ServingOf(live.Annotations).Proof, &v1alpha1.Proof{})
	seen, pods, err := cluster.OnTrial(ctx, live, time.Now(), time.Duration(proof.ReadyTimeoutSeconds)*time.Second)
	p := Progress{Phase: state.Proving, Cause: state.Cause{Reason: seen.Reason, Message: seen.Message}, Log: seen.Log, Download: seen.Download}
	switch {
	case err != nil:
		return p, fmt.Errorf("not proven, as its pods cannot be seen: %w", err)
	case seen.Phase == status.PhaseFailed:
		p.Outcome = Failed
		return p, nil
	case seen.Desired == 0, seen.Phase == status.PhaseStopped:
		p.Outcome, p.Message = Done, "not checked, as it has no pods"
		return p, nil
	}
	var ready int32
	for _, pod := range pods {
		if !status.IsReady(pod) {
			continue
		}
		if ready++; len(proof.Checks) > 0 && !proven.Has(pod.UID) {
			err := prove.Pod(ctx, cluster.Config, pod, *proof)
			if failure, failed := errors.AsType[prove.Failure](err); failed {
				p.Outcome, p.Cause = Failed, state.Cause{Reason: ReasonCheck, Message: string(failure)}
				return p, nil
			} else if err != nil {
				return p, fmt.Errorf("not proven, as the checks cannot be sent to %s: %w", pod.Name, err)
			}
			proven.Insert(pod.UID)
		}
	}
	if seen.Phase == status.PhaseReady && ready >= seen.Desired {
		p.Outcome, p.Message = Done, fmt.Sprintf("%d of %d pods are ready, and have passed %d checks", ready, seen.Desired, len(proof.Checks))
	}
	return p, nil
}
