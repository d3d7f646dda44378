// Package apply carries out a plan, and watches the services that result.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/apierror"
	"github.com/llmkube/llmkube/internal/panics"
)

// Cluster is the access that this package needs.
type Cluster struct {
	client.Client
	// Pods reads logs and reaches pods through the API server's proxy.
	Pods corev1client.PodsGetter
}

// Options adjust Run.
type Options struct {
	// Report hears of each change when it is done, and of each hold. Calls do not overlap.
	Report func(Event)
}

// Event is news of one object.
type Event struct {
	Object v1alpha1.Ref `json:"object"`
	Action diff.Action  `json:"action"`
	// Waiting says why the change is not done yet. It is empty once it is.
	Waiting string `json:"waiting,omitempty"`
	// Terminating describes a deleted object that a finalizer still holds.
	Terminating string `json:"terminating,omitempty"`
}

// Result lists what was done, also where Run failed halfway.
type Result struct {
	Done []Event `json:"done"`
}

type run struct {
	cluster Cluster
	plan    *diff.Plan
	options Options
	// slots bounds the requests in flight.
	slots chan struct{}

	mutex  sync.Mutex
	result Result
}

// Run carries out a plan, in stages. A failure ends it after that stage, before anything
// is pruned. Whatever is left, the plan of the next run finds.
func Run(ctx context.Context, cluster Cluster, plan *diff.Plan, options Options) (Result, error) {
	r := &run{cluster: cluster, plan: plan, options: options, slots: make(chan struct{}, diff.Parallelism)}
	r.result.Done = []Event{}
	if plan.Problems.HasErrors() {
		return r.result, plan.Problems
	}
	err := r.run(ctx)
	slices.SortFunc(r.result.Done, func(a, b Event) int { return a.Object.Compare(b.Object) })
	return r.result, err
}

func (r *run) run(ctx context.Context) error {
	steps := []func(context.Context) error{
		r.probeOperator, r.growSet, r.runStages, r.shrinkSet, r.confirmSetDeleted, r.confirmAdoptions,
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) runStages(ctx context.Context) error {
	var failure error
	for _, stage := range stagesOf(r.plan) {
		failure = r.runStage(ctx, stage)
		if failure != nil {
			break
		}
	}
	// Also a run that failed may have written members.
	return cmp.Or(failure, r.coverWrites(ctx))
}

// stagesOf puts writes in the order of their kinds, and then deletions in the reverse order.
func stagesOf(plan *diff.Plan) [][]*diff.Change {
	const writeStages = 4
	stages := make([][]*diff.Change, 2*writeStages+2)
	for i := range plan.Changes {
		change := &plan.Changes[i]
		stage := 1 + change.Object.Stage()
		switch {
		case change.Action == diff.Unchanged:
			continue
		case change.Steps.Last:
			stage = len(stages) - 1
		case change.Action == diff.Delete && change.Object.Kind == "HorizontalPodAutoscaler":
			stage = 0 // It would undo the count that its Deployment is about to state.
		case change.Action == diff.Delete:
			stage = 2*writeStages - change.Object.Stage()
		}
		stages[stage] = append(stages[stage], change)
	}
	return stages
}

func (r *run) runStage(ctx context.Context, changes []*diff.Change) error {
	began := time.Now()
	failures := make([]error, len(changes))
	var running sync.WaitGroup
	for i, change := range changes {
		// A held rollout takes its slot only when it is free to go.
		if change.Steps.Hold == nil {
			r.slots <- struct{}{}
		}
		running.Go(func() {
			defer panics.Recover(&failures[i])
			if change.Steps.Hold != nil {
				r.hold(ctx, change)
				r.slots <- struct{}{}
			}
			defer func() { <-r.slots }()
			if ctx.Err() != nil {
				return
			}
			event, err := r.carryOut(ctx, change, began)
			if err != nil {
				failures[i] = r.explain(change, err)
				return
			}
			r.report(event)
		})
	}
	running.Wait()
	return cmp.Or(context.Cause(ctx), summarize(failures))
}

// summarize keeps a lost API server from filling the screen with one line for each object.
func summarize(failures []error) error {
	const shown = 5
	failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil })
	if more := len(failures) - shown; more > 0 {
		failures = append(failures[:shown], fmt.Errorf("and %d more", more))
	}
	return errors.Join(failures...)
}

// writeError masks its text, and keeps its cause for errors.Is.
type writeError struct {
	text  string
	cause error
}

func (e *writeError) Error() string { return e.text }
func (e *writeError) Unwrap() error { return e.cause }

func (r *run) explain(change *diff.Change, err error) error {
	why := r.plan.Mask(apierror.Explain(change.Object, err))
	return &writeError{fmt.Sprintf("cannot %s %s: %s", change.Action, change.Object, why), err}
}

func (r *run) report(event Event) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if event.Waiting == "" {
		r.result.Done = append(r.result.Done, event)
	}
	if r.options.Report != nil {
		r.options.Report(event)
	}
}
