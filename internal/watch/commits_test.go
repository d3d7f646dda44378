package watch_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/llmkube/llmkube/internal/lease"
)

func TestLiveCommitIsShownAndAFollowerPassesASyncOn(t *testing.T) {
	w := withFiles(t, nil)
	commit := func(content string) string {
		w.commit("a.yaml", content)
		repository, err := git.PlainOpen(w.dir)
		must(t, err)
		head, err := repository.Head()
		must(t, err)
		return head.Hash().String()
	}
	awaitCommits := func(read, live string) {
		t.Helper()
		eventually(t, "the Lease shows the commits", func() bool {
			watches, err := lease.Watches(t.Context(), w.Client, w.Name)
			return err == nil && len(watches) == 1 && watches[0].Read == read && watches[0].Live == live && !watches[0].Busy
		})
	}
	first := commit(version(0))
	leader := w.start(w.fromGit)
	awaitCommits(first, first)
	follower := w.start(w.fromGit)
	eventually(t, "the follower is ready", func() bool { return follower.Ready() == nil })
	sync := func() {
		answer := httptest.NewRecorder()
		follower.SyncHandler().ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/sync", nil))
		want(t, "the status", answer.Code, http.StatusAccepted)
	}

	broken := commit(strings.Replace(version(1), "contextSize", "contextsize", 1))
	sync()
	awaitCommits(broken, first)
	mended := commit(version(1))
	sync()
	awaitCommits(mended, mended)
	want(t, "what runs", strings.Contains(w.arguments("chat"), "1001"), true)
	want(t, "the metric", testutil.ToFloat64(leader.Metrics.Commit.WithLabelValues("", "live", mended)), 1)
}
