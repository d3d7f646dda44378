package watch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/status"
)

// annotationStarting marks protection as llmkube's own, to be lifted when the pod is ready.
const annotationStarting = "inference.llmkube.dev/protected-startup"

// tendPods acts on a service's pods, never on its template, and returns when it next has to.
func (c *controller) tendPods(ctx context.Context, seen status.Status) (time.Duration, error) {
	if seen.Object.Kind != "Deployment" {
		return 0, nil
	}
	var deployment appsv1.Deployment
	var pods corev1.PodList
	if err := errors.Join(
		c.view.Get(ctx, client.ObjectKey{Namespace: seen.Object.Namespace, Name: seen.Object.Name}, &deployment),
		c.view.List(ctx, &pods, client.InNamespace(seen.Object.Namespace), client.MatchingLabels(v1alpha1.Selector(seen.Object.Name))),
	); err != nil {
		return 0, client.IgnoreNotFound(err)
	}
	serving := v1alpha1.ServingOf(deployment.Annotations)
	for i := range pods.Items {
		// A pod that cannot start must not pin its node for ever.
		if err := c.protect(ctx, &pods.Items[i], serving.ProtectStartup && seen.Phase != status.PhaseFailed); err != nil {
			return 0, err
		}
	}
	// One at a time: only while every replica is there and ready.
	settled := seen.Phase == status.PhaseReady && len(pods.Items) == int(seen.Desired) &&
		!slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return !status.IsReady(&pod) })
	if serving.MaxPodSeconds == 0 || !settled {
		return 0, nil
	}
	oldest := slices.MinFunc(pods.Items, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return c.retire(ctx, &oldest, serving)
}

func (c *controller) protect(ctx context.Context, pod *corev1.Pod, wanted bool) error {
	ours, protected := pod.Annotations[annotationStarting] != "", pod.Annotations[v1alpha1.AnnotationDoNotDisrupt] != ""
	wanted = wanted && !status.IsReady(pod)
	if pod.DeletionTimestamp != nil || wanted == ours || protected && !ours {
		return nil
	}
	value := map[bool]string{true: `"true"`, false: "null"}[wanted]
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s,%q:%s}}}`, annotationStarting, value, v1alpha1.AnnotationDoNotDisrupt, value)
	return client.IgnoreNotFound(c.view.Patch(ctx, pod.DeepCopy(), client.RawPatch(types.MergePatchType, patch), client.FieldOwner(v1alpha1.FieldManager)))
}

// retire evicts a pod that is over age, through the API that honours disruption budgets.
func (c *controller) retire(ctx context.Context, pod *corev1.Pod, serving v1alpha1.Serving) (time.Duration, error) {
	const century = 100 * 365 * 24 * 60 * 60
	overdue := time.Since(pod.CreationTimestamp.Time) - time.Duration(min(serving.MaxPodSeconds, century))*time.Second
	if overdue < 0 {
		return -overdue, nil
	}
	wait := status.IdleWait{
		Since: time.Now().Add(-overdue), Limit: time.Duration(min(serving.BusyPodSeconds, century)) * time.Second,
		Requests: func(ctx context.Context) (float64, error) { return c.access.PodRequests(ctx, pod, *serving.Idle) },
	}
	if serving.BusyPodSeconds != 0 {
		if waiting, _ := wait.Check(ctx); waiting {
			return holdPoll, nil
		}
	}
	err := c.view.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}}})
	if apierrors.IsTooManyRequests(err) {
		return c.Timing.Incomplete, nil // A disruption budget says not now.
	} else if err == nil {
		c.log.Info("evicted a pod that is over age", "pod", pod.Namespace+"/"+pod.Name)
	}
	return 0, client.IgnoreNotFound(err)
}
