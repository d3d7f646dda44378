package router

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/llmkube/llmkube/internal/optional"
)

func (r *Router) handle(w http.ResponseWriter, incoming *http.Request) {
	ctx, cancel := context.WithTimeoutCause(incoming.Context(), r.spec.Proxy.Timeout(), errTimeout)
	defer cancel()
	q, entry := &request{path: incoming.URL.Path, header: incoming.Header}, &entry{Time: time.Now()}
	defer r.record(q, entry)
	defer r.release(q)
	// Only a panic leaves this in place.
	failure := errInternal
	r.panics.Run("a request", func() {
		refused := r.read(ctx, w, incoming, q)
		if refused == nil {
			refused = r.dispatch(ctx, w, q, entry)
		}
		failure = refused
	})
	if failure == nil {
		return
	}
	entry.Error = failure.code
	switch {
	case entry.Status == 0:
		entry.Status = failure.status
		failure.write(w)
	case entry.events:
		_, _ = w.Write(slices.Concat([]byte("\ndata: "), failure.json(), []byte("\n\n"))) // The client may be gone.
	default:
		panic(http.ErrAbortHandler) // Half an answer must not look whole.
	}
}

func (r *Router) dispatch(ctx context.Context, w http.ResponseWriter, q *request, entry *entry) *apiError {
	route := r.route(q)
	entry.Rule = route.rule
	if r.spec.Policy.AuditLog.IncludeRequestBody {
		entry.Body = string(q.body[:min(len(q.body), 64<<10)])
	}
	if len(route.tries) == 0 {
		return &apiError{http.StatusNotFound, "model_not_found", "no rule or default route takes this request"}
	}
	for _, budget := range r.budgets {
		if wait := budget.spentFor(q, route.rule); wait > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int(wait.Seconds())+1))
			return &apiError{http.StatusTooManyRequests, "budget_exceeded", "the budget " + budget.Name + " is spent"}
		}
	}
	for _, b := range route.shadows {
		r.shadow(ctx, b, *q, route)
	}
	failure := errUnreachable
	for _, b := range route.tries {
		if !b.accepts(q) || !b.admits() {
			continue
		}
		failure = r.try(ctx, w, b, q, route, entry)
		final := failure == nil || failure.status < http.StatusInternalServerError && failure.status != http.StatusTooManyRequests
		if final || entry.Status != 0 || ctx.Err() != nil {
			break
		}
	}
	return failure
}

// shadow sends a copy whose answer is dropped, unless the router is short of room for it.
func (r *Router) shadow(ctx context.Context, b *backend, q request, route route) {
	if !b.accepts(&q) || !b.admits() || !r.bodies.TryAcquire(q.held) {
		return
	}
	select {
	case r.shadows <- struct{}{}:
	default:
		r.release(&q)
		return
	}
	q.header = q.header.Clone()
	go r.panics.Run("a shadow copy", func() {
		defer func() { <-r.shadows }()
		ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), r.spec.Proxy.Timeout(), errTimeout)
		defer cancel()
		entry := &entry{Time: time.Now(), Rule: route.rule, Shadow: true}
		defer r.record(&q, entry)
		defer r.release(&q)
		if failure := r.try(ctx, discard{}, b, &q, route, entry); failure != nil {
			entry.Status, entry.Error = cmp.Or(entry.Status, failure.status), failure.code
		}
	})
}

type discard struct{}

func (discard) Header() http.Header            { return http.Header{} }
func (discard) WriteHeader(int)                {}
func (discard) Write(data []byte) (int, error) { return len(data), nil }

// try gives one backend its turn. entry.Status is set once the client has got a byte.
func (r *Router) try(ctx context.Context, w http.ResponseWriter, b *backend, q *request, route route, entry *entry) *apiError {
	entry.backend, entry.Attempts = b, entry.Attempts+1
	if b.sleeper == nil {
		return r.exchange(ctx, w, b, q, route, entry)
	}
	defer b.sleeper.use()()
	// It may have been scaled down a moment after it was last seen awake.
	for again := true; ; again = false {
		if failure := b.sleeper.wake(ctx); failure != nil {
			if ctx.Err() == nil {
				b.skip()
			}
			return failure
		}
		failure := r.exchange(ctx, w, b, q, route, entry)
		if failure == nil || failure.status != http.StatusServiceUnavailable || entry.Status != 0 || !again {
			return failure
		}
		b.skippedUntil.Store(0)
		b.sleeper.seenAwake.Store(0)
	}
}

func (r *Router) exchange(
	outer context.Context, w http.ResponseWriter, b *backend, q *request, route route, entry *entry,
) *apiError {
	ctx, cancel := context.WithCancelCause(outer)
	defer cancel(nil)
	silence := time.AfterFunc(min(route.firstByte, optional.Duration(b.Timeout, route.firstByte)), func() { cancel(errTimeout) })
	defer silence.Stop()
	broken := func(err error) *apiError {
		if outer.Err() == nil {
			b.failed(cmp.Or(context.Cause(ctx), err), b.remedy())
		}
		return causeOf(ctx)
	}
	began := time.Now()
	response, err := b.send(ctx, http.MethodPost, q.path, q.header, q.bodyFor(b))
	if err != nil {
		return broken(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return b.refusal(response)
	}
	answer := readers.Get().(*bufio.Reader)
	defer readers.Put(answer)
	defer answer.Reset(nil)
	answer.Reset(response.Body)
	if _, err := answer.Peek(1); err != nil {
		return broken(err)
	}
	b.answered(time.Since(began))
	r.release(q)
	contentType := response.Header.Get("Content-Type")
	entry.Status, entry.firstToken = response.StatusCode, time.Since(entry.Time)
	entry.events = strings.HasPrefix(contentType, "text/event-stream")
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Llmkube-Backend", b.Name)
	if entry.events {
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("X-Accel-Buffering", "no")
	}
	w.WriteHeader(response.StatusCode)
	if deadline, ok := ctx.Deadline(); ok {
		// A client that stops reading must not hold a backend for ever.
		_ = http.NewResponseController(w).SetWriteDeadline(deadline.Add(time.Second))
	}
	gap := optional.Duration(r.spec.Proxy.TokenGapTimeout, time.Minute)
	relay := relay{to: w, entry: entry, keepUsage: q.wantsUsage, silence: silence, gap: gap}
	if clientGone, err := relay.copy(answer); clientGone {
		return errGone
	} else if err != nil {
		return broken(err)
	}
	return nil
}

// refusal restates a backend's error. A provider's words on a refused key may quote parts of it.
func (b *backend) refusal(response *http.Response) *apiError {
	status := response.StatusCode
	switch {
	case status < http.StatusBadRequest, status == http.StatusUnauthorized, status == http.StatusForbidden:
		b.failed(statusError(response), "check its address and its key")
		message := "the backend " + b.Name + " answered the router with " + strconv.Itoa(status)
		return &apiError{http.StatusBadGateway, "backend_refused", message}
	case status >= http.StatusInternalServerError:
		b.failed(statusError(response), b.remedy())
	default:
		b.skippedUntil.Store(0)
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	var body struct {
		Message string
		Error   struct {
			Message string
			Code    json.RawMessage
		}
	}
	_ = json.Unmarshal(text, &body) // What is no such JSON gets a plain message.
	failure := &apiError{status, "backend_error", cmp.Or(body.Error.Message, body.Message, http.StatusText(status))}
	if bytes.HasPrefix(body.Error.Code, []byte(`"`)) {
		_ = json.Unmarshal(body.Error.Code, &failure.code)
	}
	if b.key != "" {
		failure.message = strings.ReplaceAll(failure.message, b.key, "***")
	}
	return failure
}
