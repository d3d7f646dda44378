package status

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/pause"
)

const idlePoll = 250 * time.Millisecond

// IdleWait is a wait for a server's requests to end, before it is stopped.
type IdleWait struct {
	// Requests counts those that are running or queued.
	Requests func(context.Context) (float64, error)
	// The wait ends Limit after Since. With a negative Limit it lasts until the server is idle.
	Since time.Time
	Limit time.Duration
}

// IdleWait returns a wait, still without its times, for all ready pods of a service.
func (c Observer) IdleWait(namespace, service string, probe v1alpha1.IdleProbe) IdleWait {
	return IdleWait{Requests: func(ctx context.Context) (float64, error) { return c.Requests(ctx, namespace, service, probe) }}
}

// Check asks once, and reports whether to go on waiting. news is empty if the server is idle.
func (w IdleWait) Check(ctx context.Context) (waiting bool, news string) {
	requests, err := w.Requests(ctx)
	switch {
	case err == nil && requests == 0:
		return false, ""
	case errors.Is(err, ErrCannotAsk):
		return false, "not waiting for idle, as " + err.Error()
	case w.Limit >= 0 && time.Since(w.Since) >= w.Limit:
		return false, fmt.Sprintf("not idle after %s; rolling out anyway", w.Limit)
	case err != nil:
		return true, "waiting for idle: " + err.Error()
	}
	return true, fmt.Sprintf("waiting up to %s for requests in flight to finish", w.Limit)
}

// AwaitIdle checks until the wait or the context ends, and passes on each change of the news.
// A loop with a queue calls Check instead, so that a busy server takes up no worker.
func AwaitIdle(ctx context.Context, wait IdleWait, say func(news string)) {
	for said := ""; ctx.Err() == nil; pause.For(ctx, idlePoll) {
		waiting, news := wait.Check(ctx)
		if news != "" && news != said {
			said = news
			say(news)
		}
		if !waiting {
			return
		}
	}
}
