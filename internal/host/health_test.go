package host_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/host"
	"github.com/llmkube/llmkube/internal/telemetry"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/testjson"
	"github.com/llmkube/llmkube/internal/testmodel"
)

var (
	server           *testcluster.Server
	must, eventually = testcluster.Must, testcluster.Eventually
)

func TestMain(m *testing.M) { os.Exit(testcluster.Runner{M: m, Server: &server}.Run()) }

// machine is a host whose servers all end at once, so that these tests need no llama-server.
type machine struct {
	*testcluster.Space
	options host.Options
	log     *testcluster.Log
	host    *host.Host
}

func newMachine(t *testing.T) *machine {
	m := &machine{Space: server.Space(t), log: &testcluster.Log{}}
	m.options = host.Options{
		Name: "studio", IP: netip.MustParseAddr("127.0.0.1"), Namespaces: []string{m.Name},
		LlamaServer: "false", MLXServer: "false",
		ModelRoots: []string{t.TempDir()}, CacheDir: t.TempDir(), CacheSize: 1 << 30, LeaseDuration: 2 * time.Second,
		Log: slog.New(m.log), Metrics: telemetry.NewMetrics(), Sample: 50 * time.Millisecond,
		Memory: func() (int64, int, error) { return 1 << 40, 50, nil },
	}
	must(t, os.WriteFile(m.options.ModelRoots[0]+"/m.gguf", testmodel.Shape{}.GGUF(), 0o600))
	return m
}

func (m *machine) run(config *rest.Config) {
	m.host = host.New(m.options)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := m.host.Run(ctx, rest.CopyConfig(config)); err != nil {
			m.T.Error(err)
		}
	})
	m.T.Cleanup(func() {
		cancel()
		running.Wait()
		if m.T.Failed() {
			m.T.Logf("%.6000s", m.log)
		}
	})
}

func (m *machine) spec() string {
	text, err := os.ReadFile("testdata/spec.json")
	must(m.T, err)
	return strings.ReplaceAll(string(text), "/ROOT", m.options.ModelRoots[0])
}

func (m *machine) offer(name, spec string) {
	labels := map[string]string{v1alpha1.LabelMetal: "true", v1alpha1.LabelService: name}
	must(m.T, m.Create(m.T.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: m.Name, Name: name + "-metal", Labels: labels},
		Data:       map[string]string{v1alpha1.HostSpecKey: spec},
	}))
}

// awaitStatus waits until a service's slot says something.
func (m *machine) awaitStatus(name, part string) {
	m.T.Helper()
	eventually(m.T, name+" says "+part, func() bool {
		slot := testcluster.Find[discoveryv1.EndpointSlice](m.Space, name+"-metal-0")
		return slot != nil && strings.Contains(slot.Annotations[v1alpha1.AnnotationHostStatus], part)
	})
}

// launched is in the status of a service whose server was started.
const launched = "the server ended"

func (m *machine) awaitReady() {
	m.T.Helper()
	eventually(m.T, "it is ready", func() bool { return m.host.Ready() == nil })
}

// wantUnready waits for a cause, which must stay for some rounds of checks and be logged once.
func (m *machine) wantUnready(check, remedy string) {
	m.T.Helper()
	says := func() bool {
		cause := fmt.Sprint(m.host.Ready())
		return strings.Contains(cause, check) && strings.Contains(cause, remedy)
	}
	began := time.Now()
	eventually(m.T, "it is not ready for "+check, says)
	if time.Since(began) > 30*time.Second {
		m.T.Error("that took", time.Since(began))
	}
	time.Sleep(1500 * time.Millisecond)
	if count := m.log.Count("not ready", "check="+check, remedy); count != 1 || !says() {
		m.T.Errorf("it was logged %d times, and readiness is now: %v", count, m.host.Ready())
	}
}

// grant gives the user "host" all rights but one, which is written "resource verb".
func (m *machine) grant(lacking string) {
	var rules []string
	for _, resource := range []string{"configmaps", "events", "endpointslices", "leases"} {
		for _, verb := range []string{"get", "list", "watch", "create", "update", "patch", "delete"} {
			if resource+" "+verb != lacking {
				rules = append(rules, fmt.Sprintf(`{apiGroups: ["*"], resources: [%s], verbs: [%s]}`, resource, verb))
			}
		}
	}
	m.ApplyAs("test", `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: host},
  rules: [`+strings.Join(rules, ",")+`]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: host},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: host}, subjects: [{kind: User, name: host}]}`)
}

func TestNoFailureIsSilent(t *testing.T) {
	t.Parallel()
	// These mostly wait, so they all run at once whatever the number of cores.
	var cases sync.WaitGroup
	defer cases.Wait()
	try := func(name string, scenario func(*machine)) {
		cases.Go(func() {
			t.Run(name, func(t *testing.T) {
				m := newMachine(t)
				m.offer("chat", m.spec())
				scenario(m)
			})
		})
	}
	for right, check := range map[string]string{
		"leases patch": "the Lease", "leases list": "other hosts", "configmaps list": "reading", "configmaps watch": "reading",
		"endpointslices list": "reading", "endpointslices create": "endpoints of", "endpointslices update": "endpoints of",
	} {
		try("no right to "+right, func(m *machine) {
			m.grant(right)
			m.run(m.As("host"))
			m.wantUnready(check, "llmkube install --metal")
			m.grant("")
			m.awaitReady()
			m.awaitStatus("chat", launched)
		})
	}
	try("the API server is away", func(m *machine) {
		proxy := m.Proxy()
		m.run(proxy.Config)
		m.awaitReady()
		proxy.Cut()
		m.wantUnready("the Lease", "check the network")
		proxy.Admit(nil)
		m.awaitReady()
		m.offer("later", m.spec())
		m.awaitStatus("later", launched)
	})
	try("a namespace is missing", func(m *machine) {
		m.options.Namespaces = append(m.options.Namespaces, m.Name+"-later")
		m.run(m.Config)
		m.wantUnready("the Lease", "create the namespace")
		must(m.T, m.Create(m.T.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: m.Name + "-later"}}))
		m.awaitReady()
	})
	try("the cache cannot be written", func(m *machine) {
		m.run(m.Config)
		m.awaitStatus("chat", launched)
		state := filepath.Join(m.options.CacheDir, "state")
		must(m.T, os.Rename(state, state+".away"))
		m.offer("later", m.spec())
		m.wantUnready("cache", "--cache-dir")
		m.wantUnready("state of "+m.Name+"/later", "--cache-dir")
		if count := m.log.Count("refusing a spec"); count != 1 {
			m.T.Errorf("the refusal was logged %d times", count)
		}
		must(m.T, os.Rename(state+".away", state))
		m.awaitReady()
	})
	try("the address is another's", func(m *machine) {
		// No service selects this name, so the address is never dialled.
		m.options.Name, m.options.IP = "unselected", netip.MustParseAddr("203.0.113.9")
		m.run(m.Config)
		m.wantUnready("address", "--host-ip")
	})
}

func (m *machine) countsPanics() bool {
	recorder := httptest.NewRecorder()
	metrics := promhttp.HandlerFor(m.options.Metrics.Registry, promhttp.HandlerOpts{})
	metrics.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/", nil))
	return strings.Contains(recorder.Body.String(), `llmkube_failures_total{cluster="",reason="Panic"}`)
}

func TestAPanicEndsOnlyItsPiece(t *testing.T) {
	t.Parallel()
	for message, edit := range map[string][2]string{
		"refusing a spec":          {"--mlock", "--path"},   // in a pass
		"a service is not running": {"m.gguf", "gone.gguf"}, // in a supervisor
	} {
		m := newMachine(t)
		m.log.PanicOn = message
		m.run(m.Config)
		m.offer("bad", strings.ReplaceAll(m.spec(), edit[0], edit[1]))
		eventually(t, "it is logged", func() bool { return m.log.Count("panic in="+m.Name+"/bad", "stack=goroutine") == 1 })
		m.offer("good", m.spec())
		m.awaitStatus("good", launched)
		m.awaitReady()
		if !m.countsPanics() {
			t.Error("the panic is not counted")
		}
	}

	m := newMachine(t)
	var readings atomic.Int32
	m.options.Memory = func() (int64, int, error) {
		if readings.Add(1) == 2 {
			panic("a planted bug")
		}
		return 1 << 40, 50, nil
	}
	m.run(m.Config)
	eventually(t, "the watchdog runs again", func() bool { return readings.Load() > 2 })
	if m.log.Count("panic in=the watchdog") != 1 || !m.countsPanics() {
		t.Error("the panic is not logged and counted")
	}
}

func TestNothingStoredPanics(t *testing.T) {
	// A damaged source may name a repository.
	hub := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(hub.Close)
	t.Setenv("HF_ENDPOINT", hub.URL)
	m, random := newMachine(t), rand.New(rand.NewPCG(1, 1))
	m.options.Evict = true
	must(t, os.Mkdir(m.options.CacheDir+"/state", 0o700))
	const count = 120
	for i := range count {
		name := fmt.Sprint("s", i)
		m.offer(name, testjson.Damage(random, m.spec()))
		const state = `{"version": 1, "namespace": %q, "name": %q, "spec": %s, "port": 1, "evicted": true}`
		spec, _ := json.Marshal(testjson.Damage(random, m.spec()))
		text := fmt.Sprintf(state, m.Name, name, spec)
		if i%3 == 0 {
			text = testjson.Damage(random, text)
		}
		// A newer format stops the host, on purpose.
		var format struct{ Version int }
		_ = json.Unmarshal([]byte(text), &format)
		if format.Version <= 1 {
			must(t, os.WriteFile(fmt.Sprintf("%s/state/%s_%s.json", m.options.CacheDir, m.Name, name), []byte(text), 0o600))
		}
		if i%3 == 1 {
			status := testjson.Damage(random, `{"version": 1, "server": "x", "failed": true, "reason": "r", "bytes": 1}`)
			meta := metav1.ObjectMeta{
				Namespace: m.Name, Name: name + "-metal-0", Annotations: map[string]string{v1alpha1.AnnotationHostStatus: status},
				Labels: map[string]string{v1alpha1.LabelService: name, v1alpha1.LabelHost: []string{"studio", "other"}[i%2]},
			}
			must(t, m.Create(t.Context(), &discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressTypeIPv4, ObjectMeta: meta}))
		}
	}
	// No label can hold this name, so the API server refuses its EndpointSlice.
	labels := map[string]string{v1alpha1.LabelMetal: "true"}
	must(t, m.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: m.Name, Name: strings.Repeat("x", 70) + "-metal", Labels: labels},
		Data:       map[string]string{v1alpha1.HostSpecKey: m.spec()},
	}))
	m.run(m.Config)
	m.awaitReady()
	m.offer("good", m.spec())
	m.awaitStatus("good", launched)
	m.awaitReady()
	eventually(t, "the invalid name is logged", func() bool { return m.log.Count("degraded", "xxx") == 1 })
	for _, outcome := range []string{"refusing a spec", "not restoring", launched} {
		if m.log.Count(outcome) < 10 {
			t.Errorf("%q came up only %d times", outcome, m.log.Count(outcome))
		}
	}
	if m.countsPanics() {
		t.Error("something panicked")
	}
}
