package kubecache

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/internal/pause"
)

const (
	awaitPoll   = 5 * time.Millisecond
	catchUpPoll = 250 * time.Millisecond
	awaitLimit  = 2 * time.Second
)

// Store holds the cached objects of one kind. They must not be changed.
type Store struct {
	toolscache.Indexer
	kind schema.GroupVersionKind
}

// Await returns when the store has an object that was just written, or after a short while.
func (s *Store) Await(ctx context.Context, written client.Object) {
	ctx, cancel := context.WithTimeout(ctx, awaitLimit)
	defer cancel()
	for !s.has(written) && pause.For(ctx, awaitPoll) {
		continue
	}
}

// has reports whether the store holds this version of an object, or a later one.
func (s *Store) has(object client.Object) bool {
	cached, exists, _ := s.Get(object)
	return exists && versionOf(cached.(client.Object)) >= versionOf(object)
}

func versionOf(object interface{ GetResourceVersion() string }) uint64 {
	number, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64)
	return number
}

// CatchUp returns nil once a store holds every change that was made before the call.
func (c *Client) CatchUp(ctx context.Context, store *Store) error {
	current := &metav1.PartialObjectMetadataList{}
	current.SetGroupVersionKind(store.kind.GroupVersion().WithKind(store.kind.Kind + "List"))
	if err := c.Client.List(ctx, current, client.InNamespace(c.namespace)); err != nil {
		return client.IgnoreNotFound(err)
	}
	if store.holdsAll(current) {
		return nil
	}
	// The list is taken anew, as an object of it may have gone by now.
	if !pause.For(ctx, catchUpPoll) {
		return errors.New("the cache lags behind the API server")
	}
	return c.CatchUp(ctx, store)
}

// holdsAll reports whether the store has all objects of a list, and none that had gone by its time.
func (s *Store) holdsAll(list *metav1.PartialObjectMetadataList) bool {
	listed := map[types.UID]bool{}
	for i := range list.Items {
		if !s.has(&list.Items[i]) {
			return false
		}
		listed[list.Items[i].UID] = true
	}
	return !slices.ContainsFunc(s.List(), func(cached any) bool {
		object := cached.(client.Object)
		return !listed[object.GetUID()] && versionOf(object) <= versionOf(list)
	})
}
