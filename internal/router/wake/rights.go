package wake

import (
	"sync"
	"time"
)

// successionTime is ample for the routers of a newer config to take over.
const successionTime = time.Minute

// rights tells those that were taken away from those that were never given. A commit that ends a pool, or a service's sleep,
// takes them from the old routers while these still serve. Their requests must then wait for the service or the new routers.
type rights struct {
	mutex                     sync.Mutex
	given                     bool
	firstRefusal, lastRefusal time.Time
}

func (r *rights) worked() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.given = true
}

// refused reports whether waiting is in vain.
func (r *rights) refused() (final bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if time.Since(r.lastRefusal) > successionTime {
		r.firstRefusal = time.Now()
	}
	r.lastRefusal = time.Now()
	return !r.given || time.Since(r.firstRefusal) > successionTime
}
