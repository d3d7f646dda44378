package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/applyset"
	"github.com/llmkube/llmkube/internal/ownership"
	"github.com/llmkube/llmkube/internal/pause"
)

// finalizerTime is how long the finalizers of a stage get, before an object is reported as terminating.
const finalizerTime = 2 * time.Second

// delete deletes the object that the plan saw, as long as it is in the same hands.
// It then waits for any finalizers until a deadline, and describes the object if they still hold it.
func (r *run) delete(ctx context.Context, change *diff.Change, deadline time.Time) (terminating string, err error) {
	seen := change.Steps.Live
	err = retry.RetryOnConflict(contended, func() error {
		preconditions := client.Preconditions{UID: &change.Steps.UID}
		if seen != nil {
			preconditions.ResourceVersion = new(seen.GetResourceVersion())
		}
		target := metadataOf(change.Object, change.Steps.Kind)
		conflict := r.cluster.Delete(ctx, target, preconditions, client.PropagationPolicy(metav1.DeletePropagationBackground))
		if !apierrors.IsConflict(conflict) {
			return conflict
		}
		now, err := r.readMetadata(ctx, change.Object, change.Steps.Kind)
		if err != nil {
			return err
		}
		seen = now
		return cmp.Or(checkSameHands(change, now), conflict)
	})
	if err != nil {
		return "", client.IgnoreNotFound(err)
	}
	if change.Action == diff.Delete && seen != nil && len(seen.GetFinalizers()) == 0 {
		return "", nil
	}
	return r.awaitDeletion(ctx, change, deadline)
}

// checkSameHands tells a change that makes a deletion someone else's decision from one that does not, such as of status.
func checkSameHands(change *diff.Change, now metav1.Object) error {
	planned := change.Steps.Live
	switch {
	case now.GetUID() != change.Steps.UID:
		return errors.New("it was replaced by another object since the plan was made")
	case planned == nil:
		return nil
	case ownership.ChangedHands(planned, now):
		return errors.New("it has changed hands since the plan was made, and now " + ownership.Holder(now))
	case change.Steps.Last && !applyset.ExtentOf(planned).Equal(applyset.ExtentOf(now)):
		return errors.New("another apply has changed the set since the plan was made")
	}
	return nil
}

func (r *run) awaitDeletion(ctx context.Context, change *diff.Change, deadline time.Time) (terminating string, err error) {
	for {
		live, err := r.readMetadata(ctx, change.Object, change.Steps.Kind)
		if err != nil || live.UID != change.Steps.UID {
			return "", client.IgnoreNotFound(err)
		}
		if time.Now().After(deadline) {
			return ownership.Terminating(live), nil
		}
		if !pause.For(ctx, shortPoll) {
			return "", fmt.Errorf("it is %s: %w", ownership.Terminating(live), context.Cause(ctx))
		}
	}
}
