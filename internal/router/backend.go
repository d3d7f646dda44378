package router

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/optional"
	"github.com/llmkube/llmkube/internal/pause"
)

type backend struct {
	*v1alpha1.RouterBackend
	url, healthPath, model, key string
	promptUSD, completionUSD    float64
	transport                   http.RoundTripper
	// sleeper is nil unless the backend may have to be woken.
	sleeper *sleeper

	quarantine time.Duration
	// skippedUntil is in Unix nanoseconds, and 0 outside quarantine.
	skippedUntil atomic.Int64
	unhealthy    atomic.Bool
	// answering is about requests, and probed about its health check.
	answering, probed *condition

	mutex     sync.Mutex
	latencies [100]latency
	next      int
}

type latency struct {
	at   time.Time
	took time.Duration
}

func (r *Router) newBackend(spec *v1alpha1.RouterBackend, options Options) *backend {
	b := &backend{
		RouterBackend: spec, transport: r.transport,
		quarantine: optional.Duration(r.spec.Proxy.QuarantineDuration, 15*time.Second),
		answering:  r.newCondition("backend " + spec.Name), probed: r.newCondition("the health check of " + spec.Name),
	}
	b.promptUSD, _ = strconv.ParseFloat(spec.CostPerMillionTokens.PromptUSD, 64) // No price is a price of 0.
	b.completionUSD, _ = strconv.ParseFloat(spec.CostPerMillionTokens.CompletionUSD, 64)
	if external := spec.External; external != nil {
		b.url, b.healthPath, b.model, b.key = external.BaseURL(), "/v1/models", external.Model, options.Key(spec)
		if spec.IsCloud() {
			proxied := r.transport.Clone()
			proxied.Proxy, proxied.IdleConnTimeout, b.transport = http.ProxyFromEnvironment, time.Minute, proxied
		}
		return b
	}
	name := spec.InferenceServiceRef.Name
	service := options.Config.Services[name]
	b.url, b.healthPath, b.model = service.URL, service.HealthPath, service.Model
	if service.Sleep != nil && options.Cluster != nil {
		answers := func(ctx context.Context) bool { return b.probe(ctx, b.healthPath, 500*time.Millisecond) == nil }
		b.sleeper = newSleeper(r, options.Cluster, name, *service.Sleep, answers)
	}
	return b
}

// accepts is the one gate that every request passes on its way to a backend, whatever chose it.
func (b *backend) accepts(q *request) bool {
	chatOnly := b.External != nil && b.External.Provider == "anthropic"
	return (!q.sensitive || !b.IsCloud()) && (!chatOnly || q.path == chatPath)
}

// admits lets one request through when a quarantine ends. Its success lifts it.
func (b *backend) admits() bool {
	until, now := b.skippedUntil.Load(), time.Now()
	if b.unhealthy.Load() {
		return false
	}
	return until == 0 || until < now.UnixNano() && b.skippedUntil.CompareAndSwap(until, now.Add(b.quarantine).UnixNano())
}

func (b *backend) skip() { b.skippedUntil.Store(time.Now().Add(b.quarantine).UnixNano()) }

// failed begins a quarantine. The cause is logged, so it must hold nothing of a request or an answer.
func (b *backend) failed(cause error, remedy string) {
	b.skip()
	b.answering.fail(cause, remedy)
}

func (b *backend) remedy() string {
	if b.External != nil {
		return "check the provider, and its external.url"
	}
	return "see llmkube status for the service " + b.InferenceServiceRef.Name
}

func (b *backend) answered(took time.Duration) {
	b.skippedUntil.Store(0)
	b.answering.succeed()
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.latencies[b.next], b.next = latency{time.Now(), took}, (b.next+1)%len(b.latencies)
}

// slowerThan judges the P95 of the last minute, so that a backend that is avoided gets another chance.
func (b *backend) slowerThan(limit time.Duration) bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	since, recent, slow := time.Now().Add(-time.Minute), 0, 0
	for _, sample := range b.latencies {
		if sample.at.After(since) {
			if recent++; sample.took > limit {
				slow++
			}
		}
	}
	return slow*20 > recent
}

// passedHeaders are all that a backend learns of a client's headers.
var passedHeaders = []string{"Accept", "Traceparent", "Tracestate", "X-Request-Id"}

// send follows no redirect, which could carry a key or a sensitive request elsewhere.
func (b *backend) send(ctx context.Context, method, path string, client http.Header, body []byte) (*http.Response, error) {
	// The transport keeps its request while the answer streams; the body must not stay with it.
	content := &spentReader{bytes.NewReader(body)}
	outgoing, err := http.NewRequestWithContext(ctx, method, b.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if len(body) > 16<<10 {
		outgoing.Body, outgoing.GetBody = io.NopCloser(content), nil
	}
	outgoing.Header.Set("Content-Type", "application/json")
	for _, name := range passedHeaders {
		if values := client[name]; values != nil {
			outgoing.Header[name] = values
		}
	}
	if b.key != "" {
		outgoing.Header.Set("Authorization", "Bearer "+b.key)
		if b.External.Provider == "anthropic" {
			outgoing.Header.Set("X-Api-Key", b.key)
			outgoing.Header.Set("Anthropic-Version", "2023-06-01")
		}
	}
	return b.transport.RoundTrip(outgoing)
}

// spentReader lets go of its bytes when they have been read.
type spentReader struct{ rest *bytes.Reader }

func (s *spentReader) Read(buffer []byte) (int, error) {
	count, err := s.rest.Read(buffer)
	if s.rest.Len() == 0 {
		s.rest.Reset(nil)
	}
	return count, err
}

func (b *backend) probe(ctx context.Context, path string, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	response, err := b.send(ctx, http.MethodGet, path, nil, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return statusError(response)
	}
	return nil
}

func statusError(response *http.Response) error {
	return fmt.Errorf("it answered with %d", response.StatusCode)
}

func (b *backend) watchHealth(ctx context.Context) {
	seconds := func(stated *int32, otherwise int32) time.Duration {
		return time.Duration(*cmp.Or(stated, &otherwise)) * time.Second
	}
	for check, alive := b.HealthCheck, true; alive; alive = pause.For(ctx, seconds(check.IntervalSeconds, 10)) {
		err := b.probe(ctx, cmp.Or(check.Path, b.healthPath), seconds(check.TimeoutSeconds, 2))
		b.unhealthy.Store(err != nil)
		if err == nil {
			b.probed.succeed()
		} else if ctx.Err() == nil {
			b.probed.fail(err, b.remedy())
		}
	}
}
