package router

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/optional"
	"github.com/llmkube/llmkube/internal/router/protocol"
)

// retryAfter is what a client is told whose request could not be held, or not for long enough.
const retryAfter = 5 * time.Second

// holds bounds the requests that wait for a service. To them a restart, a rollback, a wake and a swap are all the same.
type holds struct {
	patience time.Duration
	most     int32
	// news is closed, and replaced, whenever a wait may be over.
	news atomic.Pointer[chan struct{}]

	// free is memory apart from that of uploads. The mutex guards each service's heldBytes too.
	mutex sync.Mutex
	free  int64
}

func newHolds(proxy *v1alpha1.RouterProxy, memory int64) *holds {
	h := &holds{
		patience: optional.Duration(proxy.HoldTimeout, 5*time.Minute), most: *cmp.Or(proxy.MaxHeldRequests, new(int32(1000))),
		free: memory,
	}
	h.news.Store(new(make(chan struct{})))
	return h
}

func (h *holds) ring() { close(*h.news.Swap(new(make(chan struct{})))) }

// take lets a service have at most half of what the others leave, so that one that is down never takes all.
func (h *holds) take(q *request, s *service) bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	size := int64(cap(q.Text))
	if s.heldBytes+size > h.free-size {
		return false
	}
	h.free, s.heldBytes, q.held, q.heldBy = h.free-size, s.heldBytes+size, size, s
	return true
}

func (h *holds) release(q *request) {
	if q.heldBy != nil {
		h.mutex.Lock()
		defer h.mutex.Unlock()
		h.free, q.heldBy.heldBytes, q.heldBy = h.free+q.held, q.heldBy.heldBytes-q.held, nil
	}
}

// hold is one request's wait for one backend.
type hold struct {
	backend *backend
	began   time.Time
	ends    []func()
}

func (b *backend) unavailable(code, why string) *protocol.Error {
	return protocol.NewError(http.StatusServiceUnavailable, code, "the backend "+b.Name+" is not available: "+why).RetryAfter(retryAfter)
}

// crowded closes the connection too, since an idle one takes half the memory of a held request.
func (b *backend) crowded(why string) *protocol.Error {
	refusal := b.unavailable("too_many_held", why)
	refusal.Header.Set("Connection", "close")
	return refusal
}

// beginHold also asks for the service to be started.
func (r *Router) beginHold(q *request, b *backend) (*hold, *protocol.Error) {
	s := b.service
	if s.held.Add(1) > r.holds.most {
		s.held.Add(-1)
		return nil, b.crowded(fmt.Sprintf("%s, and %d requests wait for it already", b.obstacle(), r.holds.most))
	}
	if q.heldBy == nil {
		if !r.holds.take(q, s) {
			s.held.Add(-1)
			return nil, b.crowded(b.obstacle() + ", and the router has no room for more waiting requests")
		}
		q.memory.Release()
	}
	gauge := r.metrics.held.WithLabelValues(b.Name)
	gauge.Inc()
	h := &hold{backend: b, began: time.Now(), ends: []func(){gauge.Dec, func() { s.held.Add(-1) }, s.servers.Await()}}
	if s.starter != nil {
		h.ends = append(h.ends, s.starter.Await())
	}
	return h, nil
}

func (b *backend) obstacle() string {
	why, _ := b.service.servers.Trouble()
	if starter := b.service.starter; starter != nil {
		return cmp.Or(starter.Obstacle(), why)
	}
	return why
}

// hopeless returns nil while it is worth waiting for a backend, for a request that has done so since some time.
func (b *backend) hopeless(since, deadline time.Time) *protocol.Error {
	s := b.service
	if s.starter != nil {
		if why := s.starter.Failure(since); why != "" {
			return b.unavailable("wake_failed", why)
		}
	}
	switch why, passing := s.servers.Trouble(); {
	case !passing:
		return b.unavailable("backend_unavailable", why)
	case s.hint().Stopped:
		return b.unavailable("backend_unavailable", "it is suspended, or has replicas: 0")
	case time.Since(since) >= s.patience || !time.Now().Before(deadline):
		return b.unavailable("backend_unavailable", fmt.Sprintf("%s, after %s", b.obstacle(), time.Since(since).Round(time.Second)))
	}
	return nil
}

// wait returns on news, or when it is time to give up.
func (h *hold) wait(ctx context.Context, news <-chan struct{}, since, deadline time.Time) {
	limit := time.NewTimer(min(h.backend.service.patience-time.Since(since), time.Until(deadline)))
	defer limit.Stop()
	select {
	case <-news:
	case <-limit.C:
	case <-ctx.Done():
	}
}

// end may be called on nil.
func (h *hold) end(e *entry) {
	if h == nil {
		return
	}
	e.HeldMillis += millis(time.Since(h.began))
	for _, end := range h.ends {
		end()
	}
}
