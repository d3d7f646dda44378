// Package election runs work on one replica at a time, for as long as the process lives.
package election

import (
	"context"
	"crypto/rand"
	"os"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// requestLimit bounds a request for a long Lease, so that a failure is known soon.
const requestLimit = 20 * time.Second

// Lease says what to contend for.
type Lease struct {
	Namespace, Name string
	// Duration is how long others wait for a leader that has gone silent. It stops before that.
	Duration time.Duration
	// Report hears why the Lease cannot be read or written, and nil when it can.
	Report func(error)
	// Stamp, if set, may change the Lease's metadata before each renewal.
	Stamp func(*coordinationv1.Lease)
}

func newIdentity() string {
	host, _ := os.Hostname()
	return host + "_" + strings.ToLower(rand.Text()[:8])
}

// Run calls lead whenever this process holds the Lease, with a context that ends when it
// no longer does, and then contends again. It returns when its own context ends.
func Run(ctx context.Context, config *rest.Config, lease Lease, lead func(context.Context)) error {
	config = rest.CopyConfig(config)
	config.Timeout = min(lease.Duration/3, requestLimit) // One hung request must not use up the time for renewing.
	leases, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return err
	}
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: lease.Namespace, Name: lease.Name},
		LockConfig: resourcelock.ResourceLockConfig{Identity: newIdentity()},
		Client:     stamping{leases.Leases(lease.Namespace), lease.Stamp},
	}
	for ctx.Err() == nil {
		if err := contend(ctx, lock, lease, lead); err != nil {
			return err
		}
	}
	release(context.WithoutCancel(ctx), lock)
	return nil
}

// contend waits for one term, and returns when the work of that term has stopped.
func contend(ctx context.Context, lock resourcelock.Interface, lease Lease, lead func(context.Context)) error {
	ctx, t := newTerm(ctx, lease.Duration)
	defer t.end()
	var working sync.Mutex
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          &watchedLock{Interface: lock, term: t, report: lease.Report},
		LeaseDuration: lease.Duration,
		RenewDeadline: lease.Duration * 2 / 3,
		RetryPeriod:   lease.Duration / 7,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) {
				working.Lock()
				defer working.Unlock()
				if ctx.Err() == nil {
					lead(ctx)
				}
			},
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	elector.Run(ctx)
	working.Lock()
	defer working.Unlock()
	return nil
}

// release spares a successor the wait. The library's own would run before the work has stopped.
func release(ctx context.Context, lock resourcelock.Interface) {
	if record, _, err := lock.Get(ctx); err == nil && record.HolderIdentity == lock.Identity() {
		record.HolderIdentity, record.LeaseDurationSeconds = "", 1
		_ = lock.Update(ctx, *record) // Otherwise it lapses.
	}
}
