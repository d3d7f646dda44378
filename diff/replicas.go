package diff

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

// HandOverManager holds a replica count that llmkube has stopped stating, until someone scales.
const HandOverManager = "llmkube-handover"

// planHandOver keeps a Deployment's count from falling back to 1 when llmkube stops stating it.
func (p *planner) planHandOver(it *item) {
	_, stated, _ := unstructured.NestedFieldNoCopy(it.Steps.Desired.Object, "spec", "replicas")
	if stated || !it.is("Deployment") {
		return
	}
	count, _, _ := unstructured.NestedInt64(it.before.Object, "spec", "replicas")
	ours := it.owns("spec", "replicas")
	before, after := v1alpha1.ServingOf(it.live.GetAnnotations()), v1alpha1.ServingOf(it.Steps.Desired.GetAnnotations())
	neverWoken := isWoken(before) && !isWoken(after)
	switch {
	case count == 0 && it.rendered && after.Pool == nil && (before.Suspended || neverWoken || ours && it.Action != Adopt):
		// An autoscaler never starts from 0.
		it.Steps.HandOver, it.Steps.Resume = new(p.minReplicas(it)), true
	case count == 1 && it.rendered && neverWoken && p.desired[autoscalerOf(it.Object)] == nil:
		// Until the write, a router or the reaper may still stop it, and nothing would start it again.
		it.Steps.HandOver, it.Steps.Resume = &count, true
	case ours:
		it.Steps.HandOver = &count
		it.Notes = append(it.Notes, fmt.Sprintf("keeps its %d replicas, and leaves their number to others", count))
	}
}

// isWoken reports whether a router starts a service that has no pods.
func isWoken(serving v1alpha1.Serving) bool { return serving.Sleep != nil || serving.Pool != nil }

// planParked creates a member of a pool with no pod, unless it is the default. The count is then the routers'.
func planParked(it *item) {
	if seat := v1alpha1.ServingOf(it.Steps.Desired.GetAnnotations()).Pool; it.servesModel() && seat != nil && !seat.Default {
		it.Steps.HandOver, it.Steps.Resume = new(int64(0)), true
		it.after = it.after.DeepCopy()
		_ = unstructured.SetNestedField(it.after.Object, int64(0), "spec", "replicas") // A Deployment's spec is a mapping.
	}
}

func (p *planner) minReplicas(deployment *item) int64 {
	if it := p.desired[autoscalerOf(deployment.Object)]; it != nil {
		return max(it.minReplicas, 1)
	}
	return 1
}

func (p *planner) maxReplicas(deployment *item) int64 {
	var most int64
	if autoscaler := p.desired[autoscalerOf(deployment.Object)]; autoscaler != nil {
		most, _ = nested(autoscaler.Steps.Desired, "spec", "maxReplicas").(int64)
	}
	return most
}

func autoscalerOf(deployment v1alpha1.Ref) v1alpha1.Ref {
	deployment.Group, deployment.Kind = "autoscaling", "HorizontalPodAutoscaler"
	return deployment
}

func replicasOf(workload *unstructured.Unstructured) int64 {
	if workload == nil {
		return 0
	}
	if count, stated := nested(workload, "spec", "replicas").(int64); stated {
		return count
	}
	return 1
}
