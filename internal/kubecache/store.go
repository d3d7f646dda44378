package kubecache

import (
	"context"
	"strconv"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/internal/pause"
)

const (
	awaitPoll  = 5 * time.Millisecond
	awaitLimit = 2 * time.Second
)

// Store holds the cached objects of one kind. They must not be changed.
type Store struct {
	toolscache.Indexer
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
