// Package watch keeps clusters reconciled, with one controller and one Lease for each.
package watch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/clusters"
	"github.com/llmkube/llmkube/internal/feed"
	"github.com/llmkube/llmkube/internal/pause"
	"github.com/llmkube/llmkube/internal/telemetry"
	"github.com/llmkube/llmkube/reconcile"
)

// Options say what to watch.
type Options struct {
	// Feed supplies the specs. If it is nil, they are the cluster's custom resources.
	Feed feed.Feed
	// Config and HostPathRoots apply to custom resources.
	Config        *v1alpha1.Config
	HostPathRoots []string

	// Clusters holds one address, or with Placed one for each of --contexts.
	Clusters []clusters.Address
	Placed   bool
	// Namespace, if set, is the only one watched.
	Namespace string
	// Plan.Namespace holds the Lease and the set's record. If empty, it is each context's.
	Plan          diff.Options
	LeaseName     string
	LeaseDuration time.Duration

	Log     *slog.Logger
	Metrics *telemetry.Metrics
	// Timing is for tests to shorten. Its zero value is the real one.
	Timing Timing
}

// Timing holds the waits that no flag sets.
type Timing struct {
	// Poll is how often the kubeconfig, missing kinds and the cluster's health are looked at.
	Poll time.Duration
	// PruneDelay is how long a spec must be gone before it is pruned, in case a file was caught half saved.
	PruneDelay time.Duration
	Incomplete time.Duration
	// Stuck is how long a wake may show no progress.
	Stuck time.Duration
}

// Watcher runs the controllers.
type Watcher struct {
	Options
	specs *fedSpecs
	// synced counts the clusters whose caches are filled.
	synced atomic.Int32
}

// New returns a Watcher that is not running yet.
func New(options Options) *Watcher {
	if options.Timing == (Timing{}) {
		options.Timing = Timing{Poll: 5 * time.Second, PruneDelay: 10 * time.Second, Incomplete: reconcile.IncompleteRetry}
	}
	w := &Watcher{Options: options}
	if options.Feed != nil {
		w.specs = newFedSpecs(w)
	}
	return w
}

// Ready fails unless this replica could lead some cluster at once.
func (w *Watcher) Ready() error {
	if w.synced.Load() == 0 {
		return errors.New("no cluster has been read")
	}
	return nil
}

// Run returns when the context has ended and all work has stopped.
func (w *Watcher) Run(ctx context.Context) {
	var running sync.WaitGroup
	if w.specs != nil {
		running.Go(func() { w.Feed(ctx, w.specs.update) })
	}
	for _, address := range w.Clusters {
		running.Go(func() { w.keepConnected(ctx, address) })
	}
	running.Wait()
}

var errKubeconfigChanged = errors.New("the kubeconfig has changed")

// keepConnected runs a cluster's controller, and a new one whenever that cannot start or its kubeconfig changes.
func (w *Watcher) keepConnected(ctx context.Context, address clusters.Address) {
	log := w.Log
	if w.Placed {
		log = log.With("cluster", address.Context)
	}
	w.Metrics.Leader.WithLabelValues(address.Context).Set(0)
	w.Metrics.LastSuccess.WithLabelValues(address.Context).Add(0)
	for ctx.Err() == nil {
		connected, disconnect := context.WithCancelCause(ctx)
		go w.followKubeconfig(connected, address, fingerprint(address), disconnect)
		if err := w.runController(connected, address, log); err != nil && connected.Err() == nil {
			w.Metrics.Failures.WithLabelValues(address.Context, string(v1alpha1.ClassIncomplete)).Inc()
			log.Error("the cluster is not usable; trying again", "error", diff.NewMask(nil)(err.Error()), "after", w.Timing.Incomplete.String())
			pause.For(connected, w.Timing.Incomplete)
		}
		if disconnect(nil); errors.Is(context.Cause(connected), errKubeconfigChanged) {
			log.Info("the kubeconfig has changed; connecting again")
		}
	}
}

func (w *Watcher) followKubeconfig(ctx context.Context, address clusters.Address, before []any, disconnect context.CancelCauseFunc) {
	for pause.For(ctx, w.Timing.Poll) {
		// A file that cannot be read just now is no reason to drop a working connection.
		if now := fingerprint(address); now != nil && !reflect.DeepEqual(now, before) {
			disconnect(errKubeconfigChanged)
		}
	}
}

// fingerprint leaves out a token that comes from a file, which the client rereads by itself.
func fingerprint(address clusters.Address) []any {
	config, namespace, err := address.Load()
	if err != nil {
		return nil
	}
	if config.BearerTokenFile != "" {
		config.BearerToken = ""
	}
	return []any{config.Host, namespace, config.TLSClientConfig, config.BearerToken, config.BearerTokenFile, config.Impersonate, fmt.Sprint(config.ExecProvider)}
}
