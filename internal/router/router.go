// Package router is the OpenAI-compatible proxy behind a ModelRouter.
package router

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/health"
	"github.com/llmkube/llmkube/internal/panics"
	"github.com/llmkube/llmkube/internal/telemetry"
)

// Options are what a router needs besides its spec.
type Options struct {
	Config v1alpha1.RouterConfig
	// Key returns a backend's API key, or "".
	Key func(*v1alpha1.RouterBackend) string
	// Cluster is nil where nothing can be woken.
	Cluster *Cluster
	Audit   io.Writer
	Log     *slog.Logger
}

// Router serves one ModelRouter.
type Router struct {
	spec     *v1alpha1.ModelRouterSpec
	backends []*backend
	byName   map[string]*backend
	rules    []*rule
	budgets  []*budget
	audit    *auditLog
	metrics  *metrics
	log      *slog.Logger
	degraded *health.Checks
	panics   *panics.Reporter

	transport *http.Transport
	maxBody   int64
	// bodies bounds the bytes of all requests that are held for a retry.
	bodies *semaphore.Weighted
	// shadows bounds the copies in flight.
	shadows  chan struct{}
	draining atomic.Bool
}

// New returns a router for a valid spec.
func New(options Options) *Router {
	spec := &options.Config.Spec
	r := &Router{
		spec: spec, byName: map[string]*backend{}, log: options.Log, degraded: health.NewDegraded(options.Log),
		maxBody: 16 << 20, shadows: make(chan struct{}, 64),
		transport: &http.Transport{
			DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
			TLSHandshakeTimeout: 10 * time.Second, ForceAttemptHTTP2: true,
			// llama-server closes idle connections after 5 s.
			MaxIdleConnsPerHost: 256, IdleConnTimeout: 4 * time.Second, DisableCompression: true,
		},
	}
	r.metrics = newMetrics(r.degraded)
	r.panics = &panics.Reporter{Log: r.log, Count: r.metrics.panics.Inc}
	r.audit = newAuditLog(options.Audit, r.newCondition("the audit log"))
	if size := spec.Proxy.MaxRequestSize; size != nil {
		r.maxBody = size.Value()
	}
	r.bodies = semaphore.NewWeighted(4 * max(r.maxBody, 16<<20))
	for i := range spec.Backends {
		b := r.newBackend(&spec.Backends[i], options)
		r.backends, r.byName[b.Name] = append(r.backends, b), b
	}
	for i := range spec.Rules {
		r.rules = append(r.rules, r.newRule(&spec.Rules[i]))
	}
	for _, limit := range spec.Policy.Budgets {
		r.budgets = append(r.budgets, newBudget(limit))
	}
	return r
}

// Serve runs until the context ends. It then accepts requests for a while longer, as
// a Service lags behind its pods, and returns when the last answer is complete.
func (r *Router) Serve(ctx context.Context, listener net.Listener, linger time.Duration) error {
	mux := http.NewServeMux()
	telemetry.Handle(mux, r.metrics.registry, r.ready)
	for _, path := range []string{chatPath, "/v1/completions", "/v1/embeddings", "/v1/rerank"} {
		mux.HandleFunc("POST "+path, r.handle)
	}
	mux.HandleFunc("GET /v1/models", r.listModels)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		(&apiError{http.StatusNotFound, "unknown_url", "no such route or method"}).write(w)
	})
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	keep := func(piece string, loop func(context.Context)) {
		running.Go(func() { r.panics.Keep(life, piece, loop) })
	}
	keep("the audit log", r.audit.run)
	for _, b := range r.backends {
		if b.sleeper != nil {
			keep("waking "+b.Name, b.sleeper.run)
			keep("the access to "+b.Name, b.sleeper.watchAccess)
		} else if b.HealthCheck != nil {
			keep("the health check of "+b.Name, b.watchHealth)
		}
	}
	server := &http.Server{
		Handler: r.guard(mux), ErrorLog: slog.NewLogLogger(r.log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	r.draining.Store(true)
	server.SetKeepAlivesEnabled(false)
	time.Sleep(linger)
	return server.Shutdown(life)
}

func (r *Router) listModels(w http.ResponseWriter, _ *http.Request) {
	type model struct {
		ID      string `json:"id"`
		Object  string `json:"object"`
		Created int64  `json:"created"`
		OwnedBy string `json:"owned_by"`
	}
	list := struct {
		Object string  `json:"object"`
		Data   []model `json:"data"`
	}{Object: "list"}
	for _, b := range r.backends {
		list.Data = append(list.Data, model{ID: cmp.Or(b.DisplayName, b.Name), Object: "model", OwnedBy: "llmkube"})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(list) // The client may be gone.
}

// apiError is an answer in the shape of OpenAI's errors.
type apiError struct {
	status        int
	code, message string
}

func (e *apiError) Error() string { return e.message }

func (e *apiError) json() []byte {
	var body struct {
		Error struct {
			Message string  `json:"message"`
			Type    string  `json:"type"`
			Param   *string `json:"param"`
			Code    string  `json:"code"`
		} `json:"error"`
	}
	body.Error.Message, body.Error.Code, body.Error.Type = e.message, e.code, "invalid_request_error"
	if e.status >= http.StatusInternalServerError {
		body.Error.Type = "server_error"
	} else if e.status == http.StatusTooManyRequests {
		body.Error.Type = "rate_limit_error"
	}
	text, _ := json.Marshal(body) // Plain data always marshals.
	return text
}

func (e *apiError) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(e.status)
	_, _ = w.Write(e.json()) // The client may be gone.
}

var (
	errTimeout     = &apiError{http.StatusGatewayTimeout, "timeout", "the backend did not answer in time"}
	errUnreachable = &apiError{http.StatusServiceUnavailable, "backend_unavailable", "no backend for this request is available"}
	errInternal    = &apiError{http.StatusInternalServerError, "internal_error", "the router failed; its log has the cause"}
	// errGone has nginx's status for a client that hung up. It appears only in the audit log and in metrics.
	errGone = &apiError{499, "client_closed", "the client hung up"}
)

// causeOf tells why a transfer under a context broke.
func causeOf(ctx context.Context) *apiError {
	if known, ok := errors.AsType[*apiError](context.Cause(ctx)); ok {
		return known
	} else if ctx.Err() != nil {
		return errGone
	}
	return errUnreachable
}
