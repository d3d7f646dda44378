package watch

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/llmkube/llmkube/diff"
)

const (
	// A writer that undoes more than maxRepairs within repairWindow is left alone for a while.
	maxRepairs   = 5
	repairWindow = 30 * time.Second
	maxBackoff   = 10 * time.Minute

	reasonIdle        = "WaitingForIdle"
	reasonContested   = "Contested"
	reasonUnconfirmed = "Unconfirmed"
)

// withhold turns a change into none, for this pass.
func withhold(change *diff.Change) { change.Action, change.Steps.Rollout = diff.Unchanged, nil }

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

// backoff counts the writes of one version of a spec.
type backoff struct {
	writes []time.Time
	length time.Duration
	until  time.Time
}

// withholdContested backs off from a writer that undoes every repair. An edit of the spec ends that.
func (r *record) withholdContested(plan *diff.Plan) waiting {
	if !plan.HasChanges() || !time.Now().Before(r.backoff.until) {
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

// countWrite begins a pause once there have been too many. The first of a version is no repair.
func (b *backoff) countWrite() {
	now := time.Now()
	recent := slices.DeleteFunc(slices.Clone(b.writes), func(at time.Time) bool { return now.Sub(at) > repairWindow })
	if b.writes = append(recent, now); len(b.writes) > maxRepairs {
		b.length = min(max(2*b.length, repairWindow), maxBackoff)
		b.writes, b.until = nil, now.Add(b.length)
	}
}
