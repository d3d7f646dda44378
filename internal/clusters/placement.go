package clusters

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/suggest"
	"github.com/llmkube/llmkube/render"
)

// clustersOf returns nil for an object that goes to every cluster.
func clustersOf(object metav1.Object) []string {
	names := object.GetAnnotations()[v1alpha1.AnnotationClusters]
	return strings.FieldsFunc(names, func(r rune) bool { return r == ',' || r == ' ' })
}

func goesTo(names []string, cluster string) bool {
	return len(names) == 0 || slices.Contains(names, cluster)
}

func placed[T metav1.Object](objects []T, cluster string) []T {
	return slices.DeleteFunc(slices.Clone(objects), func(object T) bool { return !goesTo(clustersOf(object), cluster) })
}

// Place returns the share of an input that goes to one cluster. A service with no
// annotation follows its Model's, and a Model goes wherever its services do.
func Place(input render.Input, cluster string) render.Input {
	models := map[client.ObjectKey][]string{}
	for _, model := range input.Models {
		models[client.ObjectKeyFromObject(model)] = clustersOf(model)
	}
	usedHere := map[client.ObjectKey]bool{}
	input.Services = slices.DeleteFunc(slices.Clone(input.Services), func(service *v1alpha1.InferenceService) bool {
		names := clustersOf(service)
		if len(names) == 0 {
			names = models[client.ObjectKey{Namespace: service.Namespace, Name: service.Spec.ModelRef}]
		}
		for _, name := range service.ModelRefs() {
			key := client.ObjectKey{Namespace: service.Namespace, Name: name}
			usedHere[key] = usedHere[key] || goesTo(names, cluster)
		}
		return !goesTo(names, cluster)
	})
	input.Models = slices.DeleteFunc(slices.Clone(input.Models), func(model *v1alpha1.Model) bool {
		here, used := usedHere[client.ObjectKeyFromObject(model)]
		return !here && (used || !goesTo(clustersOf(model), cluster))
	})
	input.Routers = placed(input.Routers, cluster)
	input.Headrooms = placed(input.Headrooms, cluster)
	input.Objects = placed(input.Objects, cluster)
	return input
}

// Placement is one input, for a run on one cluster or on several.
type Placement struct {
	Input render.Input
	// Problems are warnings of annotations that can have no effect.
	Problems v1alpha1.Problems
	several  bool
}

// NewPlacement takes the contexts of the kubeconfig, or nil for a run without --contexts.
func NewPlacement(input render.Input, contexts []string) *Placement {
	p := &Placement{Input: input, several: contexts != nil}
	const field = "metadata.annotations[" + v1alpha1.AnnotationClusters + "]"
	for ref, object := range input.All() {
		for _, name := range clustersOf(object) {
			if !p.several {
				p.Problems.About(ref).Warn(field, "has no effect without --contexts", "name the clusters with that flag")
				break
			}
			if !slices.Contains(contexts, name) {
				p.Problems.About(ref).Warn(field, fmt.Sprintf("the kubeconfig has no context %.64q, so nothing is pruned", name),
					cmp.Or(suggest.DidYouMean(name, contexts), "add it"))
			}
		}
	}
	return p
}

// Misplaced reports whether something goes to a cluster that is not known, which may be a slip for one that is.
func (p *Placement) Misplaced() bool { return p.several && len(p.Problems) > 0 }

// Share returns what goes to one cluster.
func (p *Placement) Share(cluster string) render.Input {
	if !p.several {
		return p.Input
	}
	return Place(p.Input, cluster)
}

// named lists the clusters that annotations name.
func (p *Placement) named() []string {
	var names []string
	for _, object := range p.Input.All() {
		names = append(names, clustersOf(object)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
