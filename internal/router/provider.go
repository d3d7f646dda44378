package router

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/health"
	"github.com/llmkube/llmkube/internal/optional"
	"github.com/llmkube/llmkube/internal/pause"
	"github.com/llmkube/llmkube/internal/router/upstream"
)

// provider is a backend outside the cluster. Nothing waits for one: it is skipped for a while after it has failed.
type provider struct {
	endpoint   *upstream.Endpoint
	quarantine time.Duration
	// skippedUntil is in Unix nanoseconds, and 0 outside quarantine.
	skippedUntil atomic.Int64
	unhealthy    atomic.Bool
}

func (r *Router) addProvider(b *backend, key string) {
	transport := &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second, ForceAttemptHTTP2: true,
		// LiteLLM closes idle connections after 5 s.
		MaxIdleConnsPerHost: 256, IdleConnTimeout: 4 * time.Second, DisableCompression: true,
	}
	if b.IsCloud() {
		transport.Proxy, transport.IdleConnTimeout = http.ProxyFromEnvironment, time.Minute
	}
	b.provider = &provider{
		endpoint:   upstream.NewProvider(b.External.BaseURL(), transport),
		quarantine: optional.Duration(r.spec.Proxy.QuarantineDuration, 15*time.Second),
	}
	b.key, b.credentials = key, bearer(key)
	b.model.Store(&b.External.Model)
	if b.External.Provider == "anthropic" {
		b.credentials.Set("Anthropic-Version", "2023-06-01")
		if key != "" {
			b.credentials.Set("X-Api-Key", key)
		}
	}
	if check := checkOf(b.HealthCheck); check != nil {
		name := "the health check of " + b.Name
		r.loops[name] = func(ctx context.Context) { b.provider.watchHealth(ctx, b, check, r.degraded.Condition(name)) }
	}
}

func bearer(key string) http.Header {
	if key == "" {
		return http.Header{}
	}
	return http.Header{"Authorization": {"Bearer " + key}}
}

// checkOf returns nil for nil.
func checkOf(spec *v1alpha1.BackendHealthCheck) *upstream.Check {
	if spec == nil {
		return nil
	}
	seconds := func(stated *int32, otherwise int32) time.Duration {
		return time.Duration(*cmp.Or(stated, &otherwise)) * time.Second
	}
	return &upstream.Check{Path: spec.Path, Interval: seconds(spec.IntervalSeconds, 10), Timeout: seconds(spec.TimeoutSeconds, 2)}
}

// admits lets one request through when a quarantine ends. Its success lifts it.
func (p *provider) admits() bool {
	until, now := p.skippedUntil.Load(), time.Now()
	if p.unhealthy.Load() {
		return false
	}
	return until == 0 || until < now.UnixNano() && p.skippedUntil.CompareAndSwap(until, now.Add(p.quarantine).UnixNano())
}

// judge begins or lifts a quarantine.
func (p *provider) judge(b *backend, outcome outcome) {
	switch {
	case outcome.cause != nil && outcome.failure != errGone:
		p.skippedUntil.Store(time.Now().Add(p.quarantine).UnixNano())
		b.answering.Fail(outcome.cause, cmp.Or(outcome.remedy, b.remedy()))
	case outcome.failure != errGone:
		p.skippedUntil.Store(0)
	}
}

func (p *provider) watchHealth(ctx context.Context, b *backend, check *upstream.Check, probed *health.Condition) {
	for alive := true; alive; alive = pause.For(ctx, check.Interval) {
		limited, cancel := context.WithTimeout(ctx, check.Timeout)
		_, err := p.endpoint.Get(limited, cmp.Or(check.Path, "/v1/models"), b.credentials)
		cancel()
		p.unhealthy.Store(err != nil)
		if err == nil {
			probed.Succeed()
		} else if ctx.Err() == nil {
			probed.Fail(err, b.remedy())
		}
	}
}
