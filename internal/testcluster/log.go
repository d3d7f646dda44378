package testcluster

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
)

// Log is a slog.Handler that keeps each record as "message key=value…", for a test to search.
type Log struct {
	// PanicOn is a message whose logging panics, which puts a bug into the code that logs it.
	PanicOn string

	mutex sync.Mutex
	lines []string
}

// Enabled implements slog.Handler.
func (*Log) Enabled(context.Context, slog.Level) bool { return true }

// WithAttrs implements slog.Handler. It keeps only a record's own attributes.
func (l *Log) WithAttrs([]slog.Attr) slog.Handler { return l }

// WithGroup implements slog.Handler.
func (l *Log) WithGroup(string) slog.Handler { return l }

// Handle implements slog.Handler.
func (l *Log) Handle(_ context.Context, record slog.Record) error {
	if record.Message == l.PanicOn {
		panic("a planted bug")
	}
	words := []string{record.Message}
	for attribute := range record.Attrs {
		words = append(words, attribute.String())
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.lines = append(l.lines, strings.Join(words, " "))
	return nil
}

// Count returns the number of records that hold all of some parts.
func (l *Log) Count(parts ...string) (count int) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, line := range l.lines {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			count++
		}
	}
	return count
}

func (l *Log) String() string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return strings.Join(l.lines, "\n")
}
