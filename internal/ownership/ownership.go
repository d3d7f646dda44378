// Package ownership says whose an object is, from its metadata alone, and makes another writer's fields llmkube's.
package ownership

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/llmkube/llmkube/api/v1alpha1"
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
		return entry.Manager == manager && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), string(owner))
	})
}
