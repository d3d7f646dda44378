package status

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

// StatusOf returns the status of the services and prefetches among some rendered
// objects, and of the passed-through ones that take time to become ready.
func (c Observer) StatusOf(ctx context.Context, objects []*unstructured.Unstructured) ([]Status, error) {
	statuses := map[v1alpha1.Ref]Status{}
	namespaces := map[string]bool{}
	for _, object := range objects {
		ref := v1alpha1.RefOf(object)
		rendered := v1alpha1.IsRendered(object.GetLabels())
		switch {
		case object.GetLabels()[v1alpha1.LabelRuntime] == v1alpha1.HeadroomRuntime: // Its pods are meant to give way.
		case rendered && (ref.Kind == "Deployment" || ref.Kind == "Job" || object.GetLabels()[v1alpha1.LabelMetal] != ""):
			statuses[ref] = Status{Object: ref, Service: object.GetLabels()[v1alpha1.LabelService], Phase: PhaseMissing, Message: "not applied"}
			namespaces[ref.Namespace] = true
		case !rendered && ref.Stage() == 3 && ref.Kind != "Service":
			status, err := c.statusOfOther(ctx, object)
			if err != nil {
				return nil, err
			}
			statuses[ref] = status
		}
	}
	for namespace := range namespaces {
		observed, err := c.Observe(ctx, namespace, "")
		if err != nil {
			return nil, err
		}
		for _, status := range observed {
			if _, wanted := statuses[status.Object]; wanted {
				statuses[status.Object] = status
			}
		}
	}
	return slices.SortedFunc(maps.Values(statuses), func(a, b Status) int { return a.Object.Compare(b.Object) }), nil
}

func (c Observer) statusOfOther(ctx context.Context, desired *unstructured.Unstructured) (Status, error) {
	status := Status{Object: v1alpha1.RefOf(desired), Phase: PhaseMissing, Message: "not applied", Desired: 1}
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(desired.GroupVersionKind())
	if err := c.Get(ctx, client.ObjectKeyFromObject(desired), live); err != nil {
		return status, client.IgnoreNotFound(err)
	}
	result, err := kstatus.Compute(live)
	if err != nil {
		return status, err
	}
	status.Phase, status.Message = PhaseProgressing, result.Message
	switch result.Status {
	case kstatus.CurrentStatus:
		status.Phase, status.Message, status.Ready = PhaseReady, "", 1
	case kstatus.FailedStatus:
		status.Phase = PhaseFailed
	}
	return status, nil
}
