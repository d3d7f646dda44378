package uses

import (
	"slices"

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
// An object may be added again, and then keeps the controller that it had.
func (g *Graph) Add(users ...User) {
	g.users = append(g.users, users...)
	for _, user := range users {
		if _, known := g.controllers[user.Ref]; !known {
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
	for object.Name != "" && !slices.Contains(lineage, object) {
		lineage = append(lineage, object)
		object = g.controllers[object]
	}
	return lineage
}
