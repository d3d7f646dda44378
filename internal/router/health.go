package router

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/llmkube/llmkube/internal/health"
	"github.com/llmkube/llmkube/internal/panics"
)

// ready fails only for a router that is stopping. All replicas share their backends and their rights, so
// leaving the Service for those would take away the backends that work, and the errors that explain the rest.
func (r *Router) ready() error {
	if r.draining.Load() {
		return errors.New("stopping")
	}
	return nil
}

// settleTime keeps something that fails only now and then from flooding the log.
const settleTime = 15 * time.Second

// condition is one thing that can degrade the router. While it holds, it costs a request no lock.
type condition struct {
	checks *health.Checks
	name   string
	// failedAt is in Unix nanoseconds, and 0 while it holds.
	failedAt atomic.Int64
}

func (r *Router) newCondition(name string) *condition {
	return &condition{checks: r.degraded, name: name}
}

func (c *condition) fail(cause error, remedy string) {
	c.failedAt.Store(time.Now().UnixNano())
	c.checks.Set(c.name, fmt.Errorf("%w; %s", cause, remedy))
}

func (c *condition) failing() bool { return c.failedAt.Load() != 0 }

func (c *condition) succeed() {
	at := c.failedAt.Load()
	if at != 0 && time.Since(time.Unix(0, at)) >= settleTime && c.failedAt.CompareAndSwap(at, 0) {
		c.checks.Set(c.name, nil)
	}
}

// guard reports a panic that no handler has caught, and breaks that request's connection.
func (r *Router) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, incoming *http.Request) {
		var err error
		defer func() {
			caught, panicked := errors.AsType[*panics.Error](err)
			if !panicked {
				return
			}
			if cause, _ := caught.Value.(error); !errors.Is(cause, http.ErrAbortHandler) {
				r.panics.Report("a request", err)
			}
			panic(http.ErrAbortHandler)
		}()
		defer panics.Recover(&err)
		next.ServeHTTP(w, incoming)
	})
}
