package apply

import (
	"context"
	"time"

	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/status"
)

// hold returns when a Deployment's pods are idle, or the time for that is up.
func (r *run) hold(ctx context.Context, change *diff.Change) {
	wait := status.Observer(r.cluster).IdleWait(change.Object.Namespace, change.Service, change.Steps.Hold.Probe)
	wait.Since, wait.Limit = time.Now(), time.Duration(change.Steps.Hold.Seconds)*time.Second
	status.AwaitIdle(ctx, wait, func(news string) {
		r.report(Event{Object: change.Object, Action: change.Action, Waiting: r.plan.Mask(news)})
	})
}
