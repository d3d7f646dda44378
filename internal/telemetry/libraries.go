package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// libraryInterval keeps a library that retries from flooding the log.
const libraryInterval = 5 * time.Minute

// libraries is where the logs of Kubernetes' libraries go. They take a logger only once.
var libraries = &libraryLog{loggedAt: map[string]time.Time{}}

// CaptureLibraries discards the logs of Kubernetes' libraries, until LogLibraries is called.
func CaptureLibraries() {
	klog.SetLogger(logr.FromSlogHandler(libraries))
	ctrllog.SetLogger(logr.FromSlogHandler(libraries))
}

// LogLibraries puts their errors into a log as warnings, masked, and each kind at most every five minutes.
func LogLibraries(log *slog.Logger, mask func(string) string) {
	libraries.mutex.Lock()
	defer libraries.mutex.Unlock()
	libraries.log, libraries.mask = log, mask
}

// libraryLog keeps only a record's message and error, since its other values may be whole objects.
type libraryLog struct {
	mutex    sync.Mutex
	log      *slog.Logger
	mask     func(string) string
	loggedAt map[string]time.Time
}

func (l *libraryLog) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelError
}
func (l *libraryLog) WithAttrs([]slog.Attr) slog.Handler { return l }
func (l *libraryLog) WithGroup(string) slog.Handler      { return l }

func (l *libraryLog) Handle(_ context.Context, record slog.Record) error {
	var cause error
	for attribute := range record.Attrs {
		if err, ok := attribute.Value.Any().(error); ok {
			cause = err
		}
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.log == nil || errors.Is(cause, context.Canceled) {
		return nil
	}
	maps.DeleteFunc(l.loggedAt, func(_ string, at time.Time) bool { return time.Since(at) > libraryInterval })
	if _, recent := l.loggedAt[record.Message]; recent {
		return nil
	}
	l.loggedAt[record.Message] = time.Now()
	attributes := []any{"from", "client-go"}
	if cause != nil {
		attributes = append(attributes, "error", l.mask(cause.Error()))
	}
	l.log.Warn(l.mask(record.Message), attributes...)
	return nil
}
