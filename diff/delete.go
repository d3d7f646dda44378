package diff

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/internal/ownership"
)

// ComputeDeletion plans the removal of the given objects and their companions.
// With no objects and Options.Prune, it plans that of the whole set.
func ComputeDeletion(ctx context.Context, c client.Client, given Desired, options Options) (*Plan, error) {
	p, err := begin(ctx, c, given, options)
	if err != nil {
		return nil, err
	}
	p.deleting = true
	candidates := p.namedForDeletion()
	candidates = append(candidates, p.undesired()...)
	if p.pruning() && p.set.live != nil {
		candidates = append(candidates, p.set.live)
		p.plan.SetRecord = p.set.stored.Record(p.set.record)
	}
	p.items = nil // Nothing is wanted.
	if _, err := p.remove(ctx, candidates); err != nil {
		return nil, err
	}
	if err := p.checkWatches(ctx); err != nil {
		return nil, err
	}
	return p.finish(), nil
}

// namedForDeletion returns those of the given objects that exist and are the plan's to delete.
func (p *planner) namedForDeletion() []client.Object {
	var named []client.Object
	for _, it := range p.items {
		switch {
		case it.live == nil:
		case !ownership.Applied(it.live):
			p.warn(it.Object, "is kept, as llmkube has never applied it", "delete it with kubectl")
		case p.set != nil && !p.isMember(it.live):
			p.warn(it.Object, "is kept, as it is not in the set "+p.options.Set, "leave out --set")
			owner, _ := ownerOf(it.live)
			delete(p.owners, owner)
		default:
			named = append(named, it.live)
		}
	}
	return named
}
