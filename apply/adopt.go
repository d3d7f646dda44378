package apply

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/ownership"
)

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
		live, err := r.readMetadata(ctx, change.Object, change.Steps.Kind)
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
		return r.cluster.Patch(ctx, live, client.RawPatch(types.JSONPatchType, patch), client.FieldOwner(v1alpha1.FieldManager))
	})
}
