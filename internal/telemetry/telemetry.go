// Package telemetry serves the metrics and health checks of long-running commands.
package telemetry

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/client-go/rest"
)

// Metrics are those of a watch, of a cluster or of a Metal host.
type Metrics struct {
	Registry                               *prometheus.Registry
	Requests, Passes, Failures             *prometheus.CounterVec
	Duration                               *prometheus.HistogramVec
	Leader, LastSuccess, LastReap, Orphans *prometheus.GaugeVec
	Behind, Commit                         *prometheus.GaugeVec
}

// NewRegistry returns a registry with the metrics of the process.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// NewMetrics returns the metrics in a registry of their own.
func NewMetrics() *Metrics {
	registry := NewRegistry()
	factory := promauto.With(registry)
	counter := func(name, help, label string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"cluster", label})
	}
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, append([]string{"cluster"}, labels...))
	}
	duration := prometheus.HistogramOpts{Name: "llmkube_reconcile_duration_seconds", Help: "Time of a pass over one spec."}
	return &Metrics{
		Registry: registry,
		Requests: counter("llmkube_api_requests_total", "Requests to the API server.", "verb"),
		Passes:   counter("llmkube_reconciles_total", "Passes over one spec.", "result"),
		Failures: counter("llmkube_failures_total", "Failures of passes and of services.", "reason"),
		Duration: factory.NewHistogramVec(duration, []string{"cluster"}),
		Leader:   gauge("llmkube_leader", "1 while this replica holds the Lease."),
		Orphans:  gauge("llmkube_orphaned_services", "Services that keep running though their spec is gone."),

		Behind: gauge("llmkube_service_behind", "1 while a change of a service's spec is held back.", "namespace", "service", "reason"),
		Commit: gauge("llmkube_commit_info", "1 for the commit that was read last, and for the last that is live.", "state", "commit"),
		LastReap: gauge("llmkube_last_reap_timestamp_seconds",
			"When all services that may sleep were last judged, and the idle ones scaled down."),
		LastSuccess: gauge("llmkube_last_success_timestamp_seconds", "When all specs were last known to be reconciled."),
	}
}

// Pass records one. result is unchanged, changed, waiting or error.
func (m *Metrics) Pass(cluster, result string, began time.Time) {
	m.Passes.WithLabelValues(cluster, result).Inc()
	m.Duration.WithLabelValues(cluster).Observe(time.Since(began).Seconds())
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// Count makes the clients of a configuration count their requests.
func (m *Metrics) Count(config *rest.Config, cluster string) {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			m.Requests.WithLabelValues(cluster, verbOf(request)).Inc()
			return next.RoundTrip(request)
		})
	})
}

func verbOf(request *http.Request) string {
	switch query := request.URL.Query(); {
	case query.Has("dryRun"):
		return "dryrun"
	case query.Get("watch") == "true":
		return "watch"
	case request.Method == http.MethodPost:
		return "create"
	case request.Method == http.MethodPut:
		return "update"
	}
	return strings.ToLower(request.Method)
}

// Handle adds /metrics, /healthz and /readyz to a mux. ready returns why the process is not.
func Handle(mux *http.ServeMux, registry *prometheus.Registry, ready func() error) {
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
}

// Serve listens at once, and serves until the context ends. An empty address serves nothing.
func Serve(ctx context.Context, address string, mux *http.ServeMux) error {
	if address == "" {
		return nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return errors.Join(errors.New("cannot listen on --metrics-addr"), err)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go server.Serve(listener) //nolint:errcheck // It ends only by Close.
	return nil
}
