// Package upload reads the bodies of requests within a bound on memory, so that no client can make another wait by stalling.
package upload

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/llmkube/llmkube/internal/pause"
	"github.com/llmkube/llmkube/internal/router/protocol"
)

const (
	// piece is what a body may take uncounted, and what must arrive for an upload to have moved.
	piece = 16 << 10
	// maxUploads bounds those under way. Past it, the one that has not moved for longest is ended.
	maxUploads = 1024
	// An upload must be through in timeLimit. Where memory is short, it is ended if it has not moved for stallTime.
	timeLimit, stallTime = time.Minute, time.Second
	memoryPoll           = 10 * time.Millisecond
)

// Pool is the memory for the bodies that are being read, or wait for a backend's first byte.
type Pool struct {
	maxBody int64

	mutex sync.Mutex
	free  int64
	count int
	// small and large hold the uploads that wait for their client, without and with memory of the pool, stalest first.
	small, large list.List
	// overdrawn is the one body that may go past the bound. Without it, half-read ones could wait for each other for ever.
	overdrawn *Body
}

// NewPool returns one for bodies up to some size.
func NewPool(maxBody, memory int64) *Pool { return &Pool{maxBody: maxBody, free: memory} }

// Body is that of one request.
type Body struct {
	Text []byte

	pool  *Pool
	share int64
	// The rest is for the time of its upload.
	connection *http.ResponseController
	queue      *list.List
	place      *list.Element
	moved      time.Time
	ended      bool
}

func busy() *protocol.Error {
	const message = "the router has too many uploads under way, and this one has stalled or come last"
	return protocol.NewError(http.StatusServiceUnavailable, "too_many_uploads", message).RetryAfter(time.Second)
}

// Decline keeps a server from waiting for a body that nobody will read.
func Decline(w http.ResponseWriter, incoming *http.Request) {
	if incoming.ContentLength != 0 {
		w.Header().Set("Connection", "close")
		// What is on its way is still taken, or the client might lose the answer to a reset.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(stallTime))
	}
}

// Read returns a Body that must be released, even with an error.
func (p *Pool) Read(w http.ResponseWriter, incoming *http.Request) (*Body, *protocol.Error) {
	b := &Body{pool: p, connection: http.NewResponseController(w)}
	failure := p.tooLarge(incoming.ContentLength)
	if failure == nil && !p.begin() {
		failure = busy()
	} else if failure == nil {
		_ = b.connection.SetReadDeadline(time.Now().Add(timeLimit)) // The server's own writer supports it.
		if failure = b.read(incoming); b.finish() {
			failure = busy()
		}
	}
	if failure != nil {
		Decline(w, incoming)
	} else {
		_ = b.connection.SetReadDeadline(time.Time{})
	}
	return b, failure
}

func (p *Pool) tooLarge(size int64) *protocol.Error {
	if size <= p.maxBody {
		return nil
	}
	return protocol.NewError(http.StatusRequestEntityTooLarge, "request_too_large", fmt.Sprintf("the body is larger than %d bytes", p.maxBody))
}

func (p *Pool) begin() bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.count >= maxUploads && !p.endStalest(p.stalerQueue(), 0) {
		return false
	}
	p.count++
	return true
}

// stalerQueue needs the mutex.
func (p *Pool) stalerQueue() *list.List {
	small, large := p.small.Front(), p.large.Front()
	if small == nil || large != nil && large.Value.(*Body).moved.Before(small.Value.(*Body).moved) {
		return &p.large
	}
	return &p.small
}

// endStalest needs the mutex.
func (p *Pool) endStalest(queue *list.List, stalled time.Duration) bool {
	if queue.Len() == 0 || time.Since(queue.Front().Value.(*Body).moved) < stalled {
		return false
	}
	b := queue.Front().Value.(*Body)
	b.leaveQueue()
	b.ended, p.count = true, p.count-1
	_ = b.connection.SetReadDeadline(time.Now())
	return true
}

// finish reports whether the upload was ended for another's sake.
func (b *Body) finish() (ended bool) {
	b.pool.mutex.Lock()
	defer b.pool.mutex.Unlock()
	if b.leaveQueue(); !b.ended {
		b.pool.count--
	}
	return b.ended
}

// leaveQueue needs the mutex.
func (b *Body) leaveQueue() {
	if b.queue != nil {
		b.queue.Remove(b.place)
		b.queue = nil
	}
}

func (b *Body) noteMove() {
	p := b.pool
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if b.leaveQueue(); b.ended {
		return
	}
	if b.queue = &p.small; b.share > 0 {
		b.queue = &p.large
	}
	b.place, b.moved = b.queue.PushBack(b), time.Now()
}

// read takes memory only as bytes arrive, whatever length was announced.
func (b *Body) read(incoming *http.Request) *protocol.Error {
	most := incoming.ContentLength
	if most < 0 {
		most = b.pool.maxBody + 1
	}
	for int64(len(b.Text)) < most {
		if len(b.Text) == cap(b.Text) && !b.grow(incoming.Context(), min(max(4*int64(cap(b.Text)), piece), most)) {
			return busy()
		}
		b.noteMove()
		for goal := min(len(b.Text)+piece, cap(b.Text)); len(b.Text) < goal; {
			count, err := incoming.Body.Read(b.Text[len(b.Text):cap(b.Text)])
			if b.Text = b.Text[:len(b.Text)+count]; errors.Is(err, io.EOF) {
				return b.pool.tooLarge(int64(len(b.Text)))
			} else if err != nil {
				return protocol.NewError(http.StatusBadRequest, "incomplete_body", "the body did not arrive")
			}
		}
	}
	return b.pool.tooLarge(int64(len(b.Text)))
}

func (b *Body) grow(ctx context.Context, size int64) bool {
	for began := time.Now(); size > piece && !b.take(size); {
		if time.Since(began) > timeLimit || !pause.For(ctx, memoryPoll) {
			return false
		}
	}
	b.Text = append(make([]byte, 0, size), b.Text...)
	return true
}

func (b *Body) take(size int64) bool {
	p := b.pool
	p.mutex.Lock()
	defer p.mutex.Unlock()
	b.leaveQueue()
	if more := size - b.share; more <= p.free || p.overdrawn == nil || p.overdrawn == b {
		if p.free, b.share = p.free-more, size; p.free < 0 {
			p.overdrawn = b
		}
		return true
	}
	p.endStalest(&p.large, stallTime)
	return false
}

// Copy counts the same text once more, or returns nil if there is no room.
func (b *Body) Copy() *Body {
	p := b.pool
	p.mutex.Lock()
	defer p.mutex.Unlock()
	share := int64(cap(b.Text))
	if share > p.free {
		return nil
	}
	p.free -= share
	return &Body{Text: b.Text, pool: p, share: share}
}

// Release stops counting the body. It may be repeated.
func (b *Body) Release() {
	if b.share == 0 {
		return
	}
	p := b.pool
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.free, b.share = p.free+b.share, 0; p.overdrawn == b {
		p.overdrawn = nil
	}
}
