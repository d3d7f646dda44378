package pause

import (
	"context"
	"time"
)

// Bell ends the pause of one loop early. A ring while that works ends its next pause.
type Bell chan struct{}

// NewBell returns one that has not rung.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// For waits for a ring or a time, and reports whether the context lasted.
func (b Bell) For(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-b:
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}
