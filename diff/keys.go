package diff

import (
	"context"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/ownership"
	"github.com/llmkube/llmkube/internal/rollout/state"
	"github.com/llmkube/llmkube/internal/uses"
)

// keepKeys leaves an entry in a Secret or ConfigMap while a service that runs, or the version that it may go back to, names it.
// It returns the objects in which it has.
func (p *planner) keepKeys(ctx context.Context) (kept []v1alpha1.Ref, _ error) {
	for _, it := range p.items {
		if it.live == nil || it.rendered || !it.is("Secret") && !it.is("ConfigMap") || !ownership.Applied(it.live) {
			continue
		}
		before, _ := nested(contentOf(it.live), "data").(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(before)) {
			stays := func(field string) bool { return nested(it.Steps.Desired, field, key) != nil }
			if slices.ContainsFunc([]string{"data", "stringData", "binaryData"}, stays) || !it.owns("data", key) {
				continue
			}
			user, err := p.userOf(ctx, it.Object.Namespace, uses.Key{Kind: it.Object.Kind, Name: it.Object.Name, Key: key})
			if err != nil {
				return nil, err
			}
			if user != "" && unstructured.SetNestedField(it.edit().Object, before[key], "data", key) == nil {
				p.warn(it.Object, "keeps its key "+key+", which the last good version of "+user+" needs",
					"the next apply or pass removes it once that service's change is proven")
				kept = append(kept, it.Object)
			}
		}
	}
	return kept, nil
}

// userOf names a service that needs a key, or is "". An apply holds data back for a stage, so there only a rollback counts.
func (p *planner) userOf(ctx context.Context, namespace string, key uses.Key) (string, error) {
	needs := func(live *appsv1.Deployment, whileItRuns bool) bool {
		stored, _ := state.Of(live) // Its own plan says if that cannot be read.
		return stored.Trial != nil && slices.Contains(stored.Trial.Keys, key) ||
			whileItRuns && slices.Contains(uses.KeysOf(&live.Spec.Template.Spec), key)
	}
	for _, it := range p.items {
		live, exists := it.live.(*appsv1.Deployment)
		if exists && it.Object.Namespace == namespace && it.servesModel() && needs(live, p.rollsBack(it)) {
			return it.Service, nil
		}
	}
	if !p.options.Looping {
		return "", nil
	}
	// A watch plans each object alone.
	var all appsv1.DeploymentList
	err := p.client.List(ctx, &all, client.InNamespace(namespace), client.MatchingLabels{v1alpha1.LabelManagedBy: v1alpha1.FieldManager})
	for i := range all.Items {
		if live := &all.Items[i]; state.Applies(live) && needs(live, true) {
			return live.Name, nil
		}
	}
	return "", err
}
