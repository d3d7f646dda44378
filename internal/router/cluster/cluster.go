// Package cluster is a router's access to its namespace.
package cluster

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	discoveryclient "k8s.io/client-go/kubernetes/typed/discovery/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/llmkube/llmkube/internal/pause"
)

const (
	// FieldManager is the name under which routers write.
	FieldManager = "llmkube-router"
	// Timeout bounds a piece of work with the API server.
	Timeout = 5 * time.Second
)

// Cluster has the few kinds that a router's Role can name.
type Cluster struct {
	Deployments appsclient.DeploymentInterface
	Leases      coordinationclient.LeaseInterface
	Pods        coreclient.PodInterface
	Slices      discoveryclient.EndpointSliceInterface
}

// Connect returns access to one namespace.
func Connect(config *rest.Config, namespace string) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.Timeout, config.QPS = 0, -1
	apps, err := appsclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	// The others cannot fail where the first has not.
	return &Cluster{
		Deployments: apps.Deployments(namespace),
		Leases:      coordinationclient.NewForConfigOrDie(config).Leases(namespace),
		Pods:        coreclient.NewForConfigOrDie(config).Pods(namespace),
		Slices:      discoveryclient.NewForConfigOrDie(config).EndpointSlices(namespace),
	}, nil
}

// Remedy is for an error of the API server.
func Remedy(err error, service string) string {
	switch {
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
		return "apply the ModelRouter again, which grants its account the right"
	case apierrors.IsNotFound(err):
		return "apply the InferenceService " + service
	}
	return "check that the router's pods can reach the API server"
}

// Source is the client of one kind.
type Source[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Feed says what to follow, and whom to tell.
type Feed[Object runtime.Object] struct {
	Example        Object
	Labels, Fields string
	// OnChange gets all objects, once they are known and after each change. Calls do not overlap.
	OnChange func([]Object)
	OnError  func(error)
}

// Follow runs until the context ends.
func Follow[Object, List runtime.Object](ctx context.Context, source Source[List], feed Feed[Object]) {
	narrow := func(options metav1.ListOptions) metav1.ListOptions {
		options.LabelSelector, options.FieldSelector = feed.Labels, feed.Fields
		return options
	}
	informer := cache.NewSharedInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return source.List(ctx, narrow(options))
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return source.Watch(ctx, narrow(options))
		},
	}, feed.Example, 0)
	bell := pause.NewBell()
	// Neither fails before the informer runs.
	_ = informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		if ctx.Err() == nil && !apierrors.IsResourceExpired(err) {
			feed.OnError(err)
		}
	})
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { bell.Ring() }, UpdateFunc: func(any, any) { bell.Ring() }, DeleteFunc: func(any) { bell.Ring() },
	})
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go informer.RunWithContext(ctx)
	for alive := cache.WaitForCacheSync(ctx.Done(), informer.HasSynced); alive; alive = bell.For(ctx, time.Hour) {
		var objects []Object
		for _, object := range informer.GetStore().List() {
			objects = append(objects, object.(Object))
		}
		feed.OnChange(objects)
	}
}
