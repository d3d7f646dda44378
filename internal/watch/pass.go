package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/apply"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/specs"
	"github.com/llmkube/llmkube/internal/status"
	"github.com/llmkube/llmkube/reconcile"
)

const (
	passTimeout = 3 * time.Minute
	holdPoll    = 2 * time.Second
	// A writer that undoes this many repairs within fightWindow is left alone for a while.
	fightRepairs = 5
	fightWindow  = 30 * time.Second
)

// record is what is remembered of a spec between passes. Only its own pass writes it.
type record struct {
	// version changes with the spec.
	version string
	// serves names its service, if it has one.
	serves string
	// generation is that of the custom resource in the last pass.
	generation int64
	err        error
	// waiting and waitingReason say why a change is held back.
	waiting, waitingReason string
	heldSince              time.Time
	repairs                []time.Time
	truce                  time.Duration
	truceUntil             time.Time
	// said keeps a finding from being logged on every pass.
	said string
}

func (c *controller) recordOf(key v1alpha1.Ref) (r record, unusable error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if stored := c.records[key]; stored != nil {
		r = *stored
	}
	return r, c.unusable
}

func (c *controller) store(key v1alpha1.Ref, r *record) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.records[key] = r; r == nil {
		delete(c.records, key)
	}
}

// pass runs the function that apply runs, for one spec.
func (c *controller) pass(ctx context.Context, key v1alpha1.Ref) (again time.Duration, err error) {
	r, unusable := c.recordOf(key)
	if unusable != nil {
		return 0, nil // poll starts all passes when that ends.
	}
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	if key == pruneKey {
		return c.prune(ctx)
	}
	u, exists := c.source.load(ctx, key)
	if !exists {
		c.store(key, nil)
		return 0, nil
	}

	began, options := time.Now(), c.plan
	if u.resource != nil {
		r.generation = u.resource.GetGeneration()
		options.Controller = &metav1.OwnerReference{
			APIVersion: v1alpha1.GroupVersion.String(), Kind: key.Kind, Name: key.Name, UID: u.resource.GetUID(),
			Controller: new(true), BlockOwnerDeletion: new(false),
		}
	}
	target := recordingTarget{reconcile.Cluster{Access: c.access, PlanOptions: options}, c}
	r.waiting, r.waitingReason = "", ""
	outcome, err := reconcile.Pass(ctx, u, target, reconcile.Options{Until: reconcile.Apply, Approve: func(outcome reconcile.Outcome) error {
		again = cmp.Or(r.keepPeace(outcome), r.holdRestarts(ctx, c.access, outcome.Plan))
		return nil
	}})
	if errors.Is(ctx.Err(), context.Canceled) {
		return 0, nil
	}
	if outcome.Plan != nil {
		r.serves = ""
		for _, change := range outcome.Plan.Changes {
			if change.Action != diff.Delete {
				r.serves = cmp.Or(r.serves, change.Service)
			}
		}
	}
	if r.err = err; err == nil && u.held != nil {
		r.err = u.held
	}
	c.tell(key, &r, outcome, began)
	c.store(key, &r)
	c.reports.Add(key, reportDelay)
	if reasonOf(err) == string(v1alpha1.ClassIncomplete) {
		return c.Timing.Incomplete, nil
	}
	if err == nil && !specs.IsSpec(key) {
		err = c.cache.FollowMetadata(ctx, outcome.Objects[0].GroupVersionKind(), c.onOther)
	}
	return again, err
}

func (c *controller) onOther(object v1alpha1.Ref) { c.passes.Add(object, 0) }

// reasonOf names an error's class, for metrics and conditions.
func reasonOf(err error) string {
	if problems, ok := errors.AsType[v1alpha1.Problems](err); ok {
		return cmp.Or(string(problems.Class()), "InvalidSpec")
	} else if err != nil {
		return string(v1alpha1.ClassTransient)
	}
	return ""
}

// tell logs and counts a pass.
func (c *controller) tell(key v1alpha1.Ref, r *record, outcome reconcile.Outcome, began time.Time) {
	result := "unchanged"
	for _, done := range outcome.Result.Done {
		result = "changed"
		c.log.Info("applied", "spec", key.String(), "object", done.Object.String(), "action", done.Action)
	}
	var news []string
	for _, problem := range outcome.Problems {
		if problem.Severity == v1alpha1.SeverityWarning {
			news = append(news, problem.Text())
		}
	}
	level := c.log.Warn
	switch {
	case r.err != nil:
		result, level, news = "error", c.log.Error, []string{outcome.Plan.Mask(r.err.Error())}
		c.Metrics.Failures.WithLabelValues(c.cluster, reasonOf(r.err)).Inc()
	case r.waiting != "":
		result, news = "waiting", append(news, r.waiting)
	}
	c.Metrics.Pass(c.cluster, result, began)
	if text := strings.Join(news, "; "); text != r.said {
		if r.said = text; text != "" {
			level(text, "spec", key.String())
		}
	}
}

// withhold turns a change into none, for this pass.
func withhold(change *diff.Change) { change.Action, change.Steps.Hold = diff.Unchanged, nil }

// holdRestarts asks busy pods once, and leaves the waiting to the queue.
func (r *record) holdRestarts(ctx context.Context, access apply.Cluster, plan *diff.Plan) time.Duration {
	for i := range plan.Changes {
		change := &plan.Changes[i]
		hold := change.Steps.Hold
		if change.Steps.Hold = nil; hold == nil {
			continue
		}
		if r.heldSince.IsZero() {
			r.heldSince = time.Now()
		}
		wait := status.Observer(access).IdleWait(change.Object.Namespace, change.Service, hold.Probe)
		wait.Since, wait.Limit = r.heldSince, time.Duration(hold.Seconds)*time.Second
		if waiting, _ := wait.Check(ctx); waiting {
			withhold(change)
			r.waiting, r.waitingReason = "the restart waits for requests in flight to finish", "WaitingForIdle"
			return holdPoll
		}
	}
	r.heldSince = time.Time{}
	return 0
}

// keepPeace backs off from a writer that undoes every repair. An edit of the spec ends the truce.
func (r *record) keepPeace(outcome reconcile.Outcome) time.Duration {
	if version := hashOf(outcome.Objects); version != r.version {
		r.version, r.repairs, r.truce, r.truceUntil = version, nil, 0, time.Time{}
		return 0
	}
	plan := outcome.Plan
	if !plan.HasChanges() || !r.heldSince.IsZero() {
		return 0
	}
	if time.Now().After(r.truceUntil) {
		r.repairs = append(slices.DeleteFunc(slices.Clone(r.repairs), func(at time.Time) bool { return time.Since(at) > fightWindow }), time.Now())
		if len(r.repairs) <= fightRepairs {
			return 0
		}
		r.truce = min(max(2*r.truce, fightWindow), 10*time.Minute)
		r.repairs, r.truceUntil = nil, time.Now().Add(r.truce)
	}
	rival := "another writer keeps changing or deleting its objects"
	for i := range plan.Changes {
		for _, overruled := range plan.Changes[i].Overruled {
			rival = fmt.Sprintf("%s keeps undoing %s of %s", overruled.Manager, strings.Join(overruled.Fields, ", "), plan.Changes[i].Object)
		}
		withhold(&plan.Changes[i])
	}
	r.waiting, r.waitingReason = rival+"; backing off", reasonContested
	return time.Until(r.truceUntil) + time.Millisecond
}

const reasonContested = "Contested"

// recordingTarget lets one pass at a time grow the set's record, as each knows only its own kinds.
type recordingTarget struct {
	reconcile.Cluster
	controller *controller
}

func (t recordingTarget) Plan(ctx context.Context, desired diff.Desired) (*diff.Plan, error) {
	plan, err := t.Cluster.Plan(ctx, desired)
	if err != nil || plan.SetBefore == nil || plan.Problems.HasErrors() {
		return plan, err
	}
	t.controller.recording.Lock()
	defer t.controller.recording.Unlock()
	if plan, err = t.Cluster.Plan(ctx, desired); err != nil {
		return nil, err
	}
	_, err = t.Apply(ctx, &diff.Plan{SetBefore: plan.SetBefore})
	plan.SetBefore = nil
	return plan, err
}
