package health

import (
	"fmt"
	"sync/atomic"
	"time"
)

// SettleTime keeps something that fails only now and then from flooding the log.
const SettleTime = 15 * time.Second

// Condition is a check that is reported with every request. While it holds, that costs no lock.
type Condition struct {
	checks *Checks
	name   string
	// failedAt is in Unix nanoseconds, and 0 while it holds.
	failedAt atomic.Int64
}

// Condition returns one that holds.
func (c *Checks) Condition(name string) *Condition { return &Condition{checks: c, name: name} }

// Fail is logged, so its cause must hold nothing of a request or an answer.
func (c *Condition) Fail(cause error, remedy string) {
	c.failedAt.Store(time.Now().UnixNano())
	c.checks.Set(c.name, fmt.Errorf("%w; %s", cause, remedy))
}

// Failing reports whether it has failed, and not settled since.
func (c *Condition) Failing() bool { return c.failedAt.Load() != 0 }

// Succeed clears a failure that is SettleTime old.
func (c *Condition) Succeed() {
	at := c.failedAt.Load()
	if at != 0 && time.Since(time.Unix(0, at)) >= SettleTime && c.failedAt.CompareAndSwap(at, 0) {
		c.checks.Set(c.name, nil)
	}
}
