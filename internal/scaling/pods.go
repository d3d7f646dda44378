package scaling

import (
	"context"
	"fmt"
	"log/slog"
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

const (
	// annotationStarting marks protection as llmkube's own, to be lifted when the pod is ready.
	annotationStarting = "inference.llmkube.dev/protected-startup"
	busyRetry          = 2 * time.Second
	// century bounds a count of seconds to what a Duration holds.
	century = 100 * 365 * 24 * 60 * 60
)

// Pods protects pods while they start, and evicts those that are over age. It never touches a template.
type Pods struct {
	Cluster status.Observer
	// BudgetRetry is the wait after a disruption budget has refused an eviction.
	BudgetRetry time.Duration
	Log         *slog.Logger
}

// Tend acts on the pods of a service in some state, and returns when it next has to.
func (p Pods) Tend(ctx context.Context, state status.Status) (time.Duration, error) {
	if state.Object.Kind != "Deployment" {
		return 0, nil
	}
	var deployment appsv1.Deployment
	key := client.ObjectKey{Namespace: state.Object.Namespace, Name: state.Object.Name}
	if err := p.Cluster.Get(ctx, key, &deployment); err != nil {
		return 0, client.IgnoreNotFound(err)
	}
	pods, err := p.Cluster.PodsOf(ctx, key.Namespace, key.Name)
	if err != nil {
		return 0, err
	}
	serving := v1alpha1.ServingOf(deployment.Annotations)
	allReady := state.Phase == status.PhaseReady && len(pods) == int(state.Desired)
	for i := range pods {
		ready := status.IsReady(&pods[i])
		allReady = allReady && ready
		// A pod that cannot start must not pin its node for ever.
		starting := !ready && state.Phase != status.PhaseFailed
		if err := p.protect(ctx, &pods[i], serving.ProtectStartup && starting); err != nil {
			return 0, err
		}
	}
	// One at a time: only while every replica is there and ready.
	if serving.MaxPodSeconds == 0 || !allReady || deployment.Spec.Paused {
		return 0, nil
	}
	oldest := slices.MinFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return p.retire(ctx, &oldest, serving)
}

func (p Pods) protect(ctx context.Context, pod *corev1.Pod, wanted bool) error {
	byUs := pod.Annotations[annotationStarting] != ""
	byOthers := !byUs && pod.Annotations[v1alpha1.AnnotationDoNotDisrupt] != ""
	if pod.DeletionTimestamp != nil || wanted == byUs || byOthers {
		return nil
	}
	value := "null"
	if wanted {
		value = `"true"`
	}
	const format = `{"metadata":{"annotations":{%q:%[3]s,%[2]q:%[3]s}}}`
	patch := fmt.Appendf(nil, format, annotationStarting, v1alpha1.AnnotationDoNotDisrupt, value)
	owner := client.FieldOwner(v1alpha1.FieldManager)
	return client.IgnoreNotFound(p.Cluster.Patch(ctx, pod.DeepCopy(), client.RawPatch(types.MergePatchType, patch), owner))
}

// retire evicts a pod that is over age, through the API that honours disruption budgets.
func (p Pods) retire(ctx context.Context, pod *corev1.Pod, serving v1alpha1.Serving) (time.Duration, error) {
	due := pod.CreationTimestamp.Add(seconds(serving.MaxPodSeconds))
	if left := time.Until(due); left > 0 {
		return left, nil
	}
	if serving.BusyPodSeconds != 0 && serving.Idle != nil {
		wait := status.IdleWait{
			Since:    due,
			Limit:    seconds(serving.BusyPodSeconds),
			Requests: func(ctx context.Context) (float64, error) { return p.Cluster.PodRequests(ctx, pod, *serving.Idle) },
		}
		if waiting, _ := wait.Check(ctx); waiting {
			return busyRetry, nil
		}
	}
	sameUID := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}}
	err := p.Cluster.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{DeleteOptions: sameUID})
	if apierrors.IsTooManyRequests(err) {
		return p.BudgetRetry, nil
	}
	if err == nil {
		p.Log.Info("evicted a pod that is over age", "pod", pod.Namespace+"/"+pod.Name)
	}
	return 0, client.IgnoreNotFound(err)
}

func seconds(count int64) time.Duration { return time.Duration(min(count, century)) * time.Second }
