package router_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/router"
	"github.com/llmkube/llmkube/internal/router/cluster"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/testjson"
)

var must, eventually = testcluster.Must, testcluster.Eventually

var server *testcluster.Server

func TestMain(m *testing.M) { os.Exit(testcluster.Runner{M: m, Server: &server}.Run()) }

// observed is a router whose log and metrics a test reads.
type observed struct {
	*running
	log *testcluster.Log
}

func observe(t *testing.T, options router.Options, log *testcluster.Log) observed {
	options.Log, options.Variable = slog.New(log), func(string) string { return "sk-backend" }
	if options.Audit == nil {
		options.Audit = io.Discard
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { _ = router.New(options).Serve(ctx, listener, 0) })
	r := &running{t: t, url: "http://" + listener.Addr().String(), stop: func() { cancel(); serving.Wait() }}
	t.Cleanup(r.stop)
	return observed{r, log}
}

func (o observed) get(path string) string {
	request, _ := http.NewRequest(http.MethodGet, o.url+path, nil)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	must(o.t, err)
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(text))
}

// wantDegraded waits for a line of the log, which must be the only one of its kind.
func (o observed) wantDegraded(parts ...string) {
	o.t.Helper()
	eventually(o.t, fmt.Sprint(parts, " is logged"), func() bool { return o.log.Count(parts...) > 0 })
	if o.log.Count(parts...) != 1 || o.log.Count("sk-backend") > 0 {
		o.t.Errorf("the log is:\n%s", o.log)
	}
	if o.get("/readyz") != "200 " || !strings.Contains(o.get("/metrics"), "llmkube_router_degraded 1") {
		o.t.Error("it should be ready, and degraded")
	}
}

// config has the backends a, with some fields, and b. The model "both" goes to b, with a copy to a.
func config(t *testing.T, service, b, fields string) v1alpha1.RouterConfig {
	parsed, err := router.ParseConfig(fmt.Appendf(nil, `{"version": 1, "services": {"a": {%s}, "b": {"url": %q}}, "spec": {
		"backends": [{"name": "a", "inferenceServiceRef": {"name": "a"} %s}, {"name": "b", "inferenceServiceRef": {"name": "b"}}],
		"rules": [{"name": "r", "match": {"models": ["both"]}, "route": {"strategy": "shadow", "backends": ["b", "a"]}}],
		"defaultRouteStrategy": "BackendNameMatch", "proxy": {"holdTimeout": "2s"}}}`, service, b, fields))
	must(t, err)
	return parsed
}

func at(p *provider) string { return fmt.Sprintf(`"url": %q, "healthPath": "/health"`, p.url) }

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestFailuresAreLoggedOnce(t *testing.T) {
	refusing := newProvider(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	failing := config(t, at(refusing), newProvider(t, healthy).url, "")
	r := observe(t, router.Options{Config: failing, Audit: fullDisk{}}, &testcluster.Log{})
	for range 20 {
		r.ask(`{"model": "a"}`)
	}
	r.wantDegraded("backend a", "answered with 401", "its key")
	r.wantDegraded("audit log", "no space left", "filePath")

	probed := config(t, at(newProvider(t, down)), newProvider(t, healthy).url, `, "healthCheck": {}`)
	observe(t, router.Options{Config: probed}, &testcluster.Log{}).wantDegraded("backend a", "answered with 500", "llmkube status")
}

func TestAPanicEndsOnlyItsPiece(t *testing.T) {
	for piece, c := range map[string]struct{ model, fields, answer string }{
		"a request":             {"a", "", "internal_error"},
		"a shadow copy":         {"both", "", "200 b"},
		"the health check of a": {"b", `, "healthCheck": {}`, "200 b"},
	} {
		refusing := newProvider(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
		options := router.Options{Config: config(t, at(refusing), newProvider(t, healthy).url, c.fields)}
		r := observe(t, options, &testcluster.Log{PanicOn: "degraded"})
		if answer := r.ask(`{"model": "` + c.model + `"}`); !strings.Contains(answer, c.answer) {
			t.Errorf("%s: got %s", piece, answer)
		}
		eventually(t, piece+" is logged", func() bool { return r.log.Count("panic", "in="+piece, "stack=goroutine") == 1 })
		if !strings.HasPrefix(r.ask(`{"model": "b"}`), "200 b") ||
			strings.Contains(r.get("/metrics"), "llmkube_router_panics_total 0") {
			t.Errorf("%s: the router should go on, and count the panic", piece)
		}
	}
}

func TestAWakeThatCannotWorkIsLogged(t *testing.T) {
	t.Parallel()
	w := server.Space(t)
	w.CreateAs("test", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {replicas: 0,
  selector: {matchLabels: {a: a}}, template: {metadata: {labels: {a: a}}, spec: {containers: [{name: a, image: a}]}}}}`)
	cut := w.Proxy()
	cut.Close()
	for remedy, connect := range map[string]func() (*cluster.Cluster, error){
		"grants its account":         func() (*cluster.Cluster, error) { return cluster.Connect(w.As("nobody"), w.Name) },
		"reach the API server":       func() (*cluster.Cluster, error) { return cluster.Connect(cut.Config, w.Name) },
		"apply the InferenceService": func() (*cluster.Cluster, error) { return cluster.Connect(w.Config, "default") },
	} {
		t.Run(remedy, func(t *testing.T) {
			t.Parallel()
			access, err := connect()
			must(t, err)
			asleep := config(t, at(newProvider(t, loading))+`, "sleep": {"ttl": "1m", "awake": 1}`, newProvider(t, healthy).url, "")
			r := observe(t, router.Options{Config: asleep, Cluster: access}, &testcluster.Log{})
			r.wantDegraded("scaling a", remedy) // before any client asks
			// Only an outage of the API server may pass, so only then does the request wait.
			says := map[bool]string{true: "cannot wake it; its log has the cause, after", false: "wake_failed"}
			want(t, r.ask(`{"model": "a"}`), says[remedy == "reach the API server"])
			r.wantDegraded("scaling a", remedy)
			if answer := r.ask(`{"model": "b"}`); !strings.HasPrefix(answer, "200 b") {
				t.Error("got", answer)
			}
		})
	}
}

func TestNoConfigPanics(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("testdata/config.json")
	must(t, err)
	backend := newProvider(t, healthy)
	whole := strings.ReplaceAll(string(text), "http://backend.invalid", backend.url)
	_, err = router.ParseConfig([]byte(whole))
	must(t, err)
	random, served := rand.New(rand.NewPCG(1, 1)), 0
	for range 1500 {
		damaged := testjson.Damage(random, whole)
		parsed, err := router.ParseConfig([]byte(damaged))
		if err != nil {
			continue
		}
		// A provider that has lost its address would be the real one.
		for i := range parsed.Spec.Backends {
			if external := parsed.Spec.Backends[i].External; external != nil {
				external.URL = backend.url
			}
		}
		// So would a service, or it would be waited for.
		parsed.Spec.Proxy.HoldTimeout = &metav1.Duration{}
		for name, service := range parsed.Services {
			service.URL = backend.url
			parsed.Services[name] = service
		}
		served++
		r := observe(t, router.Options{Config: parsed}, &testcluster.Log{})
		for _, model := range []string{"weighted", "shadow", "big", "other"} {
			r.ask(`{"model": "`+model+`", "stream": true}`, "X-Team", "t")
		}
		r.get("/v1/models")
		r.stop()
		if r.log.Count("panic") > 0 {
			t.Fatalf("%s\n%s", damaged, r.log)
		}
	}
	if served < 100 {
		t.Errorf("only %d damaged files were served", served)
	}
}
