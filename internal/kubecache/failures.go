package kubecache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

// Err returns why some kind in the cache is not being kept current, or nil.
func (c *Client) Err() error {
	var causes []error
	for _, cause := range c.failures.Range {
		causes = append(causes, cause.(error))
	}
	if len(causes) == 0 {
		return nil
	}
	first := slices.MinFunc(causes, func(a, b error) int { return cmp.Compare(a.Error(), b.Error()) })
	return fmt.Errorf("changes go unseen: %w", first)
}

// noticingFailures keeps an informer's errors, which it would only retry in silence.
func (c *Client) noticingFailures(source toolscache.ListerWatcher) toolscache.ListerWatcher {
	inner := toolscache.ToListerWatcherWithContext(source)
	noticing := &toolscache.ListWatch{}
	notice := func(ctx context.Context, err error) {
		// Only a lack of rights lasts. An outage has its own check, and a kind that is gone has nothing to see.
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			c.failures.Store(noticing, err)
		} else if err == nil || apierrors.IsNotFound(err) || errors.Is(ctx.Err(), context.Canceled) {
			c.failures.Delete(noticing)
		}
	}
	noticing.ListWithContextFunc = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		list, err := inner.ListWithContext(ctx, options)
		if err != nil {
			notice(ctx, err)
		}
		return list, err
	}
	noticing.WatchFuncWithContext = func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		events, err := inner.WatchWithContext(ctx, options)
		notice(ctx, err)
		return events, err
	}
	return noticing
}
