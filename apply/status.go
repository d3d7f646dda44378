package apply

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/llmkube/llmkube/internal/status"
)

type (
	// Status is the state of a service, a prefetch or a passed-through object.
	// Its fields are those of an entry in the output of llmkube status -o json.
	Status = status.Status
	// Phase is how far a service has come.
	Phase = status.Phase
	// Progress is that of one download.
	Progress = status.Progress
	// Behind says why a service does not run what was last asked for.
	Behind = status.Behind
)

// The phases.
const (
	// PhaseMissing: the service has not been applied.
	PhaseMissing     = status.PhaseMissing
	PhaseProgressing = status.PhaseProgressing
	PhaseReady       = status.PhaseReady
	// PhaseStopped: it has zero replicas, and PhaseSuspended that by spec.suspend.
	PhaseStopped   = status.PhaseStopped
	PhaseSuspended = status.PhaseSuspended
	// PhaseFailed: more waiting is unlikely to help.
	PhaseFailed = status.PhaseFailed
)

// Observe returns the status of the services and prefetches in a namespace, or
// with "" in all. With a service's name it looks at that one alone.
func (c Cluster) Observe(ctx context.Context, namespace, service string) ([]Status, error) {
	return status.Observer(c).Observe(ctx, namespace, service)
}

// StatusOf returns the status of the services and prefetches among some rendered
// objects, and of the passed-through ones that take time to become ready.
func (c Cluster) StatusOf(ctx context.Context, objects []*unstructured.Unstructured) ([]Status, error) {
	return status.Observer(c).StatusOf(ctx, objects)
}

// Masked passes all that statuses quote from pods through a mask.
func Masked(statuses []Status, mask func(string) string) []Status {
	return status.Masked(statuses, mask)
}
