package kubecache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

// failurePatience is how long an informer may meet errors that often pass by themselves.
const failurePatience = 10 * time.Second

// failure is the latest error of an informer, and from when it counts.
type failure struct {
	cause error
	due   time.Time
}

// Err returns why some kind in the cache is not being kept current, or nil.
func (c *Client) Err() error {
	var causes []error
	for _, value := range c.failures.Range {
		if failed := value.(failure); time.Now().After(failed.due) {
			causes = append(causes, failed.cause)
		}
	}
	if len(causes) == 0 {
		return nil
	}
	first := slices.MinFunc(causes, func(a, b error) int { return cmp.Compare(a.Error(), b.Error()) })
	return fmt.Errorf("changes go unseen: %w", first)
}

// Unfollowed names the rendered kinds that may not be listed, or is nil.
func (c *Client) Unfollowed() error {
	var kinds []string
	for kind := range c.forbidden.Range {
		kinds = append(kinds, kind.(schema.GroupVersionKind).Kind)
	}
	if kinds == nil {
		return nil
	}
	slices.Sort(kinds)
	return fmt.Errorf("changes to these kinds go unseen: %s; if specs need them, grant list and watch", strings.Join(kinds, ", "))
}

// noticingFailures keeps an informer's errors, which it would only retry in silence.
func (c *Client) noticingFailures(source toolscache.ListerWatcher) toolscache.ListerWatcher {
	inner := toolscache.ToListerWatcherWithContext(source)
	noticing := &toolscache.ListWatch{}
	notice := func(ctx context.Context, err error) {
		before, failing := c.failures.Load(noticing)
		switch {
		case err == nil, apierrors.IsNotFound(err), errors.Is(ctx.Err(), context.Canceled):
			c.failures.Delete(noticing) // A kind that is gone has nothing to see.
		case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
			c.failures.Store(noticing, failure{cause: err})
		case apierrors.ReasonForError(err) == metav1.StatusReasonUnknown && !apierrors.IsInternalError(err):
			// An outage has its own check.
		case failing:
			c.failures.Store(noticing, failure{err, before.(failure).due})
		default:
			c.failures.Store(noticing, failure{err, time.Now().Add(failurePatience)})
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
