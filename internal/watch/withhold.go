package watch

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/status"
)

const (
	idlePoll = 2 * time.Second
	// A writer that undoes more than maxRepairs within repairWindow is left alone for a while.
	maxRepairs   = 5
	repairWindow = 30 * time.Second
	maxBackoff   = 10 * time.Minute

	reasonIdle        = "WaitingForIdle"
	reasonContested   = "Contested"
	reasonUnconfirmed = "Unconfirmed"
)

// withhold turns a change into none, for this pass.
func withhold(change *diff.Change) { change.Action, change.Steps.Hold = diff.Unchanged, nil }

func withholdAll(plan *diff.Plan) {
	for i := range plan.Changes {
		withhold(&plan.Changes[i])
	}
}

// withholdUnconfirmed keeps a new leader from writing an old version of a spec.
// Its last good one may be older than what another leader has applied, unless the cluster agrees with it.
func (r *record) withholdUnconfirmed(u unit, plan *diff.Plan) waiting {
	if !u.stale || r.confirmed || !plan.HasChanges() {
		return waiting{}
	}
	withholdAll(plan)
	return waiting{reason: reasonUnconfirmed, message: "its last good version is not what runs; mend the input"}
}

// withholdBusy asks busy pods once, and leaves the waiting to the queue.
func (r *record) withholdBusy(ctx context.Context, cluster status.Observer, plan *diff.Plan) waiting {
	for i := range plan.Changes {
		change := &plan.Changes[i]
		hold := change.Steps.Hold
		if hold == nil {
			continue
		}
		change.Steps.Hold = nil
		if r.idleSince.IsZero() {
			r.idleSince = time.Now()
		}
		wait := cluster.IdleWait(change.Object.Namespace, change.Service, hold.Probe)
		wait.Since, wait.Limit = r.idleSince, time.Duration(hold.Seconds)*time.Second
		if busy, _ := wait.Check(ctx); busy {
			withhold(change)
			return waiting{reasonIdle, "the restart waits for requests in flight to finish", idlePoll}
		}
	}
	r.idleSince = time.Time{}
	return waiting{}
}

// backoff counts the repairs of one version of a spec.
type backoff struct {
	repairs []time.Time
	length  time.Duration
	until   time.Time
}

// withholdContested backs off from a writer that undoes every repair. An edit of the spec ends that.
func (r *record) withholdContested(version string, plan *diff.Plan) waiting {
	if version != r.version {
		r.version, r.backoff = version, backoff{}
		return waiting{}
	}
	if !plan.HasChanges() || !r.idleSince.IsZero() || r.backoff.allowsRepair() {
		return waiting{}
	}
	rival := "another writer keeps changing or deleting its objects"
	for _, change := range plan.Changes {
		for _, overruled := range change.Overruled {
			rival = fmt.Sprintf("%s keeps undoing %s of %s", overruled.Manager, strings.Join(overruled.Fields, ", "), change.Object)
		}
	}
	withholdAll(plan)
	return waiting{reasonContested, rival + "; backing off", time.Until(r.backoff.until) + time.Millisecond}
}

func (b *backoff) allowsRepair() bool {
	now := time.Now()
	if now.Before(b.until) {
		return false
	}
	recent := slices.DeleteFunc(slices.Clone(b.repairs), func(at time.Time) bool { return now.Sub(at) > repairWindow })
	b.repairs = append(recent, now)
	if len(b.repairs) <= maxRepairs {
		return true
	}
	b.length = min(max(2*b.length, repairWindow), maxBackoff)
	b.repairs, b.until = nil, now.Add(b.length)
	return false
}
