package status

import (
	"context"
	"fmt"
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
		status, awaited := missing(object)
		if !awaited {
			continue
		}
		var err error
		if v1alpha1.IsRendered(object.GetLabels()) {
			namespaces[object.GetNamespace()] = true
		} else if status, err = c.statusOfOther(ctx, object, status); err != nil {
			return nil, fmt.Errorf("%s: %w", status.Object, err)
		}
		statuses[status.Object] = status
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

// missing returns the status of an object that does not exist, and false for one that nobody waits for.
func missing(object *unstructured.Unstructured) (_ Status, awaited bool) {
	ref, labels := v1alpha1.RefOf(object), object.GetLabels()
	status := Status{Object: ref, Phase: PhaseMissing, Message: "not applied"}
	switch {
	case labels[v1alpha1.LabelRuntime] == v1alpha1.HeadroomRuntime:
		return status, false // Its pods are meant to give way.
	case v1alpha1.IsRendered(labels):
		status.Service = labels[v1alpha1.LabelService]
		return status, ref.Kind == "Deployment" || ref.Kind == "Job" || labels[v1alpha1.LabelMetal] != ""
	}
	status.Desired = 1
	return status, ref.Stage() == 3 && ref.Kind != "Service"
}

// Unobserved returns the statuses of some objects while the cluster cannot be asked. last may be nil.
func Unobserved(objects []*unstructured.Unstructured, last []Status, cause error) []Status {
	statuses := slices.Clone(last)
	if last == nil {
		for _, object := range objects {
			if status, awaited := missing(object); awaited {
				status.Phase = PhaseProgressing
				statuses = append(statuses, status)
			}
		}
	}
	for i := range statuses {
		if status := &statuses[i]; !status.Settled() {
			status.Reason, status.Download = "Unobserved", nil
			status.Message = fmt.Sprintf("cannot be observed: %s; check the API server", cause)
		}
	}
	return statuses
}

func (c Observer) statusOfOther(ctx context.Context, desired *unstructured.Unstructured, status Status) (Status, error) {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(desired.GroupVersionKind())
	if err := c.Get(ctx, client.ObjectKeyFromObject(desired), live); err != nil {
		return status, client.IgnoreNotFound(err)
	}
	result, err := kstatus.Compute(live)
	if err != nil {
		status.Phase, status.Reason = PhaseFailed, "UnreadableStatus"
		status.Message = fmt.Sprintf("its status is not of the usual form (%s); apply it without --wait", err)
		return status, nil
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
