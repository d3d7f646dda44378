package scaling

import (
	"context"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/room"
	"github.com/llmkube/llmkube/internal/status"
)

const (
	// yieldAfter is the idleness after which a service gives up its GPU to one that wakes.
	yieldAfter = 10 * time.Second
	// schedulingTime is how long a pod gets to take the room that was made, before more is.
	schedulingTime = 10 * time.Second
)

// MakeRoom puts idle services to sleep before their time, for those that have woken and find no GPU. Only the leader does.
func (r *Reaper) MakeRoom(ctx context.Context) {
	if !r.Leading() {
		return
	}
	maps.DeleteFunc(r.served, func(_ types.UID, at time.Time) bool { return time.Since(at) > schedulingTime })
	var sleepers appsv1.DeploymentList
	err := r.Cluster.List(ctx, &sleepers, client.InNamespace(r.Namespace), status.Sleepers)
	for i := range sleepers.Items {
		if waker := &sleepers.Items[i]; err == nil && waker.Status.ReadyReplicas == 0 && *waker.Spec.Replicas > 0 {
			err = r.makeRoomFor(ctx, waker, sleepers.Items)
		}
	}
	if err != nil && ctx.Err() == nil {
		r.OnFailure(err)
		r.Log.Warn("cannot make room for a service that wakes", "error", err)
	}
}

func (r *Reaper) makeRoomFor(ctx context.Context, waker *appsv1.Deployment, sleepers []appsv1.Deployment) error {
	pods, err := r.Cluster.PodsOf(ctx, waker.Namespace, waker.Name)
	i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return status.LackedGPU(&pod) != "" })
	if err != nil || i < 0 {
		return err
	}
	pod := &pods[i]
	search, err := room.For(ctx, r.Direct, pod)
	if search == nil {
		return err
	}
	if search.Leaving(status.LackedGPU(pod)) != "" {
		r.noteServed(pod)
	}
	if _, served := r.served[pod.UID]; served {
		return nil
	}
	idle, err := r.idleBeside(ctx, waker, sleepers)
	if idle == nil || r.Cluster.NodeIsComing(ctx, pod) {
		return err
	}
	chosen, err := search.Choose(ctx, idle)
	for _, holder := range chosen {
		r.noteServed(pod)
		if err := r.scale(ctx, holder.Deployment, holder.Floor, "Yielded", "it is idle, and "+waker.Name+" needs its GPU"); err != nil {
			return err
		}
	}
	return err
}

func (r *Reaper) noteServed(pod *corev1.Pod) {
	if r.served == nil {
		r.served = map[types.UID]time.Time{}
	}
	r.served[pod.UID] = time.Now()
}

// idleBeside returns the services of a namespace that are idle now, and have been for long enough.
func (r *Reaper) idleBeside(ctx context.Context, waker *appsv1.Deployment, sleepers []appsv1.Deployment) (idle []room.Holder, _ error) {
	for i := range sleepers {
		other := &sleepers[i]
		last := r.seen[other.UID]
		isIdle := func() bool { return last != nil && last.ready && time.Since(last.since) >= yieldAfter }
		if other.Namespace != waker.Namespace || !isIdle() {
			continue
		}
		if err := r.judge(ctx, other, last); err != nil {
			return nil, err
		}
		if sleep := v1alpha1.ServingOf(other.Annotations).Sleep; isIdle() && sleep != nil {
			idle = append(idle, room.Holder{Deployment: other, Floor: sleep.Floor, IdleSince: last.since})
		}
	}
	return idle, nil
}
