package watch

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/apply"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/clusters"
	"github.com/llmkube/llmkube/internal/election"
	"github.com/llmkube/llmkube/internal/host"
	"github.com/llmkube/llmkube/internal/kubecache"
	"github.com/llmkube/llmkube/internal/pause"
	"github.com/llmkube/llmkube/internal/scaling"
	"github.com/llmkube/llmkube/internal/specs"
	"github.com/llmkube/llmkube/internal/status"
	"github.com/llmkube/llmkube/reconcile"
)

// specSource is where a controller's specs come from. Its keys name one spec or passed-through object each.
type specSource interface {
	keys(ctx context.Context) []v1alpha1.Ref
	// load returns false for a spec that is gone.
	load(ctx context.Context, key v1alpha1.Ref) (unit, bool)
	// healthy reports whether the source itself could be read.
	healthy() bool
}

// unit is the input of one pass.
type unit struct {
	reconcile.Specs
	// resource is the custom resource behind it, if any.
	resource client.Object
	// held are errors of the latest reading, while Specs are the last good ones.
	held v1alpha1.Problems
}

// controller reconciles one cluster.
type controller struct {
	*Watcher
	cluster string
	log     *slog.Logger
	plan    diff.Options
	cache   *kubecache.Client
	access  apply.Cluster
	source  specSource

	// passes writes objects. reports comes second, as it only describes them.
	passes, reports *reconcile.Loop[v1alpha1.Ref]
	recording       sync.Mutex
	// phases holds what was last reported of each spec.
	phases  sync.Map
	leading atomic.Bool

	mutex   sync.Mutex
	records map[v1alpha1.Ref]*record
	// unusable says why the cluster is left alone for now.
	unusable error
}

func (w *Watcher) runController(ctx context.Context, address clusters.Address, log *slog.Logger) error {
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	config, namespace, err := address.Load()
	if err != nil {
		return err
	}
	w.Metrics.Count(config, address.Context)
	c := &controller{Watcher: w, cluster: address.Context, log: log, plan: w.Plan, records: map[v1alpha1.Ref]*record{}}
	c.plan.Namespace, c.plan.Looping, c.plan.Prune = cmp.Or(w.Plan.Namespace, namespace), true, false
	c.passes = &reconcile.Loop[v1alpha1.Ref]{Work: c.pass, Workers: diff.Parallelism / 2}
	c.reports = &reconcile.Loop[v1alpha1.Ref]{Work: c.report, Workers: 4}
	direct, err := clusters.Connect(config)
	if err != nil {
		return err
	}
	if c.cache, err = kubecache.New(ctx, config, direct.Client, w.Namespace); err != nil {
		return err
	}
	running.Go(c.cache.Wait)
	c.access = apply.Cluster{Client: c.cache, Pods: direct.Pods}
	if w.specs == nil {
		c.source = &storedSpecs{controller: c}
	} else {
		placed, unsubscribe := w.specs.subscribe(c)
		defer unsubscribe()
		c.source = placed
	}
	versions, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	if err := c.poll(ctx, versions); err != nil && !errors.Is(err, clusters.ErrNoNodes) {
		return err
	}
	w.synced.Add(1)
	defer w.synced.Add(-1)
	running.Go(func() {
		for pause.For(ctx, w.Timing.Poll) {
			_ = c.poll(ctx, versions) // It logs what it finds.
		}
	})
	running.Go(func() { c.reap(ctx) })
	c.log.Info("contending for the Lease", "lease", c.plan.Namespace+"/"+w.LeaseName)
	return election.Run(ctx, config, election.Lease{Namespace: c.plan.Namespace, Name: w.LeaseName, Duration: w.LeaseDuration}, c.lead)
}

func (c *controller) lead(ctx context.Context) {
	c.log.Info("leading")
	leader := c.Metrics.Leader.WithLabelValues(c.cluster)
	leader.Set(1)
	c.leading.Store(true)
	context.AfterFunc(ctx, func() { c.leading.Store(false) })
	var running sync.WaitGroup
	reporting := make(chan struct{})
	running.Go(func() { c.reports.Run(ctx, func() { close(reporting) }) })
	<-reporting
	running.Go(func() {
		fence := &host.Fence{Client: c.cache.Client, Namespace: c.Namespace, Log: c.log, OnChange: func(slice client.Object) { c.onRendered(slice, false) }}
		for pause.For(ctx, c.Timing.Poll) {
			c.stampSuccess()
			fence.Check(ctx)
		}
	})
	c.passes.Run(ctx, func() { c.passAll(ctx) })
	running.Wait()
	leader.Set(0)
	c.log.Info("no longer leading")
}

// reap runs on every replica, leading or not.
func (c *controller) reap(ctx context.Context) {
	reaper := &scaling.Reaper{
		Cluster: status.Observer(c.access), Direct: c.cache.Client, Namespace: c.Namespace,
		Stuck: c.Timing.Stuck, Leading: c.leading.Load, Log: c.log,
		OnFailure: func(error) { c.Metrics.Failures.WithLabelValues(c.cluster, "ReapFailed").Inc() },
	}
	c.Metrics.LastReap.WithLabelValues(c.cluster).Add(0)
	for pause.For(ctx, c.Timing.Poll) {
		err := reaper.Reap(ctx)
		if _, unusable := c.recordOf(pruneKey); err == nil && unusable == nil {
			c.Metrics.LastReap.WithLabelValues(c.cluster).SetToCurrentTime()
		}
	}
}

func (c *controller) passAll(ctx context.Context) {
	for _, key := range c.source.keys(ctx) {
		c.passes.Add(key, 0)
	}
	c.passes.Add(pruneKey, c.Timing.PruneDelay)
}

// poll checks that the cluster is usable, and begins to watch the kinds that have appeared in it.
func (c *controller) poll(ctx context.Context, versions discovery.DiscoveryInterface) error {
	asking, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err := versions.RESTClient().Get().AbsPath("/version").Do(asking).Error()
	var grown bool
	if err == nil {
		grown, err = c.cache.FollowRendered(asking, c.onRendered)
	}
	if stored, ok := c.source.(*storedSpecs); ok && err == nil {
		err = stored.watch(asking)
	}
	if err == nil && c.Placed {
		err = clusters.CheckNodes(asking, c.cache.Client)
	}
	c.mutex.Lock()
	before := c.unusable
	c.unusable = err
	c.mutex.Unlock()
	switch {
	case err != nil && before == nil && ctx.Err() == nil:
		c.log.Error("the cluster is not usable; nothing is applied or pruned until it is", "error", err)
		c.Metrics.Failures.WithLabelValues(c.cluster, string(v1alpha1.ClassIncomplete)).Inc()
	case err == nil && (before != nil || grown):
		c.passAll(ctx)
	}
	return err
}

// stampSuccess leaves out specs that only their authors can mend, which have a metric of their own.
func (c *controller) stampSuccess() {
	if !c.source.healthy() || !c.passes.Idle() {
		return
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, r := range c.records {
		if reason := reasonOf(r.err); reason == string(v1alpha1.ClassTransient) || reason == string(v1alpha1.ClassIncomplete) {
			return
		}
	}
	if c.unusable == nil {
		c.Metrics.LastSuccess.WithLabelValues(c.cluster).SetToCurrentTime()
	}
}

// onRendered hears of the objects that llmkube made, and of their pods.
func (c *controller) onRendered(object client.Object, drifted bool) {
	for _, key := range specs.Origins(object) {
		if drifted {
			c.passes.Add(key, 0)
		}
		c.reports.Add(key, reportDelay)
	}
}
