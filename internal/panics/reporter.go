package panics

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/llmkube/llmkube/internal/pause"
)

const (
	restartDelay   = time.Second
	repeatInterval = 5 * time.Minute
)

// Reporter counts every panic, and logs those of one piece of work at most every five minutes.
type Reporter struct {
	Log   *slog.Logger
	Count func()

	mutex    sync.Mutex
	loggedAt map[string]time.Time
}

// Report returns whether an error is a panic. It ignores any other.
func (r *Reporter) Report(piece string, err error) bool {
	caught, ok := errors.AsType[*Error](err)
	if !ok {
		return false
	}
	r.Count()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.loggedAt == nil {
		r.loggedAt = map[string]time.Time{}
	}
	if time.Since(r.loggedAt[piece]) > repeatInterval {
		r.loggedAt[piece] = time.Now()
		r.Log.Error("panic", "in", piece, "error", caught.Error(), "stack", caught.Stack)
	}
	return true
}

// Run does some work, and returns whether it panicked.
func (r *Reporter) Run(piece string, work func()) bool {
	return r.Report(piece, Guard(func() error {
		work()
		return nil
	})())
}

// Keep runs a loop, and starts it again after a panic until the context ends.
func (r *Reporter) Keep(ctx context.Context, piece string, loop func(context.Context)) {
	for r.Run(piece, func() { loop(ctx) }) && pause.For(ctx, restartDelay) {
		continue
	}
}
