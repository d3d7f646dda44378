package router_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/router"
)

func succeededBy(address string) func(*router.Options) {
	return func(options *router.Options) {
		options.Hints = func() v1alpha1.RouterHints { return v1alpha1.RouterHints{Version: 1, Address: address} }
	}
}

func TestStoppingRouterHandsOverWhatItHolds(t *testing.T) {
	const fields = `defaultRoute: home, proxy: {holdTimeout: 5s}, policy: {cors: {origins: ["*"]}}`
	ending := streaming(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "data: [DONE]\n\n") })
	never := newProvider(t, loading)
	next := serve(t, newProvider(t, ending), never, "", fields)
	old := serve(t, never, never, "", fields, succeededBy(next.url))
	var client sync.WaitGroup
	client.Go(func() { want(t, old.ask(`{"stream": true}`, "X-Llmkube-Team", "a"), "200 home "+token+"data: [DONE]") })
	old.awaitHeld(1)
	audit := old.audit()
	client.Wait()
	if audit += next.audit(); strings.Count(audit, "\n") != 1 || !strings.Contains(audit, `"team":"a"`) {
		t.Error("the two audit logs hold", audit)
	}
}

func TestLastRouterHoldsToTheEnd(t *testing.T) {
	home, up := switched(t)
	hangsUp := newProvider(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	r := serve(t, home, home, "", "defaultRoute: home", succeededBy(hangsUp.url))
	var work sync.WaitGroup
	work.Go(func() { want(t, r.ask(`{}`), "200 home") })
	r.awaitHeld(1)
	work.Go(r.stop)
	eventually(t, "it has tried the others", func() bool { return hangsUp.hits.Load() > 0 })
	up.Store(true)
	work.Wait()
}
