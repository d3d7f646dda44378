package router

import (
	"errors"
	"net/http"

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
		// Closing an idle connection could cross with its next request, so each is told with an answer.
		if r.draining.Load() {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, incoming)
	})
}
