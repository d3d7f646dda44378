package diff

import (
	"context"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/ownership"
)

// holdsData reports whether deleting an object loses more than the object.
func holdsData(object v1alpha1.Ref) bool {
	return object.Kind == "CustomResourceDefinition" ||
		object.Group == "" && slices.Contains([]string{"PersistentVolumeClaim", "PersistentVolume", "Namespace"}, object.Kind)
}

// planDeletions finds the companions that the desired specs no longer need and, if asked, the set's other members.
func (p *planner) planDeletions() {
	pruning := p.options.Prune && p.set != nil
	if pruning && len(p.items) == 0 && !p.options.MayBeEmpty {
		p.refuse("", p.set.record, "the input holds no objects, so nothing is pruned", "to delete the whole set, run: llmkube delete --set "+p.options.Set)
		return
	}
	kept := p.deleteUndesired(pruning)
	p.checkGaps()
	if p.set != nil {
		p.planSetRecord(kept)
	}
}

// deleteUndesired returns the members of the set that it spares.
func (p *planner) deleteUndesired(pruning bool) (kept []v1alpha1.Ref) {
	isMember := func(object client.Object) bool { return p.set != nil && object.GetLabels()[labelPartOf] == p.set.id }
	var undesired []v1alpha1.Ref
	owners := maps.Clone(p.owners)
	for ref, object := range p.live {
		if p.desired[ref] != nil || !ownership.Applied(object) || !p.controls(object) {
			continue
		}
		undesired = append(undesired, ref)
		// A companion that was applied without --set goes with its pruned service.
		if owner, ok := ownerOf(object); ok && pruning && isMember(object) && ref.Kind == "Service" {
			owners[owner] = true
		}
	}
	slices.SortFunc(undesired, v1alpha1.Ref.Compare)
	for _, ref := range undesired {
		object := p.live[ref]
		owner, _ := ownerOf(object)
		inOtherSet := p.set != nil && object.GetLabels()[labelPartOf] != "" && !isMember(object)
		if doomed := owners[owner] && !inOtherSet || pruning && isMember(object); doomed && (p.spares(object) || !p.planDeletion(object)) && isMember(object) {
			kept = append(kept, ref)
		}
	}
	return kept
}

// spares reports whether the caller wants an object kept for now, or its service.
func (p *planner) spares(object client.Object) bool {
	ref := v1alpha1.RefOf(object)
	reason, spared := p.spared[ref]
	if spared {
		p.warn(ref, "is not pruned yet: "+reason, "")
	}
	its, rendered := ownerOf(object)
	for other := range p.spared {
		if live := p.live[other]; rendered && live != nil {
			theirs, _ := ownerOf(live)
			spared = spared || theirs == its
		}
	}
	if spared {
		p.plan.Kept = append(p.plan.Kept, ref)
	}
	return spared
}

// checkGaps refuses to prune what a blank or unreadable file may have held.
func (p *planner) checkGaps() {
	var pruned []string
	for _, it := range p.items {
		if it.Action != Delete {
			continue
		}
		if owner, _ := ownerOf(it.live); !p.owners[owner] {
			pruned = append(pruned, it.Object.String())
		}
	}
	if len(pruned) == 0 {
		return
	}
	for _, file := range p.gaps {
		p.report(v1alpha1.Problem{
			Severity: v1alpha1.SeverityError, Position: v1alpha1.Position{File: file},
			Message: "is blank or unreadable, and may have held what would be pruned: " + strings.Join(pruned, ", "),
			Remedy:  "restore the file; if this was meant, write a comment in it or remove it",
		})
	}
}

// controls reports whether an object answers to the same custom resource as the plan, or like it to none.
func (p *planner) controls(object client.Object) bool {
	var has, wants types.UID
	if controller := metav1.GetControllerOfNoCopy(object); controller != nil && controller.APIVersion == v1alpha1.GroupVersion.String() {
		has = controller.UID
	}
	if p.options.Controller != nil {
		wants = p.options.Controller.UID
	}
	return has == wants
}

// planDeletion reports whether the object goes.
func (p *planner) planDeletion(object client.Object) bool {
	ref := v1alpha1.RefOf(object)
	if how := p.protection(ref); how != "" {
		p.report(v1alpha1.Problem{Severity: v1alpha1.SeverityNote, Object: ref, Message: "is no longer needed, but kept with its data", Remedy: how})
		return false
	}
	if object.GetDeletionTimestamp() == nil {
		owner, rendered := ownerOf(object)
		steps := Steps{Kind: object.GetObjectKind().GroupVersionKind(), UID: object.GetUID()}
		p.items = append(p.items, &item{
			Change: Change{Object: ref, Action: Delete, Service: owner.service(), Steps: steps},
			live:   object, before: contentOf(object), rendered: rendered,
		})
	}
	return true
}

// protection returns how to delete an object that the options spare, or "".
func (p *planner) protection(object v1alpha1.Ref) string {
	switch {
	case !holdsData(object):
		return ""
	case object.Kind == "CustomResourceDefinition":
		return "delete it with kubectl"
	case object.Kind == "Namespace" && !p.options.DeleteNamespaces:
		return "--delete-namespaces deletes it, and all that is in it"
	case object.Kind != "Namespace" && !p.options.DeleteClaims:
		return "--delete-claims deletes it"
	}
	return ""
}

// ComputeDeletion plans the removal of the given objects and their companions.
// With no objects and Options.Prune, it plans that of the whole set.
func ComputeDeletion(ctx context.Context, c client.Client, given Desired, options Options) (*Plan, error) {
	p, err := begin(ctx, c, given, options)
	if err != nil {
		return nil, err
	}
	named := p.items
	p.items = nil
	for _, it := range named {
		switch {
		case it.live == nil:
		case !ownership.Applied(it.live):
			p.warn(it.Object, "is kept, as llmkube has never applied it", "delete it with kubectl")
		case p.set != nil && it.live.GetLabels()[labelPartOf] != p.set.id:
			p.warn(it.Object, "is kept, as it is not in the set "+options.Set, "leave out --set")
			owner, _ := ownerOf(it.live)
			delete(p.owners, owner)
		default:
			p.planDeletion(it.live)
		}
	}
	if kept := p.deleteUndesired(options.Prune); options.Prune && p.set != nil && p.set.live != nil && len(kept) == 0 {
		p.set.live.SetGroupVersionKind(p.set.object(p.set.stored).GroupVersionKind())
		p.planDeletion(p.set.live)
		p.items[len(p.items)-1].Steps.Last = true
	}
	if err := p.checkWatches(ctx); err != nil {
		return nil, err
	}
	return p.finish(), nil
}
