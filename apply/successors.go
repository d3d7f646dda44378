package apply

import (
	"context"
	"fmt"
	"slices"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/pause"
	"github.com/llmkube/llmkube/internal/status"
)

// deleteSucceeded makes the deletions that wait for a successor. Those whose successor has failed are left.
func (r *run) deleteSucceeded(ctx context.Context) error {
	waiting := r.changes(func(change *diff.Change) bool { return change.Action == diff.Delete && change.Steps.After != nil })
	said := map[v1alpha1.Ref]string{}
	for len(waiting) > 0 {
		seen := map[v1alpha1.Ref]Status{}
		var due, rest []*diff.Change
		for _, change := range waiting {
			obstacle, err := r.obstacleOf(ctx, change, seen)
			switch {
			case err != nil:
				return r.explain(change, err)
			case obstacle == nil:
				due = append(due, change)
				continue
			case obstacle.Phase != PhaseFailed:
				rest = append(rest, change)
			}
			news := fmt.Sprintf("is kept while its successor %s is %s", obstacle.Object.Name, obstacle.Phase)
			if change.Object.Kind == "Deployment" && said[change.Object] != news {
				said[change.Object] = news
				r.report(Event{Object: change.Object, Action: change.Action, Waiting: news})
			}
		}
		if err := r.runInStages(ctx, due); err != nil || r.options.Queue != nil {
			return err
		}
		if waiting = rest; len(waiting) > 0 && !pause.For(ctx, statusPoll) {
			return context.Cause(ctx)
		}
	}
	return nil
}

// obstacleOf returns a successor that a deletion has to wait for, or nil.
func (r *run) obstacleOf(ctx context.Context, change *diff.Change, seen map[v1alpha1.Ref]Status) (*Status, error) {
	for _, successor := range change.Steps.After {
		if _, known := seen[successor]; !known {
			statuses, err := r.cluster.Observe(ctx, successor.Namespace, successor.Name)
			if err != nil {
				return nil, err
			}
			seen[successor] = Status{Object: successor, Phase: PhaseMissing}
			if i := slices.IndexFunc(statuses, func(s Status) bool { return s.Object == successor }); i >= 0 {
				seen[successor] = statuses[i]
			}
		}
		if s := seen[successor]; !status.LacksRoom(s.Reason, s.Message) && (!s.Settled() || s.Phase == PhaseFailed) {
			return &s, nil
		}
	}
	return nil, nil
}
