// Package scaling acts on what only time changes: it scales idle services down, and tends pods by their age.
package scaling

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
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
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/clusters"
	"github.com/llmkube/llmkube/internal/panics"
	"github.com/llmkube/llmkube/internal/rollout"
	"github.com/llmkube/llmkube/internal/rollout/state"
	"github.com/llmkube/llmkube/internal/status"
)

const (
	defaultStuck   = 30 * time.Minute
	servicesAtOnce = 8
)

// Reaper scales idle services down, from what their Deployments say of themselves. It needs no specs and no leader.
type Reaper struct {
	// Cluster may read from a cache, and Direct must not.
	Cluster status.Observer
	Direct  client.Client
	// Namespace, if set, is the only one looked at.
	Namespace string
	// Stuck is how long a wake may show no progress, if not half an hour.
	Stuck time.Duration
	// Leading tells the one replica that also scales up to minWarm, and records Events.
	Leading func() bool
	// OnFailure hears of each service that could not be judged or scaled.
	OnFailure func(err error)
	Log       *slog.Logger

	seen map[types.UID]*activity
	// served holds when room was last seen being made for each pod that waits for a GPU.
	served map[types.UID]time.Time
}

// activity is what one replica has seen of a service. None of it is stored, so none of it can be lost
// or left behind: a new process simply starts the clock again.
type activity struct {
	// signs changes whenever the service does anything.
	signs string
	since time.Time
	// ready is set if all its pods were.
	ready bool
	// queued is when it last waited for the GPU of another.
	queued time.Time
}

// Reap judges every service that may sleep, once. It returns the first failure.
func (r *Reaper) Reap(ctx context.Context) error {
	var deployments appsv1.DeploymentList
	err := r.Cluster.List(ctx, &deployments, client.InNamespace(r.Namespace), status.Sleepers)

	var group errgroup.Group
	var logging sync.Once
	group.SetLimit(servicesAtOnce)
	before := r.seen
	r.seen = map[types.UID]*activity{}
	for i := range deployments.Items {
		deployment := &deployments.Items[i]
		last := cmp.Or(before[deployment.UID], &activity{})
		r.seen[deployment.UID] = last
		group.Go(func() error {
			err := panics.Guard(func() error { return r.judge(ctx, deployment, last) })()
			if err != nil && ctx.Err() == nil {
				r.OnFailure(err)
				logging.Do(func() { r.Log.Warn("cannot judge or scale an idle service", "service", deployment.Name, "error", err) })
			}
			return err
		})
	}
	return cmp.Or(err, group.Wait())
}

func (r *Reaper) judge(ctx context.Context, deployment *appsv1.Deployment, last *activity) error {
	serving := v1alpha1.ServingOf(deployment.Annotations)
	stored, _ := state.Of(deployment) // The pass says if it cannot be read.
	if serving.Sleep == nil || serving.Idle == nil || stored.Paused {
		return nil
	}
	replicas, floor := *deployment.Spec.Replicas, serving.Sleep.Floor
	if replicas <= floor {
		*last = activity{}
		if replicas < floor && r.Leading() {
			return r.scale(ctx, deployment, floor, "Warmed", "it was below minWarm")
		}
		return nil
	}
	traffic, ready, err := r.trafficOf(ctx, deployment, *serving.Idle)
	if err != nil {
		*last = activity{}
		return err
	}
	statuses, err := r.Cluster.Observe(ctx, deployment.Namespace, deployment.Name)
	if err != nil || len(statuses) == 0 {
		return err
	}
	seen := statuses[0]
	// For a moment after a GPU has come free, a pod still looks as if it could get none.
	if seen.Phase == status.PhaseStopped {
		last.queued = time.Now()
	}
	if seen.Phase == status.PhaseFailed && ready == 0 && time.Since(last.queued) > 2*schedulingTime {
		return r.giveUp(ctx, deployment, floor, seen)
	}
	if ready > 0 && stored.FailedWake.Reason != "" {
		return rollout.NoteWake(ctx, r.Direct, client.ObjectKeyFromObject(deployment), state.Cause{})
	}

	signs := fmt.Sprintln(replicas, ready, traffic.Done)
	// Each retry of a refused change is a new generation.
	if stored.Pending == nil || stored.Pending.Refusals == 0 {
		signs += fmt.Sprintln(deployment.Generation)
	}
	busy := traffic.Requests > 0
	limit, reason := serving.Sleep.TTL.Duration, "Idle"
	if seen.Phase == status.PhaseProgressing {
		signs += fmt.Sprintln(seen.Reason, seen.Download)
		// A load shows no progress, but its startup probe ends one that hangs.
		busy = busy || seen.Reason == "Loading"
		limit, reason = max(limit, cmp.Or(r.Stuck, defaultStuck)), "WakeStuck"
	} else {
		var lease coordinationv1.Lease
		key := client.ObjectKey{Namespace: deployment.Namespace, Name: v1alpha1.ClaimLeaseName(deployment.Name)}
		if err := r.Direct.Get(ctx, key, &lease); client.IgnoreNotFound(err) != nil {
			return err
		}
		signs += lease.ResourceVersion // Its time is that of another machine's clock.
	}
	if busy || signs != last.signs {
		*last = activity{signs: signs, since: time.Now(), queued: last.queued}
	}
	last.ready = seen.Phase == status.PhaseReady
	if time.Since(last.since) < limit {
		return nil
	}
	return r.scale(ctx, deployment, floor, reason, "nothing has happened for "+limit.String())
}

// giveUp ends a wake that has failed. Its pods go, so the cause is kept on the Deployment.
func (r *Reaper) giveUp(ctx context.Context, deployment *appsv1.Deployment, floor int32, seen status.Status) error {
	cause := state.Cause{Reason: seen.Reason, Message: diff.NewMask(nil)(seen.Message)}
	if err := r.scale(ctx, deployment, floor, "WakeFailed", seen.Reason); err != nil {
		return err
	}
	return rollout.NoteWake(ctx, r.Direct, client.ObjectKeyFromObject(deployment), cause)
}

// trafficOf asks the servers themselves, so that requests count whichever way they came.
func (r *Reaper) trafficOf(
	ctx context.Context, deployment *appsv1.Deployment, probe v1alpha1.IdleProbe,
) (total status.Traffic, ready int, _ error) {
	pods, err := r.Cluster.PodsOf(ctx, deployment.Namespace, deployment.Name)
	if err != nil {
		return total, 0, err
	}
	for i := range pods {
		if !status.IsReady(&pods[i]) {
			continue
		}
		traffic, err := r.Cluster.PodTraffic(ctx, &pods[i], probe)
		if err != nil {
			return total, 0, err
		}
		total.Requests += traffic.Requests
		total.Done += traffic.Done
		ready++
	}
	return total, ready, nil
}

// scale writes only if the Deployment is still as it was judged.
func (r *Reaper) scale(ctx context.Context, deployment *appsv1.Deployment, replicas int32, reason, why string) error {
	scale := &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: deployment.Namespace, Name: deployment.Name, ResourceVersion: deployment.ResourceVersion,
		},
		Spec: autoscalingv1.ScaleSpec{Replicas: replicas},
	}
	owner := client.FieldOwner("llmkube-reaper")
	err := r.Direct.SubResource("scale").Update(ctx, deployment, client.WithSubResourceBody(scale), owner)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	message := fmt.Sprintf("scaled to %d: %s", replicas, why)
	r.Log.Info(message, "service", deployment.Namespace+"/"+deployment.Name, "reason", reason)
	if r.Leading() {
		deployment.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("Deployment"))
		_ = clusters.Announce(ctx, r.Direct, deployment, corev1.EventTypeNormal, reason, message) // The log has it.
	}
	return nil
}
