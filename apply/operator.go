package apply

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/ownership"
	"github.com/llmkube/llmkube/internal/panics"
	"github.com/llmkube/llmkube/internal/pause"
)

// answerTime is how long the LLMKube operator gets to show that it still runs.
const answerTime = 2 * time.Second

// takenFromOperator lists the changes that take an object from the LLMKube operator.
func (r *run) takenFromOperator() []*diff.Change {
	var taken []*diff.Change
	for i := range r.plan.Changes {
		change := &r.plan.Changes[i]
		if (change.Action == diff.Adopt || change.Action == diff.Replace) && change.Steps.Live != nil {
			if ownership.Operator(change.Steps.Live) != nil {
				taken = append(taken, change)
			}
		}
	}
	return taken
}

// probeOperator finds an operator that runs where the plan could not see it, before any pod is touched.
func (r *run) probeOperator(ctx context.Context) error {
	deployments := slices.DeleteFunc(r.takenFromOperator(), func(change *diff.Change) bool {
		return change.Object.Kind != "Deployment"
	})
	answered := make([]bool, len(deployments))
	var probes errgroup.Group
	probes.SetLimit(diff.Parallelism)
	for i, change := range deployments {
		probes.Go(func() (err error) {
			defer panics.Recover(&err)
			answered[i], err = r.probe(ctx, change)
			if err != nil {
				return r.explain(change, err)
			}
			return nil
		})
	}
	if err := probes.Wait(); err != nil {
		return err
	}
	if i := slices.Index(answered, true); i >= 0 {
		const message = "the LLMKube operator is still running, so nothing was adopted"
		return v1alpha1.Problems{stillWritten(deployments[i].Object, message)}
	}
	return nil
}

// probe moves a Deployment's progress deadline by a second for a moment, which restarts nothing.
// A running operator answers by setting it back, or by writing the status of its resource.
func (r *run) probe(ctx context.Context, change *diff.Change) (answered bool, err error) {
	original, err := r.readDeadline(ctx, change)
	if err != nil {
		return false, err
	}
	statusBefore := r.operatorStatus(ctx, change)
	moved := original + 1
	if original == math.MaxInt32 {
		moved = original - 1
	}
	if err := r.writeDeadline(ctx, change, moved); err != nil {
		return false, err
	}
	if !pause.For(ctx, answerTime) {
		return false, context.Cause(ctx)
	}
	now, err := r.readDeadline(ctx, change)
	if err != nil || now != moved {
		return err == nil, err
	}
	answered = !reflect.DeepEqual(statusBefore, r.operatorStatus(ctx, change))
	return answered, r.writeDeadline(ctx, change, original)
}

func (r *run) readDeadline(ctx context.Context, change *diff.Change) (int64, error) {
	deployment := &unstructured.Unstructured{} // It bypasses a watch's cache.
	deployment.SetGroupVersionKind(change.Steps.Kind)
	err := r.cluster.Get(ctx, client.ObjectKey{Namespace: change.Object.Namespace, Name: change.Object.Name}, deployment)
	seconds, _, _ := unstructured.NestedInt64(deployment.Object, "spec", "progressDeadlineSeconds")
	return seconds, err
}

// writeDeadline leaves the field the operator's, so that it is adopted with the rest.
func (r *run) writeDeadline(ctx context.Context, change *diff.Change, seconds int64) error {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"progressDeadlineSeconds":%d}}`, seconds))
	target := metadataOf(change.Object, change.Steps.Kind)
	return r.cluster.Patch(ctx, target, patch, client.FieldOwner(ownership.OperatorManager))
}

// operatorStatus returns the record of the operator's writes to the resource behind an object, or nil if that cannot be read.
func (r *run) operatorStatus(ctx context.Context, change *diff.Change) []metav1.ManagedFieldsEntry {
	owner := ownership.Operator(change.Steps.Live)
	name := v1alpha1.Ref{Namespace: change.Object.Namespace, Name: owner.Name}
	resource, err := r.readMetadata(ctx, name, schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind))
	if err != nil {
		return nil
	}
	return slices.DeleteFunc(resource.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != ownership.OperatorManager
	})
}

// confirmAdoptions catches an operator that was started again during the apply.
func (r *run) confirmAdoptions(ctx context.Context) error {
	taken := r.takenFromOperator()
	if len(taken) == 0 {
		return nil
	}
	if !pause.For(ctx, answerTime) {
		return context.Cause(ctx)
	}
	var problems v1alpha1.Problems
	for _, change := range taken {
		live, err := r.readMetadata(ctx, change.Object, change.Steps.Kind)
		if err != nil {
			return r.explain(change, err)
		}
		if slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == ownership.OperatorManager && entry.Subresource == ""
		}) {
			problems = append(problems, stillWritten(change.Object, "the LLMKube operator is still writing it"))
		}
	}
	if problems != nil {
		return problems
	}
	return nil
}

func stillWritten(object v1alpha1.Ref, message string) v1alpha1.Problem {
	return v1alpha1.Problem{
		Severity: v1alpha1.SeverityError, Class: v1alpha1.ClassBlocked, Object: object,
		Message: message, Remedy: "stop the operator, then apply with --adopt again",
	}
}
