// Package feed reads specs again whenever their files or their repository change.
package feed

import (
	"context"
	"fmt"
	"time"

	"github.com/llmkube/llmkube/internal/manifest"
	"github.com/llmkube/llmkube/internal/panics"
)

// slowAfter is how long a reading may take before that is news.
const slowAfter = 20 * time.Second

// Update is the result of one look at the source.
type Update struct {
	// Began is when the look did. It has seen every change made before then.
	Began time.Time
	// Bundle is nil if the source is as it was, or Err is set.
	Bundle *manifest.Bundle
	// Revision is the commit, for a repository.
	Revision string
	Err      error
}

// reader is one kind of source. After an error, its next reading has a Bundle or an error.
type reader interface {
	read(ctx context.Context) Update
	// wait returns when another reading is due, or the context ends.
	wait(ctx context.Context)
}

// Feed follows one source.
type Feed struct {
	reader     reader
	again      chan struct{}
	hasCommits bool
}

func newFeed(reader reader) *Feed { return &Feed{reader: reader, again: make(chan struct{}, 1)} }

// HasCommits reports whether the source is a repository.
func (f *Feed) HasCommits() bool { return f.hasCommits }

// ReadAgain asks for an Update that begins after this call, without the usual wait.
func (f *Feed) ReadAgain() {
	select {
	case f.again <- struct{}{}:
	default:
	}
}

// Run publishes every look at the source, until the context ends.
func (f *Feed) Run(ctx context.Context, publish func(Update)) {
	for ctx.Err() == nil {
		f.read(ctx, publish)
		f.wait(ctx)
	}
}

// read does not wait for a reading past the end of the context, since one of a file cannot be cancelled.
func (f *Feed) read(ctx context.Context, publish func(Update)) {
	began := time.Now()
	done := make(chan Update, 1)
	go func() {
		var update Update
		defer func() { done <- update }()
		defer panics.Recover(&update.Err)
		update = f.reader.read(ctx)
	}()
	for slow := time.After(slowAfter); ; {
		select {
		case <-ctx.Done():
			return
		case <-slow:
			const remedy = "check that it can be reached, and is not written to all the time"
			publish(Update{Err: fmt.Errorf("reading it has taken over %s; %s", slowAfter, remedy)})
		case update := <-done:
			update.Began = began
			if ctx.Err() == nil {
				publish(update)
			}
			return
		}
	}
}

func (f *Feed) wait(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	listened := make(chan struct{})
	go func() {
		defer close(listened)
		select {
		case <-f.again:
			cancel()
		case <-ctx.Done():
		}
	}()
	f.reader.wait(ctx)
	cancel()
	<-listened // A request that it takes after this would be lost.
}
