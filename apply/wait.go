package apply

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/pause"
)

const statusPoll = 500 * time.Millisecond

// Wait watches a plan's services until each is ready or hopeless, and returns the last
// that it saw. It fails only if the context ends, or the cluster refuses to answer.
// progress hears of every look.
func Wait(ctx context.Context, cluster Cluster, plan *diff.Plan, progress func([]Status)) ([]Status, error) {
	var objects []*unstructured.Unstructured
	for _, change := range plan.Changes {
		if change.Action != diff.Delete {
			objects = append(objects, change.Steps.Desired)
		}
	}
	var last []Status
	for {
		began := time.Now()
		statuses, err := cluster.StatusOf(ctx, objects)
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			return last, err
		}
		// Any other error may pass: the rollout goes on while the API server is away.
		if err == nil {
			last = Masked(statuses, plan.Mask)
			progress(last)
			if !slices.ContainsFunc(last, func(status Status) bool { return !status.Settled() }) {
				return last, nil
			}
		}
		// A large fleet is asked less often.
		if !pause.For(ctx, max(statusPoll, 2*time.Since(began))) {
			return last, context.Cause(ctx)
		}
	}
}
