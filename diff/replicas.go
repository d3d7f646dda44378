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
	switch suspended := v1alpha1.ServingOf(it.live.GetAnnotations()).Suspended; {
	case count == 0 && it.rendered && (suspended || ours && it.Action != Adopt):
		// An autoscaler never starts from 0.
		it.Steps.HandOver, it.Steps.Resume = new(p.minReplicas(it)), true
	case ours:
		it.Steps.HandOver = &count
		it.Notes = append(it.Notes, fmt.Sprintf("keeps its %d replicas, and leaves their number to others", count))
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
