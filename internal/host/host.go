// Package host runs Metal services as processes on this machine, and publishes their endpoints.
package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/clusters"
	"github.com/llmkube/llmkube/internal/pause"
	"github.com/llmkube/llmkube/internal/telemetry"
	"github.com/llmkube/llmkube/internal/weights"
	"github.com/llmkube/llmkube/reconcile"
)

// Options are what the host's owner decides. Nothing in a cluster can change them.
type Options struct {
	Name       string
	IP         netip.Addr
	Labels     map[string]string
	Namespaces []string

	LlamaServer, MLXServer string
	// ModelRoots hold the local weights that specs may name.
	ModelRoots []string
	// AllowedFlags and AllowedVariables add to the built-in lists.
	AllowedFlags, AllowedVariables []string

	CacheDir  string
	CacheSize int64
	// Budget is the memory for all servers together; 0 means the share that macOS gives its GPU.
	Budget int64
	// Evict lets the watchdog stop servers.
	Evict         bool
	LeaseDuration time.Duration

	Log     *slog.Logger
	Metrics *telemetry.Metrics
	// Memory and Sample are for tests to replace: the system's memory, and how often it is read.
	Memory func() (total int64, freePercent int, err error)
	Sample time.Duration
}

// Host is one machine.
type Host struct {
	Options
	direct client.Client
	// cached is nil until the cluster has first been read.
	cached  atomic.Pointer[cache.Cache]
	loop    *reconcile.Loop[types.NamespacedName]
	weights *weights.Cache
	memory  *memory
	// exclusive is locked by this process and by all its servers.
	exclusive *os.File
	// connectedSince is when the Lease last began to be renewed without a gap, in Unix nanoseconds, or 0.
	connectedSince atomic.Int64
	running        sync.WaitGroup
	// launching keeps two servers from picking one port.
	launching sync.Mutex

	mutex    sync.Mutex
	services map[types.NamespacedName]*service
}

// New returns a Host that is not running yet.
func New(options Options) *Host {
	if options.Memory == nil {
		options.Memory, options.Sample = systemMemory, 2*time.Second
	}
	h := &Host{Options: options, services: map[types.NamespacedName]*service{}, weights: &weights.Cache{Dir: options.CacheDir, Limit: options.CacheSize}}
	h.loop = &reconcile.Loop[types.NamespacedName]{Work: h.pass, Workers: 4}
	return h
}

// Ready fails while the host is not in touch with its cluster.
func (h *Host) Ready() error {
	if h.cached.Load() == nil || h.connectedSince.Load() == 0 {
		return errors.New("not in touch with the cluster")
	}
	return nil
}

// Run serves until the context ends, and then drains and stops its servers.
func (h *Host) Run(ctx context.Context, config *rest.Config) (err error) {
	if h.memory, err = newMemory(h.Options); err != nil {
		return err
	}
	if h.exclusive, err = lockCache(ctx, h.CacheDir); err != nil {
		return err
	}
	defer h.exclusive.Close()
	h.Metrics.Count(config, "")
	brief := rest.CopyConfig(config)
	brief.Timeout = max(h.LeaseDuration/3, 5*time.Second)
	access, err := clusters.Connect(brief)
	if err != nil {
		return err
	}
	h.direct = access.Client
	// What ran before starts again without waiting for the cluster.
	if err := h.restore(ctx); err != nil {
		return err
	}
	h.running.Go(func() { h.heartbeat(ctx) })
	h.running.Go(func() { h.watchMemory(ctx) })
	h.loop.Run(ctx, func() { h.running.Go(func() { h.keepWatching(ctx, config) }) })
	h.leave(context.WithoutCancel(ctx))
	h.running.Wait()
	return nil
}

func (h *Host) keepWatching(ctx context.Context, config *rest.Config) {
	for ctx.Err() == nil {
		if err := h.watch(ctx, config); err != nil && ctx.Err() == nil {
			h.Log.Error("cannot read the cluster; the servers keep running", "error", err)
			pause.For(ctx, h.LeaseDuration/3)
		}
	}
}

func (h *Host) watch(ctx context.Context, config *rest.Config) error {
	ofHosts, _ := labels.Parse(v1alpha1.LabelHost)
	options := cache.Options{Scheme: h.direct.Scheme(), Mapper: h.direct.RESTMapper(), DefaultNamespaces: map[string]cache.Config{}, ByObject: map[client.Object]cache.ByObject{
		&corev1.ConfigMap{}:          {Label: labels.SelectorFromSet(labels.Set{v1alpha1.LabelMetal: "true"})},
		&discoveryv1.EndpointSlice{}: {Label: ofHosts},
	}}
	for _, namespace := range h.Namespaces {
		// An informer that is refused would only keep trying, in silence.
		if err := h.direct.List(ctx, &corev1.ConfigMapList{}, client.InNamespace(namespace), client.Limit(1)); err != nil {
			return err
		}
		options.DefaultNamespaces[namespace] = cache.Config{}
	}
	informers, err := cache.New(config, options)
	if err != nil {
		return err
	}
	changed := func(value any) {
		if last, missed := value.(toolscache.DeletedFinalStateUnknown); missed {
			value = last.Obj
		}
		object := value.(client.Object)
		h.loop.Add(types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetLabels()[v1alpha1.LabelService]}, 0)
	}
	for _, kind := range []client.Object{&corev1.ConfigMap{}, &discoveryv1.EndpointSlice{}} {
		informer, err := informers.GetInformer(ctx, kind)
		if err != nil {
			return err
		}
		if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, after any) { changed(after) }}); err != nil {
			return err
		}
	}
	h.running.Go(func() {
		if informers.WaitForCacheSync(ctx) {
			h.cached.Store(&informers)
			h.passAll(ctx)
		}
	})
	return informers.Start(ctx)
}

func (h *Host) passAll(ctx context.Context) {
	for _, s := range h.all() {
		h.loop.Add(s.key, 0)
	}
	var specs corev1.ConfigMapList
	if cached := h.cached.Load(); cached != nil && (*cached).List(ctx, &specs) == nil {
		for _, spec := range specs.Items {
			h.loop.Add(types.NamespacedName{Namespace: spec.Namespace, Name: strings.TrimSuffix(spec.Name, specSuffix)}, 0)
		}
	}
}

func (h *Host) all() (services []*service) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for _, s := range h.services {
		services = append(services, s)
	}
	return services
}

func (h *Host) announce(ctx context.Context, about client.Object, eventType, reason, format string, arguments ...any) {
	message := h.Name + ": " + fmt.Sprintf(format, arguments...)
	h.Log.Warn(message, "reason", reason)
	h.running.Go(func() {
		if err := clusters.Announce(ctx, h.direct, about, eventType, reason, message); err != nil && !errors.Is(err, context.Canceled) {
			h.Log.Warn("cannot record an Event", "error", err)
		}
	})
}
