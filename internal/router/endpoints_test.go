package router_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/llmkube/llmkube/internal/router"
	"github.com/llmkube/llmkube/internal/router/cluster"
	"github.com/llmkube/llmkube/internal/testcluster"
)

func TestWithoutTheRightToSeeEndpointsItSaysSoOnce(t *testing.T) {
	t.Parallel()
	w := server.Space(t)
	access, err := cluster.Connect(w.As("nobody"), w.Name)
	must(t, err)
	home := newProvider(t, healthy)
	r := observe(t, router.Options{Config: config(t, at(home), home.url, ""), Cluster: access}, &testcluster.Log{})
	eventually(t, "it says so", func() bool { return r.log.Count("Services' addresses") > 0 })
	time.Sleep(3 * time.Second) // past the first retries
	want(t, fmt.Sprint(r.ask(`{"model": "a"}`), r.log.Count("Services' addresses")), "200 a "+completion+"1")
}

func TestBusyConnectionIsNotKeptForLong(t *testing.T) {
	t.Parallel()
	var opened, closed atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(healthy))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			opened.Add(1)
		case http.StateClosed:
			closed.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	r, requests := serve(t, &provider{url: server.URL}, &provider{url: server.URL}, "", "defaultRoute: home"), int32(0)
	eventually(t, "a connection ends under traffic", func() bool {
		requests++
		return strings.HasPrefix(r.ask(`{}`), "200") && closed.Load() > 0
	})
	eventually(t, "the last ends without", func() bool { return closed.Load() == opened.Load() })
	if opened.Load() >= requests {
		t.Errorf("%d connections for %d requests", opened.Load(), requests)
	}
}

func TestLoadThatEndsJustAfterARefusalCostsNoRequest(t *testing.T) {
	var refused atomic.Bool
	home := newProvider(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && !refused.Swap(true) {
			loading(w, r)
		} else {
			healthy(w, r)
		}
	})
	want(t, serve(t, home, home, "", "defaultRoute: home").ask(`{}`), "200 home")
}
