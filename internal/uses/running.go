package uses

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

// Running describes a pod or workload. One that has ended or is being deleted uses nothing,
// and nor does a ReplicaSet that is only history.
func Running(object *unstructured.Unstructured) User {
	user := User{Ref: v1alpha1.RefOf(object)}
	if controller := metav1.GetControllerOfNoCopy(object); controller != nil {
		user.Controller = Owner(user.Ref, *controller)
	}
	if !hasEnded(object) {
		user.Uses = Of(object)
	}
	return user
}

func hasEnded(object *unstructured.Unstructured) bool {
	if object.GetDeletionTimestamp() != nil {
		return true
	}
	switch object.GetKind() {
	case "Pod":
		phase, _, _ := unstructured.NestedString(object.Object, "status", "phase")
		return phase == string(corev1.PodSucceeded) || phase == string(corev1.PodFailed)
	case "ReplicaSet":
		replicas, stated, _ := unstructured.NestedInt64(object.Object, "spec", "replicas")
		return stated && replicas == 0
	case "Job":
		return slices.ContainsFunc(mappingsAt(object.Object, "status", "conditions"), func(condition map[string]any) bool {
			return condition["status"] == "True" && (condition["type"] == "Complete" || condition["type"] == "Failed")
		})
	}
	return false
}

// ReplicaSetOf describes the ReplicaSet of a Deployment's pod from its name, for those who may not list ReplicaSets.
func ReplicaSetOf(pod *unstructured.Unstructured) (User, bool) {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil || controller.Kind != "ReplicaSet" {
		return User{}, false
	}
	name, derived := strings.CutSuffix(controller.Name, "-"+pod.GetLabels()[appsv1.DefaultDeploymentUniqueLabelKey])
	deployment := v1alpha1.Ref{Group: "apps", Kind: "Deployment", Namespace: pod.GetNamespace(), Name: name}
	return User{Ref: Owner(v1alpha1.RefOf(pod), *controller), Controller: deployment}, derived
}
