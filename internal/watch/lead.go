package watch

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/clusters"
	"github.com/llmkube/llmkube/internal/election"
	"github.com/llmkube/llmkube/internal/host"
	"github.com/llmkube/llmkube/internal/pause"
	"github.com/llmkube/llmkube/reconcile"
)

// contend leads whenever this replica holds the Lease, until the context ends.
func (c *controller) contend(ctx context.Context) {
	c.log.Info("contending for the Lease", "lease", c.plan.Namespace+"/"+c.LeaseName)
	lease := election.Lease{
		Namespace: c.plan.Namespace, Name: c.LeaseName, Duration: c.LeaseDuration, Stamp: c.stampLease,
		Report: func(err error) {
			if apierrors.IsNotFound(err) {
				err = c.createNamespace(ctx, err)
			}
			c.check(ctx, "lease", err)
			c.contending.Store(true)
		},
	}
	for {
		running, resign := context.WithCancel(ctx)
		err := election.Run(running, c.config, lease, func(term context.Context) {
			c.panics.Keep(term, "leading", func(term context.Context) { c.lead(term, resign) })
		})
		resign()
		c.check(ctx, "lease", err)
		// After resigning, another replica gets the time to take over.
		if !pause.For(ctx, c.LeaseDuration) {
			return
		}
	}
}

// createNamespace applies the Lease's namespace, if the present source holds it.
// It is the one spec that needs no leader, as there can be none without it.
func (c *controller) createNamespace(ctx context.Context, missing error) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timing.Answer)
	defer cancel()
	key := v1alpha1.Ref{Kind: "Namespace", Name: c.plan.Namespace}
	// The Lease is tried every few seconds, and the source must not be read that often.
	if _, wanted := c.source.load(key); !wanted || c.source.catchUp(ctx, time.Now()) != nil {
		return missing
	}
	u, wanted := c.source.load(key)
	if !wanted || u.stale {
		return missing
	}
	outcome, err := reconcile.Pass(ctx, u, c.targetOf(key, u), reconcile.Options{Until: reconcile.Apply})
	if err != nil {
		return fmt.Errorf("creating its namespace: %w", err)
	}
	c.logDone(key, outcome)
	return nil
}

// lead is one term. Nothing is applied or pruned outside it, or before it has read the present source.
func (c *controller) lead(ctx context.Context, resign func()) {
	c.log.Info("leading")
	defer c.log.Info("no longer leading")
	leader := c.Metrics.Leader.WithLabelValues(c.cluster)
	leader.Set(1)
	defer leader.Set(0)
	c.leading.Store(true)
	defer c.leading.Store(false)

	ctx, stop := context.WithCancel(ctx)
	defer c.forgetBehind()
	defer c.forgetCommits()
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	fence := &host.Fence{
		Client: c.cache.Client, Namespace: c.Namespace, Log: c.log,
		OnChange: func(slice client.Object) { c.onRendered(slice, false) },
		OnResult: func(err error) {
			if ctx.Err() == nil && c.unusable() == nil {
				c.degraded.Set("Metal hosts", masked(clusters.WithRemedy(err)))
			}
		},
	}
	running.Go(func() { c.every(ctx, "checking Metal hosts", func() { fence.Check(ctx) }) })
	if !c.catchUp(ctx, resign) {
		return
	}

	// Another leader may have moved on from what this one knew.
	c.records.reset()
	defer c.records.reset()
	defer c.working.Store(false)
	reporting := make(chan struct{})
	running.Go(func() { c.reports.Run(ctx, func() { close(reporting) }) })
	<-reporting
	c.passes.Run(ctx, func() {
		c.passAll()
		c.working.Store(true)
		running.Go(func() { c.every(ctx, "reporting success", c.stampSuccess) })
	})
}

// catchUp returns false if the term ends before the source could be read. It resigns if reading fails.
func (c *controller) catchUp(ctx context.Context, resign func()) bool {
	const name = "taking over"
	defer c.checks.Set(name, nil)
	for began := time.Now(); ; {
		limited, cancel := context.WithTimeout(ctx, c.Timing.Answer)
		err := c.source.catchUp(limited, began)
		cancel()
		if err == nil {
			return true
		}
		if ctx.Err() == nil {
			c.checks.Set(name, masked(fmt.Errorf("%w; nothing is applied until it can be", err)))
		}
		if c.readings != nil && c.readings.failing() {
			c.log.Warn("leaving the Lease to a replica that can read the source")
			resign()
		}
		if !pause.For(ctx, c.Timing.Poll) {
			return false
		}
	}
}

// stampSuccess leaves out specs that only their authors can mend, which have a metric of their own.
func (c *controller) stampSuccess() {
	if c.source.healthy() && c.passes.Idle() && c.unusable() == nil && !c.records.anyPending() {
		c.Metrics.LastSuccess.WithLabelValues(c.cluster).SetToCurrentTime()
	}
}
