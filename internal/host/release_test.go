package host

import (
	"context"
	"log/slog"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/compat"
	"github.com/llmkube/llmkube/internal/telemetry"
)

func TestReleasedStateIsRestored(t *testing.T) {
	compat.Each(t, func(t *testing.T, release compat.Release) {
		h := New(Options{
			Namespaces: []string{"default"}, CacheDir: release.Cache(compat.HostCache),
			Log: slog.New(slog.DiscardHandler), Metrics: telemetry.NewMetrics(),
		})
		// With a context that has ended, no server starts.
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := h.restore(ctx); err != nil {
			t.Fatal(err)
		}
		h.running.Wait()
		s := h.find(types.NamespacedName{Namespace: "default", Name: "studio"})
		if s == nil {
			t.Fatal("the service is not restored")
		}

		var published discoveryv1.EndpointSlice
		content := release.Object("EndpointSlice", slotName("studio", 0)).Object
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, &published); err != nil {
			t.Fatal(err)
		}
		if got, want := s.snapshot().Port, *published.Ports[0].Port; got != want {
			t.Errorf("the port is %d, but %d is published", got, want)
		}
		spec, _ := s.current()
		if got, want := spec.Server(), v1alpha1.HostStatusOf(published.Annotations).Server; got != want {
			t.Errorf("the server is %s, but %s is published", got, want)
		}
	})
}
