package watch_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/internal/clusters"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/testseeds"
	"github.com/llmkube/llmkube/internal/watch"
)

// hide moves a file or folder of the input away, until the returned function is called.
func (w *world) hide(name string) (restore func()) {
	path, hidden := filepath.Join(w.dir, name), filepath.Join(w.T.TempDir(), "hidden")
	must(w.T, os.Rename(path, hidden))
	return func() { must(w.T, os.Rename(hidden, path)) }
}

// grantAllBut gives the user named like the namespace all rights in it, but for some verbs on one resource.
func (w *world) grantAllBut(resource string, verbs ...string) {
	const all = "deployments replicasets pods services configmaps persistentvolumeclaims serviceaccounts " +
		"roles rolebindings horizontalpodautoscalers jobs leases events endpointslices"
	role := &rbacv1.Role{}
	role.Namespace, role.Name = w.Name, "watch"
	for name := range strings.FieldsSeq(all) {
		rule := rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{name}}
		for verb := range strings.FieldsSeq("get list watch create update patch delete") {
			if name != resource || !strings.Contains(strings.Join(verbs, " "), verb) {
				rule.Verbs = append(rule.Verbs, verb)
			}
		}
		role.Rules = append(role.Rules, rule)
	}
	must(w.T, client.IgnoreAlreadyExists(w.Create(w.T.Context(), role.DeepCopy())))
	must(w.T, w.Update(w.T.Context(), role))
	w.ApplyAs("admin", `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: watch},
		roleRef: {kind: Role, name: watch}, subjects: [{kind: User, name: `+w.Name+`}]}`)
}

// fault keeps a replica from its job. Its log and its readiness must both give the cause and the remedy.
type fault struct {
	name, cause, remedy string
	begin               func(*world, *testcluster.Proxy) (end func())
}

func without(resource string, verbs ...string) func(*world, *testcluster.Proxy) func() {
	return func(w *world, line *testcluster.Proxy) func() {
		w.grantAllBut(resource, verbs...)
		time.Sleep(500 * time.Millisecond) // The authorizer has a cache of its own.
		line.EndWatches("/" + resource)
		return func() { w.grantAllBut("") }
	}
}

var faults = []fault{
	{"API server stopped", "/version", "is up", func(_ *world, line *testcluster.Proxy) func() {
		line.Cut()
		return func() { line.Admit(nil) }
	}},
	{"API server hung", "no answer in", "is up", func(_ *world, line *testcluster.Proxy) func() {
		line.Stall(func(testcluster.Request) bool { return true })
		return func() { line.Stall(nil) }
	}},
	{"Leases forbidden", "leases", "grant that right", without("leases", "get", "create", "update")},
	{"Leases read-only", "leases", "grant that right", without("leases", "create", "update")},
	{"Deployments forbidden", "deployments", "grant that right", without("deployments", "list", "watch")},
	{"Services not watchable", "cannot watch", "grant that right", without("services", "watch")},
	{"Deployments read-only", "cannot patch", "grant that right", func(w *world, line *testcluster.Proxy) func() {
		end := without("deployments", "patch")(w, line)
		w.save("a.yaml", pair("chat", "contextSize: 768"))
		return end
	}},
	{"input gone", "holds no objects", "check its path", func(w *world, _ *testcluster.Proxy) func() { return w.hide("a.yaml") }},
	{"lock broken", "the lock has an error", "mend it", func(w *world, _ *testcluster.Proxy) func() {
		w.save("llmkube.lock", "<<<<<<< HEAD")
		return func() { w.hide("llmkube.lock") }
	}},
}

func TestNoFailureIsSilent(t *testing.T) {
	for _, seed := range testseeds.First(1) {
		random := rand.New(rand.NewPCG(seed, 0))
		for _, f := range faults {
			// A fault is there from the start, or strikes the leader at some moment.
			fromStart, delay := random.IntN(2) == 0, time.Duration(random.IntN(1000))*time.Millisecond
			t.Run(fmt.Sprintf("seed %d/%s", seed, f.name), func(t *testing.T) { suffer(t, f, fromStart, delay) })
		}
	}
}

func suffer(t *testing.T, f fault, fromStart bool, delay time.Duration) {
	w := withFiles(t, map[string]string{"a.yaml": pair("chat", "contextSize: 512")})
	w.grantAllBut("")
	line := w.Proxy(w.As(w.Name))
	var end func()
	if fromStart {
		end = f.begin(w, line)
	}
	r := w.start(func(options *watch.Options) {
		options.Clusters = []clusters.Address{{Kubeconfig: w.KubeconfigFor(line.Config)}}
		options.Timing.Answer = 3 * time.Second
	})
	if !fromStart {
		w.awaitArgument("chat", "512")
		eventually(t, "it is ready", func() bool { return r.Ready() == nil })
		time.Sleep(delay)
		end = f.begin(w, line)
	}
	eventually(t, "it is unready for that cause", func() bool {
		answer := fmt.Sprint(r.Ready())
		return strings.Contains(answer, f.cause) && strings.Contains(answer, f.remedy)
	})
	r.awaitLog(f.cause)
	r.awaitLog(f.remedy)

	end()
	w.save("a.yaml", pair("chat", "contextSize: 1024"))
	w.awaitArgument("chat", "1024")
	eventually(t, "it is ready again", func() bool { return r.Ready() == nil })
}

func TestNamespaceOfTheLeaseComesFromTheInput(t *testing.T) {
	t.Parallel()
	w := &world{Space: server.Space(t), dir: t.TempDir()}
	w.Name += "-new"
	w.save("a.yaml", pair("chat", "contextSize: 512"))
	r := w.start()
	r.awaitLog("create the namespace")
	w.save("namespace.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: "+w.Name+"}}")
	w.awaitArgument("chat", "512")
	eventually(t, "it is ready", func() bool { return r.Ready() == nil })
}

func TestServicesReturnSoonAfterTheirNamespace(t *testing.T) {
	w := withFiles(t, map[string]string{"a.yaml": pair("chat", "contextSize: 512")})
	elsewhere := server.Space(t)
	r := w.start(func(options *watch.Options) { options.Plan.Namespace = elsewhere.Name })
	w.awaitArgument("chat", "512")

	// The test does the work of the namespace controller.
	namespace := &corev1.Namespace{}
	namespace.Name = w.Name
	must(t, w.Delete(t.Context(), namespace))
	time.Sleep(500 * time.Millisecond) // Admission has a cache of its own.
	must(t, w.Delete(t.Context(), w.Deployment("chat")))
	r.awaitLog("is being deleted")
	must(t, w.Get(t.Context(), client.ObjectKeyFromObject(namespace), namespace))
	namespace.Spec.Finalizers = nil
	must(t, w.SubResource("finalize").Update(t.Context(), namespace))
	w.CreateAs("admin", "{apiVersion: v1, kind: Namespace, metadata: {name: "+w.Name+"}}")
	w.awaitArgument("chat", "512")
}

// panicking is a log that fails on any news of one spec.
type panicking struct{ slog.Handler }

func (p panicking) Handle(ctx context.Context, record slog.Record) error {
	for attribute := range record.Attrs {
		if attribute.Key == "spec" && strings.HasSuffix(attribute.Value.String(), "/cursed") {
			panic("a bug")
		}
	}
	return p.Handler.Handle(ctx, record)
}

func TestPanicEndsOnePass(t *testing.T) {
	w := withFiles(t, map[string]string{"a.yaml": pair("cursed", "")})
	r := w.start(func(options *watch.Options) { options.Log = slog.New(panicking{options.Log.Handler()}) })
	r.awaitLog("internal error: a bug")
	r.awaitLog("failures_test.go")
	want(t, "it is counted", testutil.ToFloat64(r.Metrics.Failures.WithLabelValues("", "Panic")) > 0, true)
	w.save("b.yaml", pair("other", "contextSize: 512"))
	w.awaitArgument("other", "512")
}
