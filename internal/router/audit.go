package router

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/llmkube/llmkube/internal/health"
	"github.com/llmkube/llmkube/internal/pause"
	"github.com/llmkube/llmkube/internal/telemetry"
)

const teamHeader = "X-Llmkube-Team"

// entry is one line of the audit log.
type entry struct {
	Time           time.Time `json:"time"`
	Path           string    `json:"path"`
	Model          string    `json:"model"`
	Team           string    `json:"team,omitempty"`
	Classification string    `json:"classification,omitempty"`
	Rule           string    `json:"rule,omitempty"`
	Backend        string    `json:"backend,omitempty"`
	Tier           string    `json:"tier,omitempty"`
	Shadow         bool      `json:"shadow,omitempty"`
	Attempts       int       `json:"attempts"`
	Status         int       `json:"status"`
	Error          string    `json:"error,omitempty"`

	PromptTokens     int64   `json:"promptTokens"`
	CompletionTokens int64   `json:"completionTokens"`
	Estimated        bool    `json:"estimated,omitempty"`
	USD              float64 `json:"usd,omitempty"`
	RequestBytes     int     `json:"requestBytes"`
	ResponseBytes    int     `json:"responseBytes"`
	FirstTokenMillis float64 `json:"firstTokenMs"`
	DurationMillis   float64 `json:"durationMs"`
	Body             string  `json:"body,omitempty"`

	backend    *backend
	firstToken time.Duration
	// events is set for a stream, of which chunks have been seen.
	events bool
	chunks int64
}

// record completes an entry, and gives it to the budgets, the metrics and the audit log.
func (r *Router) record(q *request, e *entry) {
	took := time.Since(e.Time)
	short := func(text string) string { return text[:min(len(text), 256)] }
	e.Path, e.Model, e.RequestBytes = q.path, short(q.model), q.size
	e.Team, e.Classification = short(q.header.Get(teamHeader)), short(strings.Join(q.classes, ","))
	e.FirstTokenMillis, e.DurationMillis = float64(e.firstToken.Microseconds())/1000, float64(took.Microseconds())/1000
	if b := e.backend; b != nil {
		e.Backend, e.Tier = b.Name, "local"
		if b.IsCloud() {
			e.Tier = "cloud"
		}
		// Otherwise hanging up before the count would be free.
		e.Estimated = e.firstToken > 0 && e.PromptTokens+e.CompletionTokens == 0
		if e.Estimated {
			e.PromptTokens, e.CompletionTokens = int64(q.size/4), e.chunks
		}
		e.USD = (float64(e.PromptTokens)*b.promptUSD + float64(e.CompletionTokens)*b.completionUSD) / 1e6
	}
	r.metrics.requests.WithLabelValues(e.Backend, e.Rule, strconv.Itoa(e.Status)).Inc()
	if e.firstToken > 0 {
		for _, budget := range r.budgets {
			budget.charge(q, e)
		}
		r.metrics.tokens.WithLabelValues(e.Backend, "in").Add(float64(e.PromptTokens))
		r.metrics.tokens.WithLabelValues(e.Backend, "out").Add(float64(e.CompletionTokens))
		r.metrics.bytes.WithLabelValues(e.Backend, "in").Add(float64(e.RequestBytes))
		r.metrics.bytes.WithLabelValues(e.Backend, "out").Add(float64(e.ResponseBytes))
		r.metrics.firstToken.WithLabelValues(e.Backend).Observe(e.firstToken.Seconds())
		r.metrics.duration.WithLabelValues(e.Backend).Observe(took.Seconds())
	}
	r.audit.write(e)
}

// auditLog gathers lines for a tenth of a second, which spares a system call for each request.
type auditLog struct {
	mutex   sync.Mutex
	sink    io.Writer
	buffer  *bufio.Writer
	written *condition
}

func newAuditLog(sink io.Writer, written *condition) *auditLog {
	return &auditLog{sink: sink, buffer: bufio.NewWriterSize(sink, 256<<10), written: written}
}

func (a *auditLog) write(e *entry) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	_ = json.NewEncoder(a.buffer).Encode(e) // The next flush reports a failure.
}

func (a *auditLog) run(ctx context.Context) {
	for alive := true; alive; {
		alive = pause.For(ctx, 100*time.Millisecond)
		a.flush()
	}
}

func (a *auditLog) flush() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	pending := a.buffer.Buffered() > 0
	if err := a.buffer.Flush(); err != nil {
		a.written.fail(err, "its lines are lost until there is room, or policy.auditLog.filePath is changed")
		a.buffer.Reset(a.sink)
	} else if pending {
		a.written.succeed()
	}
}

type metrics struct {
	registry                              *prometheus.Registry
	requests, tokens, bytes, wakeFailures *prometheus.CounterVec
	panics                                prometheus.Counter
	firstToken, duration                  *prometheus.HistogramVec
}

func newMetrics(degraded *health.Checks) *metrics {
	registry := telemetry.NewRegistry()
	gauge := prometheus.GaugeOpts{Name: "llmkube_router_degraded", Help: "1 while a backend, a wake or the audit log is failing."}
	promauto.With(registry).NewGaugeFunc(gauge, func() float64 {
		if degraded.Err() != nil {
			return 1
		}
		return 0
	})
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string) *prometheus.HistogramVec {
		options := prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.025, 2, 16)}
		return promauto.With(registry).NewHistogramVec(options, []string{"backend"})
	}
	return &metrics{
		registry: registry,
		requests: counter("llmkube_router_requests_total", "Requests.", "backend", "rule", "status"),
		tokens:   counter("llmkube_router_tokens_total", "Tokens of prompts and completions.", "backend", "direction"),
		bytes:    counter("llmkube_router_bytes_total", "Bytes of requests and answers.", "backend", "direction"),
		wakeFailures: counter("llmkube_router_wake_failures_total", "Failures to claim, scale or start a service.",
			"service", "step"),
		panics:     counter("llmkube_router_panics_total", "Panics, each of which ended one piece of work.").WithLabelValues(),
		firstToken: histogram("llmkube_router_first_token_seconds", "Time to the first byte of an answer."),
		duration:   histogram("llmkube_router_duration_seconds", "Time to its last."),
	}
}
