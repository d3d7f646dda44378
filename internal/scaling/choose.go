package scaling

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// idler is a service that could give up its GPUs.
type idler struct {
	deployment *appsv1.Deployment
	floor      int32
	since      time.Time
	pods       []corev1.Pod
}

// surroundings say where a pod can run.
type surroundings struct {
	// nodes lacks those that may not be read.
	nodes map[string]*corev1.Node
	// volumes holds where each of its own can be reached from.
	volumes []*corev1.NodeSelector
}

func requestsOf(pod *corev1.Pod) corev1.ResourceList {
	return resource.PodRequests(pod, resource.PodResourcesOptions{})
}

func priorityOf(pod *corev1.Pod) int32 { return ptr.Deref(pod.Spec.Priority, 0) }

// choose returns the fewest idlers whose end lets a pod be placed, the least important first, or nil.
func (s surroundings) choose(pod *corev1.Pod, idlers []idler) (best []idler) {
	idlers = slices.DeleteFunc(slices.Clone(idlers), func(idle idler) bool {
		return len(idle.pods) <= int(idle.floor) || priorityOf(&idle.pods[0]) > priorityOf(pod)
	})
	slices.SortFunc(idlers, func(a, b idler) int {
		return cmp.Or(cmp.Compare(priorityOf(&a.pods[0]), priorityOf(&b.pods[0])), a.since.Compare(b.since))
	})
	for i, first := range idlers {
		for j := range first.pods {
			if held := &first.pods[j]; s.admits(pod, held) {
				if enough := enoughOn(held.Spec.NodeName, pod, idlers[i:]); enough != nil && (best == nil || len(enough) < len(best)) {
					best = enough
				}
			}
		}
	}
	return best
}

// enoughOn returns as many idlers as it takes to free what a pod lacks on one node, or nil.
func enoughOn(node string, pod *corev1.Pod, idlers []idler) (chosen []idler) {
	lacking := lackOf(pod)
	for _, idle := range idlers {
		there := slices.DeleteFunc(slices.Clone(idle.pods), func(held corev1.Pod) bool { return held.Spec.NodeName != node })
		// Kubernetes picks the pods that stay, and they may be these.
		helps := false
		for _, held := range there[min(int(idle.floor), len(there)):] {
			for name, freed := range requestsOf(&held) {
				if needed, lacks := lacking[name]; lacks {
					needed.Sub(freed)
					if lacking[name], helps = needed, true; needed.Sign() <= 0 {
						delete(lacking, name)
					}
				}
			}
		}
		if helps {
			chosen = append(chosen, idle)
		}
		if len(lacking) == 0 {
			return chosen
		}
	}
	return nil
}

// lackOf returns those of a pod's requests that the scheduler has found too little of.
func lackOf(pod *corev1.Pod) corev1.ResourceList {
	lacking := corev1.ResourceList{}
	for _, condition := range pod.Status.Conditions {
		why, _, _ := strings.Cut(condition.Message, "preemption:")
		for name, amount := range requestsOf(pod) {
			// With several nodes, it is not said which lacks what. So only a lack that all share counts beside the GPU's.
			isDevice, everywhere := strings.Contains(string(name), "/"), strings.HasPrefix(why, "0/1 ")
			if strings.Contains(why, "Insufficient "+string(name)) && (isDevice || everywhere) {
				lacking[name] = amount
			}
		}
	}
	return lacking
}

// admits reports whether a pod could run on the node of another. Where that cannot be read, it must ask for no more than the other.
func (s surroundings) admits(pod, held *corev1.Pod) bool {
	node := s.nodes[held.Spec.NodeName]
	if node == nil {
		affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{}).NodeAffinity
		unmatched := func(theirs corev1.Toleration) bool {
			return !slices.ContainsFunc(pod.Spec.Tolerations, func(own corev1.Toleration) bool { return own.MatchToleration(&theirs) })
		}
		return labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(held.Spec.NodeSelector)) &&
			(affinity == nil || equality.Semantic.DeepEqual(affinity, ptr.Deref(held.Spec.Affinity, corev1.Affinity{}).NodeAffinity)) &&
			!slices.ContainsFunc(held.Spec.Tolerations, unmatched)
	}
	repels := func(taint corev1.Taint) bool {
		tolerates := func(own corev1.Toleration) bool { return own.ToleratesTaint(klog.Background(), &taint, false) }
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.ContainsFunc(pod.Spec.Tolerations, tolerates)
	}
	unreachable := func(from *corev1.NodeSelector) bool {
		reached, _ := nodeaffinity.NewLazyErrorNodeSelector(from).Match(node) // The API server has checked it.
		return !reached
	}
	selected, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node) // Likewise.
	return selected && !node.Spec.Unschedulable && !slices.ContainsFunc(node.Spec.Taints, repels) && !slices.ContainsFunc(s.volumes, unreachable)
}
