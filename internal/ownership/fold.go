package ownership

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

// Fold makes the fields of some managers llmkube's, in the object's managedFields.
// The next apply then removes those of them that it does not state.
func Fold(object client.Object, managers []string) error {
	entries := object.GetManagedFields()
	for i, entry := range entries {
		if slices.Contains(managers, entry.Manager) {
			entries[i].Operation = metav1.ManagedFieldsOperationUpdate // the only kind that csaupgrade moves
		}
	}
	if len(managers) > 0 && object.GetObjectKind().GroupVersionKind() == appsv1.SchemeGroupVersion.WithKind("Deployment") {
		// After a server-side apply these defaults belong to nobody, and would make the strategy Recreate invalid.
		const defaults = "llmkube-defaults"
		managers = append(slices.Clone(managers), defaults)
		entries = append(entries, metav1.ManagedFieldsEntry{
			Manager: defaults, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "apps/v1", FieldsType: "FieldsV1",
			FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:strategy":{"f:rollingUpdate":` +
				`{".":{},"f:maxSurge":{},"f:maxUnavailable":{}}}}}`),
		})
	}
	object.SetManagedFields(entries)
	return csaupgrade.UpgradeManagedFields(object, sets.New(managers...), v1alpha1.FieldManager)
}
