// Package apply carries out a plan, and watches the services that result.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/apierror"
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
	r := &run{cluster: cluster, plan: plan, options: options, slots: make(chan struct{}, diff.Parallelism), result: Result{Done: []Event{}}}
	if plan.Problems.HasErrors() {
		return r.result, plan.Problems
	}
	err := r.run(ctx)
	slices.SortFunc(r.result.Done, func(a, b Event) int { return a.Object.Compare(b.Object) })
	return r.result, err
}

func (r *run) run(ctx context.Context) error {
	recordVersion, err := r.growSet(ctx)
	if err != nil {
		return err
	}
	for _, stage := range stagesOf(r.plan) {
		if err := r.runStage(ctx, stage); err != nil {
			return err
		}
	}
	if record := r.plan.SetAfter.DeepCopy(); record != nil {
		record.SetResourceVersion(cmp.Or(recordVersion, record.GetResourceVersion()))
		if _, err := r.send(ctx, record, v1alpha1.FieldManager, client.ForceOwnership); err != nil {
			return fmt.Errorf("shrinking the set's record: %w", err)
		}
	}
	return r.confirmAdoptions(ctx)
}

// growSet writes the set's record before any member, and returns its new resource version.
func (r *run) growSet(ctx context.Context) (string, error) {
	record := r.plan.SetBefore
	if record == nil {
		return "", nil
	}
	// The record's own namespace has to come first, though it may be a member.
	home := v1alpha1.Ref{Kind: "Namespace", Name: record.GetNamespace()}
	for _, change := range r.plan.Changes {
		if change.Object == home && change.Action == diff.Create {
			if err := r.write(ctx, &change); err != nil {
				return "", r.explain(&change, err)
			}
		}
	}
	written, err := r.send(ctx, record, v1alpha1.FieldManager, client.ForceOwnership)
	if err != nil {
		return "", fmt.Errorf("recording the set: %w", err)
	}
	return written.GetResourceVersion(), nil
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
	failures := make([]error, len(changes))
	var running sync.WaitGroup
	for i, change := range changes {
		// A held rollout takes its slot only when it is free to go.
		if change.Steps.Hold == nil {
			r.slots <- struct{}{}
		}
		running.Go(func() {
			if change.Steps.Hold != nil {
				r.hold(ctx, change)
				r.slots <- struct{}{}
			}
			defer func() { <-r.slots }()
			if ctx.Err() != nil {
				return
			}
			if err := r.carryOut(ctx, change); err != nil {
				failures[i] = r.explain(change, err)
				return
			}
			r.report(Event{Object: change.Object, Action: change.Action})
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
	return &writeError{fmt.Sprintf("cannot %s %s: %s", change.Action, change.Object, r.plan.Mask(apierror.Explain(change.Object, err))), err}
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
