package election

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

// ErrDeposed fails a write whose leader may no longer be one.
var ErrDeposed = errors.New("this replica's Lease has run out")

// term is one unbroken holding of the Lease.
//
// The end of its context is not enough to stop writes. A process that was frozen wakes
// with all its goroutines at once, and the one that would end the context may come last.
type term struct {
	end context.CancelFunc
	// grant is how long a renewal allows writes. The rest of the Lease is for those in flight.
	grant time.Duration

	mutex sync.Mutex
	// until is zero before the Lease is won.
	until time.Time
}

type termKey struct{}

func newTerm(ctx context.Context, duration time.Duration) (context.Context, *term) {
	t := &term{grant: duration.Truncate(time.Second) * 5 / 6} // A Lease counts whole seconds.
	ctx, t.end = context.WithCancel(context.WithValue(ctx, termKey{}, t))
	return ctx, t
}

// renewed extends the term from when a renewal was sent. One that has run out stays so: another may have led since.
func (t *term) renewed(sent time.Time) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.until.IsZero() || !passed(t.until) {
		t.until = sent.Add(t.grant)
	} else {
		t.end()
	}
}

// lost ends the term, if it has begun.
func (t *term) lost() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if !t.until.IsZero() {
		t.until = time.Now()
		t.end()
	}
}

func (t *term) holds() bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return !passed(t.until)
}

// passed asks both clocks, as the monotonic one stands still while a machine sleeps.
func passed(deadline time.Time) bool {
	now := time.Now()
	return !now.Before(deadline) || !now.Round(0).Before(deadline.Round(0))
}

// Guard makes the clients of a configuration check the clock just before each write of a leader.
// Requests whose context does not come from Run pass freely.
func Guard(config *rest.Config) {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return guard{next} })
}

type guard struct{ next http.RoundTripper }

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	t, leading := request.Context().Value(termKey{}).(*term)
	if leading && request.Method != http.MethodGet && !t.holds() {
		t.end()
		return nil, ErrDeposed
	}
	return g.next.RoundTrip(request)
}
