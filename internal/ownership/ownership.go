// Package ownership says whose an object is, from its metadata alone, and makes another writer's fields llmkube's.
package ownership

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/applyset"
)

// Entry returns llmkube's Apply entry, or nil.
func Entry(managers []metav1.ManagedFieldsEntry) *metav1.ManagedFieldsEntry {
	for i, entry := range managers {
		applied := entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
		if applied && entry.Manager == v1alpha1.FieldManager {
			return &managers[i]
		}
	}
	return nil
}

// Applied reports whether llmkube has applied an object. Labels do not tell, since controllers copy them.
func Applied(object metav1.Object) bool { return Entry(object.GetManagedFields()) != nil }

// SetOwner reports whether it was a certain manager that gave an object one of its owners.
func SetOwner(object metav1.Object, manager string, owner types.UID) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		theirs := entry.Manager == manager && entry.FieldsV1 != nil
		return theirs && strings.Contains(entry.FieldsV1.GetRawString(), string(owner))
	})
}

// HasOwner reports whether an object has an owner with a certain UID.
func HasOwner(object metav1.Object, uid types.UID) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == uid })
}

// OperatorManager is the name under which the LLMKube operator writes, as does any controller that was not given another.
const OperatorManager = "manager"

// Operator returns the reference by which the LLMKube operator controls an object, or nil.
func Operator(object metav1.Object) *metav1.OwnerReference {
	controller := metav1.GetControllerOfNoCopy(object)
	if controller == nil || !strings.HasPrefix(controller.APIVersion, v1alpha1.GroupVersion.Group+"/") {
		return nil
	}
	if !SetOwner(object, OperatorManager, controller.UID) {
		return nil
	}
	return controller
}

// Holder says in whose hands an object is, as a phrase that follows "it".
func Holder(object metav1.Object) string {
	var parts []string
	if id := object.GetLabels()[applyset.LabelPartOf]; id != "" {
		parts = append(parts, "belongs to the set "+cmp.Or(object.GetAnnotations()[applyset.AnnotationSet], id))
	}
	if controller := metav1.GetControllerOfNoCopy(object); controller != nil {
		parts = append(parts, fmt.Sprintf("is controlled by %s %s", controller.Kind, controller.Name))
	}
	if !Applied(object) {
		parts = append(parts, "has no field of llmkube's")
	}
	return cmp.Or(strings.Join(parts, " and "), "is in no set")
}

// ChangedHands reports whether an object has another set, controller or applier than before.
func ChangedHands(before, now metav1.Object) bool {
	return before.GetLabels()[applyset.LabelPartOf] != now.GetLabels()[applyset.LabelPartOf] || Holder(before) != Holder(now)
}

// Terminating describes an object whose deletion has begun.
func Terminating(object metav1.Object) string {
	switch finalizers := object.GetFinalizers(); len(finalizers) {
	case 0:
		return "terminating"
	case 1:
		return "terminating, held by the finalizer " + finalizers[0]
	default:
		return "terminating, held by the finalizers " + strings.Join(finalizers, ", ")
	}
}
