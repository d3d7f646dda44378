package uses

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

// ClaimsLostWith names the claims that are deleted with an object, out of those in its namespace.
func ClaimsLostWith(object *unstructured.Unstructured, claims []metav1.Object) []v1alpha1.Ref {
	var lost []v1alpha1.Ref
	for _, owned := range claims {
		isObject := func(owner metav1.OwnerReference) bool { return owner.UID == object.GetUID() }
		if slices.ContainsFunc(owned.GetOwnerReferences(), isObject) {
			lost = append(lost, refTo(claim, owned.GetNamespace(), owned.GetName()))
		}
	}
	policy, _, _ := unstructured.NestedString(object.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	if policy != string(appsv1.DeletePersistentVolumeClaimRetentionPolicyType) {
		return lost
	}
	// The StatefulSet's controller may not have marked its claims yet, and they may be hidden from us.
	for _, template := range mappingsAt(object.Object, "spec", "volumeClaimTemplates", "metadata") {
		for _, name := range ordinalNames(fmt.Sprint(template["name"], "-", object.GetName(), "-"), claims) {
			if ref := refTo(claim, object.GetNamespace(), name); !slices.Contains(lost, ref) {
				lost = append(lost, ref)
			}
		}
	}
	return lost
}

// ordinalNames returns the names that are a prefix and a number, or with none a pattern for them.
func ordinalNames(prefix string, objects []metav1.Object) []string {
	var names []string
	for _, object := range objects {
		ordinal, prefixed := strings.CutPrefix(object.GetName(), prefix)
		if _, err := strconv.Atoi(ordinal); prefixed && err == nil {
			names = append(names, object.GetName())
		}
	}
	if names == nil {
		return []string{prefix + "*"}
	}
	return names
}
