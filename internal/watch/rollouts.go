package watch

import (
	"context"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/apply"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/clusters"
	"github.com/llmkube/llmkube/internal/rollout/state"
	"github.com/llmkube/llmkube/internal/specs"
	"github.com/llmkube/llmkube/internal/status"
	"github.com/llmkube/llmkube/reconcile"
)

// followRollouts announces the setbacks of a pass, and returns what the spec is waiting for.
func (c *controller) followRollouts(ctx context.Context, key v1alpha1.Ref, rollouts []apply.Rollout) (w waiting) {
	for _, rollout := range rollouts {
		if rollout.Setback != (status.Behind{}) {
			c.announceSetback(ctx, key, rollout)
		}
		w = waiting{again: rollout.Again}
		switch phase := state.Phase(rollout.Phase); {
		case rollout.Outcome == apply.OutcomeSuperseded:
			w.again = c.Timing.Poll
		case rollout.Outcome != "": // The service's status says why.
		case phase == state.Draining:
			w.reason, w.message = reasonIdle, "the restart waits for requests in flight to finish"
		case phase == state.Staging:
			w.reason, w.message = string(phase), "the change is being staged"
		default:
			w.reason, w.message = string(phase), "the rollout is "+strings.ToLower(string(phase))
		}
	}
	return w
}

// isBehind reports whether a pass has left a change unmade, and not because it is under way.
func isBehind(outcome reconcile.Outcome) bool {
	held := func(change diff.Change) bool { return change.Steps.Held }
	unmade := func(rollout apply.Rollout) bool { return rollout.Outcome != "" && rollout.Outcome != apply.OutcomeDone }
	return slices.ContainsFunc(outcome.Plan.Changes, held) || slices.ContainsFunc(outcome.Result.Rollouts, unmade)
}

func (c *controller) announceSetback(ctx context.Context, key v1alpha1.Ref, rollout apply.Rollout) {
	setback := rollout.Setback
	c.log.Error("the change is held back", "spec", key.String(), "reason", setback.Reason, "detail", setback.Message, "log", rollout.Log)
	c.countFailure(setback.Reason)
	var deployment appsv1.Deployment
	err := c.cache.Get(ctx, client.ObjectKey{Namespace: rollout.Object.Namespace, Name: rollout.Object.Name}, &deployment)
	if err == nil {
		deployment.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("Deployment"))
		err = clusters.Announce(ctx, c.cache, &deployment, corev1.EventTypeWarning, setback.Reason, setback.Message)
	}
	if err != nil {
		c.log.Warn("cannot record an Event", "error", err)
	}
}

// showBehind keeps one series for a service while it is behind its spec.
func (c *controller) showBehind(key v1alpha1.Ref, behind status.Behind) {
	before, was := c.behind.Load(key)
	if was && before != behind.Reason {
		c.Metrics.Behind.DeleteLabelValues(c.cluster, key.Namespace, specs.ServiceOf(key), before.(string))
		c.behind.Delete(key)
	}
	if behind.Reason != "" {
		c.Metrics.Behind.WithLabelValues(c.cluster, key.Namespace, specs.ServiceOf(key), behind.Reason).Set(1)
		c.behind.Store(key, behind.Reason)
	}
}

// forgetBehind leaves those series to the next leader.
func (c *controller) forgetBehind() {
	c.behind.Clear()
	c.Metrics.Behind.DeletePartialMatch(prometheus.Labels{"cluster": c.cluster})
}
