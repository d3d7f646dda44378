package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/clusters"
	"github.com/llmkube/llmkube/internal/pause"
	"github.com/llmkube/llmkube/internal/status"
)

// activity is what one replica has seen of a service. None of it is stored, so none of it can be lost
// or left behind: a new process simply starts the clock again.
type activity struct {
	// signs changes whenever the service does anything.
	signs string
	since time.Time
}

// reap scales idle services down. Every replica does so, leading or not, from what the Deployments say of themselves.
func (c *controller) reap(ctx context.Context) {
	seen := map[types.UID]*activity{}
	c.Metrics.LastReap.WithLabelValues(c.cluster).Add(0)
	for pause.For(ctx, c.Timing.Poll) {
		var deployments appsv1.DeploymentList
		err := c.view.List(ctx, &deployments, client.InNamespace(c.Namespace),
			client.MatchingLabels{v1alpha1.LabelManagedBy: v1alpha1.FieldManager, v1alpha1.LabelSleeps: "true"})
		var group errgroup.Group
		var failing sync.Once
		group.SetLimit(8)
		before := seen
		seen = map[types.UID]*activity{}
		for i := range deployments.Items {
			deployment := &deployments.Items[i]
			last := cmp.Or(before[deployment.UID], &activity{})
			seen[deployment.UID] = last
			group.Go(func() error {
				err := c.tendSleeper(ctx, deployment, last)
				if err != nil && ctx.Err() == nil {
					c.Metrics.Failures.WithLabelValues(c.cluster, "ReapFailed").Inc()
					failing.Do(func() { c.log.Warn("cannot judge or scale an idle service", "service", deployment.Name, "error", err) })
				}
				return err
			})
		}
		if _, unusable := c.recordOf(pruneKey); errors.Join(err, group.Wait(), unusable) == nil {
			c.Metrics.LastReap.WithLabelValues(c.cluster).SetToCurrentTime()
		}
	}
}

func (c *controller) tendSleeper(ctx context.Context, deployment *appsv1.Deployment, last *activity) error {
	serving, replicas := v1alpha1.ServingOf(deployment.Annotations), *deployment.Spec.Replicas
	if serving.Sleep == nil || serving.Idle == nil {
		return nil
	}
	if floor := serving.Sleep.Floor; replicas <= floor {
		if *last = (activity{}); replicas < floor && c.leading.Load() {
			return c.scale(ctx, deployment, floor, "Warmed", "it was below minWarm")
		}
		return nil
	}
	signs, busy, ready, err := c.trafficOf(ctx, deployment, serving)
	if err != nil {
		*last = activity{}
		return err
	}
	statuses, err := c.access.Observe(ctx, deployment.Namespace, deployment.Name)
	if err != nil || len(statuses) == 0 {
		return err
	}
	seen, limit, reason := statuses[0], serving.Sleep.TTL.Duration, "Idle"
	if seen.Phase == status.PhaseFailed && ready == 0 {
		return c.scale(ctx, deployment, serving.Sleep.Floor, "WakeFailed", seen.Reason)
	}
	if seen.Phase == status.PhaseProgressing {
		// A load shows no progress, but its startup probe ends one that hangs.
		signs, busy = fmt.Sprint(signs, seen.Reason, seen.Download), busy || seen.Reason == "Loading"
		limit, reason = max(limit, cmp.Or(c.Timing.Stuck, 30*time.Minute)), "WakeStuck"
	} else {
		var claim coordinationv1.Lease
		if err := c.view.direct.Get(ctx, client.ObjectKey{Namespace: deployment.Namespace, Name: v1alpha1.ClaimLeaseName(deployment.Name)}, &claim); client.IgnoreNotFound(err) != nil {
			return err
		}
		signs += claim.ResourceVersion // Its time is that of another machine's clock.
	}
	if signs = fmt.Sprint(deployment.Generation, signs); busy || signs != last.signs {
		*last = activity{signs, time.Now()}
	}
	if time.Since(last.since) < limit {
		return nil
	}
	return c.scale(ctx, deployment, serving.Sleep.Floor, reason, "nothing has happened for "+limit.String())
}

// trafficOf asks the servers themselves, so that requests count whichever way they came.
func (c *controller) trafficOf(ctx context.Context, deployment *appsv1.Deployment, serving v1alpha1.Serving) (signs string, busy bool, ready int, _ error) {
	var pods corev1.PodList
	if err := c.view.List(ctx, &pods, client.InNamespace(deployment.Namespace), client.MatchingLabels(v1alpha1.Selector(deployment.Name))); err != nil {
		return "", false, 0, err
	}
	var work float64
	for i := range pods.Items {
		pod := &pods.Items[i]
		if !status.IsReady(pod) {
			continue
		}
		requests, err := c.access.PodRequests(ctx, pod, *serving.Idle)
		var metrics string
		if err == nil && serving.Idle.Counters != nil {
			metrics, err = c.access.PodMetrics(ctx, pod, *serving.Idle)
		}
		if err != nil {
			return "", false, 0, err
		}
		done, _ := status.SumMetrics(metrics, serving.Idle.Counters)
		work, busy, ready = work+done, busy || requests > 0, ready+1
	}
	return fmt.Sprint(ready, work), busy, ready, nil
}

// scale writes only if the Deployment is still as it was judged.
func (c *controller) scale(ctx context.Context, deployment *appsv1.Deployment, replicas int32, reason, why string) error {
	scale := &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{Namespace: deployment.Namespace, Name: deployment.Name, ResourceVersion: deployment.ResourceVersion},
		Spec:       autoscalingv1.ScaleSpec{Replicas: replicas},
	}
	err := c.view.direct.SubResource("scale").Update(ctx, deployment, client.WithSubResourceBody(scale), client.FieldOwner("llmkube-reaper"))
	if apierrors.IsConflict(err) {
		return nil
	} else if err != nil {
		return client.IgnoreNotFound(err)
	}
	message := fmt.Sprintf("scaled to %d: %s", replicas, why)
	if c.log.Info(message, "service", deployment.Namespace+"/"+deployment.Name, "reason", reason); c.leading.Load() {
		deployment.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("Deployment"))
		_ = clusters.Announce(ctx, c.view, deployment, corev1.EventTypeNormal, reason, message) // The log has it.
	}
	return nil
}
