// Package health holds what keeps a loop from its job. The log and /readyz both come from here, so they agree.
package health

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// changeInterval keeps a cause whose text varies, as with a port number, from flooding the log.
	changeInterval = 15 * time.Second
	repeatInterval = 5 * time.Minute
)

// Checks are the named conditions of one loop.
type Checks struct {
	log     *slog.Logger
	message string
	mutex   sync.Mutex
	failing map[string]failure
}

type failure struct {
	cause    error
	logged   string
	loggedAt time.Time
}

// New returns Checks of which none fails.
func New(log *slog.Logger) *Checks {
	return &Checks{log: log, message: "not ready", failing: map[string]failure{}}
}

// NewDegraded returns Checks for failures that leave a loop ready, since it can still do the rest of its job.
func NewDegraded(log *slog.Logger) *Checks {
	return &Checks{log: log, message: "degraded", failing: map[string]failure{}}
}

// Set records the state of a check. A cause should end in its remedy, and hold no secret; nil clears it.
func (c *Checks) Set(name string, cause error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	last, failed := c.failing[name]
	if cause == nil {
		if failed {
			c.log.Info("working again", "check", name)
		}
		delete(c.failing, name)
		return
	}
	last.cause = cause
	age := time.Since(last.loggedAt)
	if age > repeatInterval || age > changeInterval && cause.Error() != last.logged {
		c.log.Error(c.message, "check", name, "error", cause.Error())
		last.logged, last.loggedAt = cause.Error(), time.Now()
	}
	c.failing[name] = last
}

// Err returns all that is failing, or nil.
func (c *Checks) Err() error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	var causes []error
	for _, name := range slices.Sorted(maps.Keys(c.failing)) {
		causes = append(causes, fmt.Errorf("%s: %w", name, c.failing[name].cause))
	}
	return errors.Join(causes...)
}
