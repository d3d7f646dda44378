package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/applyset"
	"github.com/llmkube/llmkube/internal/ownership"
)

// Any number of applies may work on one set at once, and none may leave a member outside its record.
// So one that writes members checks the record afterwards, and one that narrows the record looks for
// members afterwards. Whichever of the two comes last sees what the other did.

// contended is patient enough for all the passes of a watch to meet at one object.
var contended = wait.Backoff{Steps: 25, Duration: 5 * time.Millisecond, Factor: 1.2, Jitter: 2}

// record names the set's record. It is false if the plan has no set.
func (r *run) record() (v1alpha1.Ref, bool) {
	record := cmp.Or(r.plan.SetRecord, r.plan.SetBefore, r.plan.SetAfter)
	if record == nil {
		return v1alpha1.Ref{}, false
	}
	return v1alpha1.RefOf(record), true
}

// growSet writes the set's record before any member.
func (r *run) growSet(ctx context.Context) error {
	record := r.plan.SetBefore
	if record == nil {
		return nil
	}
	// The record's own namespace has to come first, though it may be a member.
	home := v1alpha1.Ref{Kind: "Namespace", Name: record.GetNamespace()}
	for _, change := range r.plan.Changes {
		if change.Object == home && change.Action == diff.Create {
			if err := r.write(ctx, &change); err != nil {
				return r.explain(&change, err)
			}
		}
	}
	return r.cover(ctx, applyset.ExtentOf(record))
}

// coverWrites records the written members again, in case another apply has narrowed the record since the plan.
func (r *run) coverWrites(ctx context.Context) error {
	var written []v1alpha1.Ref
	for _, change := range r.plan.Changes {
		if change.Action != diff.Unchanged && change.Action != diff.Delete {
			written = append(written, change.Object)
		}
	}
	record, inSet := r.record()
	if !inSet || written == nil {
		return nil
	}
	return r.cover(ctx, applyset.Covering(record.Namespace, written...))
}

// shrinkSet takes out of the record what the plan has emptied, and nothing that another apply has added or filled.
func (r *run) shrinkSet(ctx context.Context) error {
	if r.plan.SetAfter == nil {
		return nil
	}
	final := applyset.ExtentOf(r.plan.SetAfter)
	planned := applyset.ExtentOf(cmp.Or(r.plan.SetRecord, r.plan.SetAfter))
	var before, after applyset.Extent
	err := r.updateRecord(ctx, func(stored applyset.Extent) (applyset.Extent, error) {
		before, after = stored, final.Union(stored.Without(planned))
		members, err := r.membersOutside(ctx, before, after)
		after = after.Union(applyset.Covering(r.plan.SetAfter.GetNamespace(), refsOf(members)...))
		return after, err
	})
	if err != nil {
		return fmt.Errorf("shrinking the set's record: %w", err)
	}
	return r.coverLatecomers(ctx, before, after)
}

// whyRecordStays names a member that the deletion of a whole set has left, or returns "".
func (r *run) whyRecordStays(ctx context.Context) (string, error) {
	if r.plan.SetRecord == nil {
		return "", nil
	}
	members, err := r.membersOutside(ctx, applyset.ExtentOf(r.plan.SetRecord), applyset.Extent{})
	left := refsOf(slices.DeleteFunc(members, isLeaving))
	if len(left) == 0 {
		return "", err
	}
	return fmt.Sprintf("is kept while %s exists; run this again later", slices.MinFunc(left, v1alpha1.Ref.Compare)), nil
}

// confirmSetDeleted restores a deleted record if another apply has given the set members meanwhile.
func (r *run) confirmSetDeleted(ctx context.Context) error {
	deleted := slices.ContainsFunc(r.plan.Changes, func(change diff.Change) bool { return change.Steps.Last })
	if !deleted || r.plan.SetRecord == nil {
		return nil
	}
	return r.coverLatecomers(ctx, applyset.ExtentOf(r.plan.SetRecord), applyset.Extent{})
}

// coverLatecomers records the members that appeared while the record went from one extent to another.
func (r *run) coverLatecomers(ctx context.Context, before, after applyset.Extent) error {
	members, err := r.membersOutside(ctx, before, after)
	if err != nil {
		return fmt.Errorf("checking the set's record: %w", err)
	}
	members = slices.DeleteFunc(members, isLeaving)
	if len(members) == 0 {
		return nil
	}
	record, _ := r.record()
	return r.cover(ctx, applyset.Covering(record.Namespace, refsOf(members)...))
}

// isLeaving reports whether a member will go with no help. Kubernetes removes its own finalizers in time.
func isLeaving(member metav1.PartialObjectMetadata) bool {
	foreign := func(finalizer string) bool {
		return strings.Contains(finalizer, "/") && !strings.Contains(finalizer, "kubernetes.io/")
	}
	return member.DeletionTimestamp != nil && !slices.ContainsFunc(member.Finalizers, foreign)
}

// membersOutside lists the members that one extent covers and another does not.
func (r *run) membersOutside(ctx context.Context, wide, narrow applyset.Extent) ([]metav1.PartialObjectMetadata, error) {
	scopes, err := wide.Scopes(r.cluster.RESTMapper())
	if err != nil {
		return nil, err
	}
	record, _ := r.record()
	inSet := client.MatchingLabels{applyset.LabelPartOf: applyset.ID(record)}
	var members []metav1.PartialObjectMetadata
	for _, scope := range slices.DeleteFunc(scopes, narrow.Covers) {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(scope.Kind.GroupVersion().WithKind(scope.Kind.Kind + "List"))
		// The right to list may have gone with a Role or a namespace that was a member.
		err := r.cluster.List(ctx, &list, client.InNamespace(scope.Namespace), inSet)
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		for _, member := range list.Items {
			if ownership.Applied(&member) {
				member.SetGroupVersionKind(scope.Kind)
				members = append(members, member)
			}
		}
	}
	return members, nil
}

func refsOf(objects []metav1.PartialObjectMetadata) []v1alpha1.Ref {
	refs := make([]v1alpha1.Ref, len(objects))
	for i := range objects {
		refs[i] = v1alpha1.RefOf(&objects[i])
	}
	return refs
}

// cover widens the record, if need be.
func (r *run) cover(ctx context.Context, extent applyset.Extent) error {
	err := r.updateRecord(ctx, func(stored applyset.Extent) (applyset.Extent, error) { return stored.Union(extent), nil })
	if err != nil {
		return fmt.Errorf("recording the set: %w", err)
	}
	return nil
}

// updateRecord reads, changes and writes the record, until nobody else has written in between.
func (r *run) updateRecord(ctx context.Context, change func(applyset.Extent) (applyset.Extent, error)) error {
	name, _ := r.record()
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(contended, lostRace, func() error {
		live, err := r.readMetadata(ctx, name, corev1.SchemeGroupVersion.WithKind("ConfigMap"))
		if apierrors.IsNotFound(err) {
			extent, err := change(applyset.Covering(name.Namespace))
			if err != nil {
				return err
			}
			// An apply would overwrite a record that another has just created.
			return r.cluster.Create(ctx, extent.Record(name), client.FieldOwner(v1alpha1.FieldManager))
		} else if err != nil {
			return err
		}
		if err := applyset.Check(live); err != nil {
			return fmt.Errorf("%s %w", name, err)
		}
		stored := applyset.ExtentOf(live)
		extent, err := change(stored)
		if err != nil || extent.Equal(stored) {
			return err
		}
		record := extent.Record(name)
		record.SetResourceVersion(live.ResourceVersion)
		return r.send(ctx, record, v1alpha1.FieldManager, client.ForceOwnership)
	})
}
