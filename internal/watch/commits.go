package watch

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/internal/lease"
)

// commits is what one cluster's leader tells of the repository, on its Lease and in a metric.
type commits struct {
	mutex sync.Mutex
	shown lease.Source
	// request is the latest to sync now, and requested when it was first seen.
	request   string
	requested time.Time
}

// stampLease runs before each renewal. Without a repository it does nothing.
func (c *controller) stampLease(held *coordinationv1.Lease) {
	if c.readings == nil || !c.Feed.HasCommits() {
		return
	}
	c.commits.mutex.Lock()
	defer c.commits.mutex.Unlock()
	source, _ := lease.SourceOf(held) // It may be that of the leader before.
	if request := held.Annotations[lease.AnnotationSync]; request != source.Synced && request != c.commits.request {
		c.commits.request, c.commits.requested = request, time.Now()
		c.Feed.ReadAgain()
	}
	look := c.readings.lastLook()
	if look.began.After(c.commits.requested) {
		source.Synced = cmp.Or(c.commits.request, source.Synced)
	}
	source.Error, source.Busy = look.failure, true
	if c.working.Load() {
		source.Read, source.Busy = look.commit, !c.passes.Idle() || c.records.anyUnderWay()
	}
	if !source.Busy && c.source.healthy() && c.unusable() == nil && c.records.allApplied() {
		source.Live = source.Read
	}
	source.Put(held)
	c.showCommits(source)
}

func (c *controller) showCommits(source lease.Source) {
	shown := c.commits.shown
	if source.Live == shown.Live && source.Read == shown.Read {
		return
	}
	if source.Live != shown.Live && source.Live == source.Read {
		c.log.Info("the commit is live", "revision", source.Live)
	}
	c.commits.shown = source
	c.Metrics.Commit.DeletePartialMatch(prometheus.Labels{"cluster": c.cluster})
	for state, commit := range map[string]string{"read": source.Read, "live": source.Live} {
		if commit != "" {
			c.Metrics.Commit.WithLabelValues(c.cluster, state, commit).Set(1)
		}
	}
}

func (c *controller) forgetCommits() {
	c.commits.mutex.Lock()
	defer c.commits.mutex.Unlock()
	c.showCommits(lease.Source{})
}

// SyncHandler has the repository read now, for a Git host's webhook. A follower passes the request on to the leader.
func (w *Watcher) SyncHandler() http.Handler {
	// Whoever can reach the port can call it, so calls take turns.
	const pace = time.Second
	turn, queue := make(chan struct{}, 1), make(chan struct{}, 1)
	return http.HandlerFunc(func(answer http.ResponseWriter, request *http.Request) {
		select {
		case queue <- struct{}{}:
		default:
			answer.WriteHeader(http.StatusAccepted) // The one that is waiting will see this commit too.
			return
		}
		turn <- struct{}{}
		<-queue
		time.AfterFunc(pace, func() { <-turn })
		ctx, cancel := context.WithTimeout(context.WithoutCancel(request.Context()), w.Timing.Answer)
		defer cancel()
		if err := w.sync(ctx); err != nil {
			http.Error(answer, masked(err).Error(), http.StatusBadGateway)
			return
		}
		answer.WriteHeader(http.StatusAccepted)
	})
}

func (w *Watcher) sync(ctx context.Context) error {
	w.Feed.ReadAgain()
	var failures []error
	for _, address := range w.Clusters {
		if c := w.controllerOf(address.Context); c != nil && c.contending.Load() && !c.leading.Load() {
			_, err := lease.RequestSync(ctx, c.cache.Client, client.ObjectKey{Namespace: c.plan.Namespace, Name: c.LeaseName})
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}
