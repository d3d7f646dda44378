package host

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/pause"
)

const readingCheck = "reading the cluster"

// keepWatching starts the informers anew after each failure. Left alone, they would keep trying in silence.
func (h *Host) keepWatching(ctx context.Context, config *rest.Config) {
	for alive := true; alive; alive = pause.For(ctx, h.interval()) {
		err := h.tryReading(ctx)
		if err == nil {
			err = h.watch(ctx, config)
		}
		if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
			h.checkCluster(ctx, readingCheck, err)
		}
	}
}

// tryReading makes the informers' requests once. One that may list but not watch would seem to work at first.
func (h *Host) tryReading(ctx context.Context) error {
	for _, namespace := range h.Namespaces {
		for _, list := range []client.ObjectList{&corev1.ConfigMapList{}, &discoveryv1.EndpointSliceList{}} {
			few := []client.ListOption{client.InNamespace(namespace), client.HasLabels{v1alpha1.LabelHost}}
			if err := h.direct.List(ctx, list, few...); err != nil {
				return err
			}
			watcher, err := h.direct.Watch(ctx, list, few...)
			if err != nil {
				return err
			}
			watcher.Stop()
		}
	}
	return nil
}

// watch runs the informers until one of them fails. What they have read stays in use until the next have caught up.
func (h *Host) watch(ctx context.Context, config *rest.Config) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	ofHosts, _ := labels.Parse(v1alpha1.LabelHost) // A constant.
	options := cache.Options{
		Scheme: h.direct.Scheme(), Mapper: h.direct.RESTMapper(), DefaultNamespaces: map[string]cache.Config{},
		DefaultWatchErrorHandler: func(_ context.Context, _ *toolscache.Reflector, err error) { fail(err) },
		ByObject: map[client.Object]cache.ByObject{
			&corev1.ConfigMap{}:          {Label: labels.SelectorFromSet(labels.Set{v1alpha1.LabelMetal: "true"})},
			&discoveryv1.EndpointSlice{}: {Label: ofHosts},
		},
	}
	for _, namespace := range h.Namespaces {
		options.DefaultNamespaces[namespace] = cache.Config{}
	}
	informers, err := cache.New(config, options)
	if err != nil {
		return err
	}
	handler := toolscache.ResourceEventHandlerFuncs{
		AddFunc: h.changed, DeleteFunc: h.changed, UpdateFunc: func(_, after any) { h.changed(after) },
	}
	for _, kind := range []client.Object{&corev1.ConfigMap{}, &discoveryv1.EndpointSlice{}} {
		informer, err := informers.GetInformer(ctx, kind)
		if err != nil {
			return err
		}
		if _, err := informer.AddEventHandler(handler); err != nil {
			return err
		}
	}
	stopped := make(chan error, 1)
	go func() { stopped <- informers.Start(ctx) }()
	if informers.WaitForCacheSync(ctx) {
		h.cached.Store(&informers)
		h.checks.Set(readingCheck, nil)
		h.passAll(ctx)
	}
	return errors.Join(<-stopped, context.Cause(ctx))
}

func (h *Host) changed(value any) {
	if last, missed := value.(toolscache.DeletedFinalStateUnknown); missed {
		value = last.Obj
	}
	if object, ok := value.(client.Object); ok {
		h.loop.Add(types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetLabels()[v1alpha1.LabelService]}, 0)
	}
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
