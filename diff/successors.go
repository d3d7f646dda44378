package diff

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/rollout/state"
	"github.com/llmkube/llmkube/internal/uses"
)

// planSuccessions lets a service that is renamed serve on, with all that it uses, until its successor does.
func (p *planner) planSuccessions() {
	for _, old := range p.items {
		if old.Action != Delete || !old.is("Deployment") || !state.Applies(old.live) {
			continue
		}
		for _, it := range p.items {
			if !it.servesModel() || !succeeds(it, old) {
				continue
			}
			it.predecessor = old
			if p.options.Stage == StageAll && isServing(old) {
				p.deleteAfter(old, it.Object)
			}
		}
	}
}

func (p *planner) deleteAfter(old *item, successor v1alpha1.Ref) {
	used := uses.Of(old.before)
	for _, it := range p.items {
		if it.Action == Delete && (areCompanions(it.live, old.live) || slices.Contains(used, it.Object)) {
			it.Steps.After = append(it.Steps.After, successor)
		}
	}
}

func isServing(it *item) bool {
	live, isLive := it.live.(*appsv1.Deployment)
	return isLive && live.Status.ReadyReplicas > 0
}

// succeeds reports whether a service is a newer one for the same Model or weights, and does not serve yet.
func succeeds(it, old *item) bool {
	wanted := it.Steps.Desired
	downloads := v1alpha1.ServingOf(wanted.GetAnnotations()).Downloads
	sameWeights := len(downloads) > 0 && slices.Equal(downloads, v1alpha1.ServingOf(old.live.GetAnnotations()).Downloads)
	sameModel := wanted.GetLabels()[v1alpha1.LabelModel] == old.live.GetLabels()[v1alpha1.LabelModel]
	if it.Object.Namespace != old.Object.Namespace || !sameWeights && !sameModel {
		return false
	}
	return it.live == nil || !isServing(it) && it.live.GetCreationTimestamp().After(old.live.GetCreationTimestamp().Time)
}

func judgeSuccession(it *item, c *Consequence) {
	if len(it.Steps.After) > 0 {
		c.note("it serves until " + it.Steps.After[0].Name + " is ready, unless that needs its GPU or volume")
	}
	if old := it.predecessor; old != nil && c.Weights == WeightsFetched {
		if claim := cacheClaim(uses.PodOf(old.before)); claim != "" {
			c.note("it would keep the weights of " + old.Service + " with modelCache.claimName: " + claim)
		}
	}
}
