package status

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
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
	var others appsv1.DeploymentList
	o.list(ctx, &others, client.InNamespace(deployment.Namespace), Sleepers)
	for _, other := range others.Items {
		sleep := v1alpha1.ServingOf(other.Annotations).Sleep
		if other.Name == deployment.Name || sleep == nil || *other.Spec.Replicas <= sleep.Floor || !o.holds(ctx, &other, LackedGPU(pods[i])) {
			continue
		}
		status.Phase = PhaseStopped
		status.Message = "it waits for the GPU of " + other.Name + ", which a watch frees once that is idle"
		return
	}
}

// holds reports whether a service has a pod that has got some device.
func (o *observation) holds(ctx context.Context, deployment *appsv1.Deployment, device corev1.ResourceName) bool {
	if _, asks := deployment.Spec.Template.Spec.Containers[0].Resources.Limits[device]; !asks {
		return false
	}
	var pods corev1.PodList
	o.list(ctx, &pods, client.InNamespace(deployment.Namespace), client.MatchingLabels{v1alpha1.LabelService: deployment.Name})
	return slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
		return podCondition(&pod, corev1.PodScheduled).Status == corev1.ConditionTrue && !HasEnded(&pod)
	})
}
