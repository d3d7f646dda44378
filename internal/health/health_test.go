package health_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/llmkube/llmkube/internal/health"
)

func TestCausesAreLoggedWithoutAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		checks := health.New(slog.New(slog.NewTextHandler(&log, nil)))
		for second := range 60 {
			checks.Set("steady", errors.New("forbidden"))
			checks.Set("varying", fmt.Errorf("port %d", second))
			time.Sleep(time.Second)
		}
		if got := fmt.Sprint(checks.Err()); got != "steady: forbidden\nvarying: port 59" {
			t.Error(got)
		}
		checks.Set("steady", nil)
		checks.Set("varying", nil)
		checks.Set("never", nil)
		for text, want := range map[string]int{"forbidden": 1, "port": 4, "working again": 2} {
			if got := strings.Count(log.String(), text); got != want {
				t.Errorf("%q is logged %d times, want %d", text, got, want)
			}
		}
		if err := checks.Err(); err != nil {
			t.Error(err)
		}
	})
}
