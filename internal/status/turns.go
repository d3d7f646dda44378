package status

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/room"
)

// Sleepers selects the Deployments that scale down when idle.
var Sleepers = client.MatchingLabels{v1alpha1.LabelManagedBy: v1alpha1.FieldManager, v1alpha1.LabelSleeps: "true"}

// LackedGPU names the device for want of which the scheduler has turned a pod down, or is "".
func LackedGPU(pod *corev1.Pod) corev1.ResourceName {
	scheduled := podCondition(pod, corev1.PodScheduled)
	match := insufficientGPU.FindStringSubmatch(scheduled.Message)
	if match == nil || scheduled.Status != corev1.ConditionFalse || pod.DeletionTimestamp != nil {
		return ""
	}
	return corev1.ResourceName(match[1])
}

// NodeIsComing reports whether an autoscaler or the scheduler is making room for a pod.
func (c Observer) NodeIsComing(ctx context.Context, pod *corev1.Pod) bool {
	return (&observation{cluster: c, namespace: pod.Namespace, service: pod.Name}).nodeIsComing(ctx, pod)
}

// explainTurn takes it for no failure if one service that may sleep waits for the GPU of another.
func (o *observation) explainTurn(ctx context.Context, deployment *appsv1.Deployment, pods []*corev1.Pod, status *Status) {
	i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return LackedGPU(pod) != "" })
	if i < 0 || deployment.Labels[v1alpha1.LabelSleeps] == "" || o.nodeIsComing(ctx, pods[i]) {
		return
	}
	holder, err := o.holderOf(ctx, deployment, pods[i])
	if !apierrors.IsForbidden(err) {
		o.err = cmp.Or(o.err, err)
	}
	if holder != "" {
		status.Phase = PhaseStopped
		status.Message = "it waits for the GPU of " + holder + ", which a watch frees once that is idle"
	}
}

// holderOf names a service that is giving up its GPU for a pod, or would once idle, or is "".
func (o *observation) holderOf(ctx context.Context, waker *appsv1.Deployment, pod *corev1.Pod) (string, error) {
	search, err := room.For(ctx, o.cluster, pod)
	if search == nil {
		return "", err
	}
	var others appsv1.DeploymentList
	o.list(ctx, &others, client.InNamespace(waker.Namespace), Sleepers)
	leaving := search.Leaving(LackedGPU(pod))
	var holders []room.Holder
	for i, other := range others.Items {
		if sleep := v1alpha1.ServingOf(other.Annotations).Sleep; sleep != nil && other.Name == leaving {
			return leaving, nil
		} else if sleep != nil && other.Name != waker.Name {
			holders = append(holders, room.Holder{Deployment: &others.Items[i], Floor: sleep.Floor})
		}
	}
	chosen, err := search.Choose(ctx, holders)
	if chosen == nil {
		return "", err
	}
	return chosen[0].Deployment.Name, nil
}
