package scaling

import (
	"context"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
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
	isHungry := func(pod corev1.Pod) bool {
		return pod.Labels[v1alpha1.LabelService] == waker.Name && status.LackedGPU(&pod) != ""
	}
	if cached, err := r.Cluster.PodsOf(ctx, waker.Namespace, waker.Name); err != nil || !slices.ContainsFunc(cached, isHungry) {
		return err
	}
	// The cache keeps too little of a pod.
	var pods corev1.PodList
	if err := r.Direct.List(ctx, &pods, client.InNamespace(waker.Namespace), client.HasLabels{v1alpha1.LabelService}); err != nil {
		return err
	}
	i := slices.IndexFunc(pods.Items, isHungry)
	if i < 0 || r.isBeingServed(&pods.Items[i], pods.Items) {
		return nil
	}
	pod := &pods.Items[i]
	idlers, err := r.idlersBeside(ctx, waker, sleepers, pods.Items)
	if err != nil || idlers == nil || r.Cluster.NodeIsComing(ctx, pod) {
		return err
	}
	surroundings, err := r.surroundingsOf(ctx, pod, idlers)
	if err != nil {
		return err
	}
	for _, idle := range surroundings.choose(pod, idlers) {
		r.noteServed(pod)
		if err := r.scale(ctx, idle.deployment, idle.floor, "Yielded", "it is idle, and "+waker.Name+" needs its GPU"); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reaper) noteServed(pod *corev1.Pod) {
	if r.served == nil {
		r.served = map[types.UID]time.Time{}
	}
	r.served[pod.UID] = time.Now()
}

// isBeingServed reports whether a pod that holds the same kind of GPU is stopping, or has just gone.
func (r *Reaper) isBeingServed(pod *corev1.Pod, all []corev1.Pod) bool {
	stopping := slices.ContainsFunc(all, func(other corev1.Pod) bool {
		_, holds := requestsOf(&other)[status.LackedGPU(pod)]
		return holds && other.DeletionTimestamp != nil && other.Spec.NodeName != ""
	})
	if stopping {
		r.noteServed(pod)
	}
	_, served := r.served[pod.UID]
	return served
}

// idlersBeside returns the services of a namespace that are idle now, and have been for long enough.
func (r *Reaper) idlersBeside(ctx context.Context, waker *appsv1.Deployment, sleepers []appsv1.Deployment, pods []corev1.Pod) ([]idler, error) {
	var idlers []idler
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
			foreign := func(pod corev1.Pod) bool {
				return pod.Labels[v1alpha1.LabelService] != other.Name || !status.IsReady(&pod)
			}
			idlers = append(idlers, idler{other, sleep.Floor, last.since, slices.DeleteFunc(slices.Clone(pods), foreign)})
		}
	}
	return idlers, nil
}

// surroundingsOf reads as much as it may.
func (r *Reaper) surroundingsOf(ctx context.Context, pod *corev1.Pod, idlers []idler) (s surroundings, failure error) {
	read := func(key client.ObjectKey, object client.Object) bool {
		err := r.Direct.Get(ctx, key, object)
		if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
			failure = err
		}
		return err == nil
	}
	s.nodes = map[string]*corev1.Node{}
	for _, idle := range idlers {
		for _, held := range idle.pods {
			if node := (&corev1.Node{}); s.nodes[held.Spec.NodeName] == nil && read(client.ObjectKey{Name: held.Spec.NodeName}, node) {
				s.nodes[node.Name] = node
			}
		}
	}
	for _, volume := range pod.Spec.Volumes {
		var claim corev1.PersistentVolumeClaim
		var bound corev1.PersistentVolume
		source := volume.PersistentVolumeClaim
		if source != nil && read(client.ObjectKey{Namespace: pod.Namespace, Name: source.ClaimName}, &claim) && claim.Spec.VolumeName != "" &&
			read(client.ObjectKey{Name: claim.Spec.VolumeName}, &bound) && bound.Spec.NodeAffinity != nil {
			s.volumes = append(s.volumes, bound.Spec.NodeAffinity.Required)
		}
	}
	return s, failure
}
