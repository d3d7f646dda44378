package clusters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/suggest"
	"github.com/llmkube/llmkube/render"
)

// placement returns nil for an object that goes to every cluster.
func placement(object metav1.Object) []string {
	return strings.FieldsFunc(object.GetAnnotations()[v1alpha1.AnnotationClusters], func(r rune) bool { return r == ',' || r == ' ' })
}

func goesTo(names []string, cluster string) bool {
	return len(names) == 0 || slices.Contains(names, cluster)
}

func placed[T metav1.Object](objects []T, cluster string) []T {
	return slices.DeleteFunc(slices.Clone(objects), func(object T) bool { return !goesTo(placement(object), cluster) })
}

// Place returns the share of an input that goes to one cluster. A service with no
// annotation follows its Model's, and a Model goes wherever its services do.
func Place(input render.Input, cluster string) render.Input {
	models := map[client.ObjectKey][]string{}
	for _, model := range input.Models {
		models[client.ObjectKeyFromObject(model)] = placement(model)
	}
	usedHere := map[client.ObjectKey]bool{}
	input.Services = slices.DeleteFunc(slices.Clone(input.Services), func(service *v1alpha1.InferenceService) bool {
		names := placement(service)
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
		return !here && (used || !goesTo(placement(model), cluster))
	})
	input.Routers, input.Headrooms, input.Objects = placed(input.Routers, cluster), placed(input.Headrooms, cluster), placed(input.Objects, cluster)
	return input
}

// CheckPlacement warns of annotations that name none of some known contexts. With none known, any is idle.
func CheckPlacement(input render.Input, known []string) v1alpha1.Problems {
	var problems v1alpha1.Problems
	for ref, object := range input.All() {
		for _, name := range placement(object) {
			report, field := problems.About(ref), "metadata.annotations["+v1alpha1.AnnotationClusters+"]"
			if known == nil {
				report.Warn(field, "has no effect without --contexts", "name the clusters with that flag")
				break
			} else if !slices.Contains(known, name) {
				report.Warn(field, fmt.Sprintf("the kubeconfig has no context %.64q, so nothing is pruned", name), cmp.Or(suggest.DidYouMean(name, known), "add it"))
			}
		}
	}
	return problems
}

// ErrNoNodes marks a cluster that could run nothing.
var ErrNoNodes = errors.New("it has no nodes")

// CheckNodes fails for a cluster that is down or has no nodes.
func CheckNodes(ctx context.Context, c client.Reader) error {
	nodes := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}}
	switch err := c.List(ctx, nodes, client.Limit(1)); {
	case apierrors.IsForbidden(err):
		return nil
	case err == nil && len(nodes.Items) == 0:
		return ErrNoNodes
	default:
		return err
	}
}
