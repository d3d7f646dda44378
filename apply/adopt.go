package apply

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/ownership"
)

// answerTime is how long a controller gets to show that it still writes an adopted object.
const answerTime = 2 * time.Second

// fold takes over other managers' fields. It changes no value, and so starts no rollout.
func (r *run) fold(ctx context.Context, change *diff.Change) error {
	if len(change.Steps.Fold) == 0 {
		return nil
	}
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := r.readMetadata(ctx, change)
		if err != nil {
			return err
		}
		if err := ownership.Fold(live, change.Steps.Fold); err != nil {
			return err
		}
		patch, err := json.Marshal([]operation{
			{"replace", "/metadata/managedFields", live.ManagedFields},
			{"replace", "/metadata/resourceVersion", live.ResourceVersion},
		})
		if err != nil {
			return err
		}
		return r.cluster.Patch(ctx, metadataOf(change), client.RawPatch(types.JSONPatchType, patch), client.FieldOwner(v1alpha1.FieldManager))
	})
}

// confirmAdoptions catches an operator that runs where the plan could not see it.
func (r *run) confirmAdoptions(ctx context.Context) error {
	var problems v1alpha1.Problems
	answered := time.After(answerTime)
	for i := range r.plan.Changes {
		change := &r.plan.Changes[i]
		if !slices.Contains(change.Steps.Fold, diff.OperatorManager) {
			continue
		}
		if answered != nil {
			select {
			case <-answered:
				answered = nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		live, err := r.readMetadata(ctx, change)
		if err != nil {
			return r.explain(change, err)
		}
		if slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == diff.OperatorManager && entry.Subresource == ""
		}) {
			problems = append(problems, v1alpha1.Problem{
				Severity: v1alpha1.SeverityError, Class: v1alpha1.ClassBlocked, Object: change.Object,
				Message: "the LLMKube operator is still writing it", Remedy: "stop the operator, then apply with --adopt again",
			})
		}
	}
	if problems != nil {
		return problems
	}
	return nil
}
