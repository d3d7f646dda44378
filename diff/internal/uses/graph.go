package uses

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

// User is an object, with what it uses.
type User struct {
	v1alpha1.Ref
	Uses []v1alpha1.Ref
	// Controller is the object whose deletion removes this one too, if any.
	Controller v1alpha1.Ref
}

// Graph decides which of some objects can be deleted.
type Graph struct {
	// Going holds the objects that are to be deleted, unless something that stays uses them.
	Going sets.Set[v1alpha1.Ref]
	// Gone holds those that go whatever uses them, as they are replaced or terminating.
	Gone sets.Set[v1alpha1.Ref]

	users       []User
	controllers map[v1alpha1.Ref]v1alpha1.Ref
}

// NewGraph returns a graph with no objects.
func NewGraph() *Graph {
	return &Graph{Going: sets.New[v1alpha1.Ref](), Gone: sets.New[v1alpha1.Ref](), controllers: map[v1alpha1.Ref]v1alpha1.Ref{}}
}

// Add adds users. Of several that use one object, Keep names the first.
func (g *Graph) Add(users ...User) {
	g.users = append(g.users, users...)
	for _, user := range users {
		if user.Controller.Name != "" {
			g.controllers[user.Ref] = user.Controller
		}
	}
}

// Keep takes out of Going all that is used by something that stays, which then stays too.
// It returns a user of each.
func (g *Graph) Keep() map[v1alpha1.Ref]v1alpha1.Ref {
	kept := map[v1alpha1.Ref]v1alpha1.Ref{}
	for before := -1; len(kept) > before; {
		before = len(kept)
		for _, user := range g.users {
			if g.Goes(user.Ref) {
				continue
			}
			for _, used := range user.Uses {
				if g.Going.Has(used) {
					g.Going.Delete(used)
					kept[used] = user.Ref
				}
			}
		}
	}
	return kept
}

// Goes reports whether an object is deleted, itself or through its controllers.
func (g *Graph) Goes(object v1alpha1.Ref) bool {
	return slices.ContainsFunc(g.Lineage(object), func(ref v1alpha1.Ref) bool { return g.Going.Has(ref) || g.Gone.Has(ref) })
}

// Lineage returns an object, its controller, that one's controller, and so on.
func (g *Graph) Lineage(object v1alpha1.Ref) []v1alpha1.Ref {
	var lineage []v1alpha1.Ref
	for known := true; known && !slices.Contains(lineage, object); object, known = g.controllers[object] {
		lineage = append(lineage, object)
	}
	return lineage
}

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
