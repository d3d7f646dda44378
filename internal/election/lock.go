package election

import (
	"bytes"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// watchedLock passes on what the elector keeps to itself: when the Lease was renewed, and why it cannot be.
type watchedLock struct {
	resourcelock.Interface
	term   *term
	report func(error)

	seen []byte
	// unwritable outlasts a successful read, until someone has written the Lease.
	unwritable error
}

func (l *watchedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	switch {
	case apierrors.IsNotFound(err), errors.Is(err, context.Canceled):
	case err != nil:
		l.report(err)
	default:
		if record.HolderIdentity != l.Identity() {
			l.term.lost()
		}
		if !bytes.Equal(raw, l.seen) {
			l.seen, l.unwritable = raw, nil
		}
		l.report(l.unwritable)
	}
	return record, raw, err
}

func (l *watchedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

func (l *watchedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

func (l *watchedLock) write(
	ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error,
) error {
	sent := time.Now()
	// The Lease's own requests are no writes of the term: they are how it begins.
	err := send(context.WithValue(ctx, termKey{}, nil), record)
	if err == nil {
		l.term.renewed(sent)
	}
	if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !errors.Is(err, context.Canceled) {
		l.unwritable = err
		l.report(err)
	}
	return err
}
