package watch_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/clusters"
	"github.com/llmkube/llmkube/internal/feed"
	"github.com/llmkube/llmkube/internal/install"
	"github.com/llmkube/llmkube/internal/manifest"
	"github.com/llmkube/llmkube/internal/telemetry"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/watch"
)

var server *testcluster.Server

func TestMain(m *testing.M) { os.Exit(testcluster.Runner{M: m, Server: &server}.Run()) }

var must, eventually = testcluster.Must, testcluster.Eventually

const httpModel = `source: "https://models.example/a.gguf"`

func spec(kind, name, fields string) string {
	return fmt.Sprintf("---\n{apiVersion: inference.llmkube.dev/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}\n", kind, name, fields)
}

func pair(name, service string) string {
	return spec("Model", name, httpModel) + spec("InferenceService", name, "modelRef: "+name+", "+service)
}

func want[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func installCRDs(t *testing.T, server *testcluster.Server) {
	crds, err := install.Objects(install.Options{Parts: []string{install.CRDs}})
	must(t, err)
	for _, crd := range crds {
		must(t, client.IgnoreAlreadyExists(server.Create(t.Context(), crd)))
		list := &unstructured.UnstructuredList{}
		kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "listKind")
		list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
		eventually(t, kind+" is served", func() bool { return server.List(t.Context(), list) == nil })
	}
}

type world struct {
	*testcluster.Space
	// dir holds the files to watch. If it is empty, custom resources are watched.
	dir string
}

func withResources(t *testing.T) *world {
	t.Parallel()
	installCRDs(t, server)
	return &world{Space: server.Space(t)}
}

func withFiles(t *testing.T, files map[string]string) *world {
	t.Parallel()
	w := &world{Space: server.Space(t), dir: t.TempDir()}
	for name, content := range files {
		w.save(name, content)
	}
	return w
}

// save replaces a file as editors do.
func (w *world) save(name, content string) {
	temporary := filepath.Join(w.dir, ".swap")
	must(w.T, os.WriteFile(temporary, []byte(content), 0o644))
	must(w.T, os.Rename(temporary, filepath.Join(w.dir, name)))
}

// replica is one running watch, behind a proxy of its own.
type replica struct {
	*watch.Watcher
	t     testing.TB
	proxy *testcluster.Proxy
	stop  func()
	mutex sync.Mutex
	log   bytes.Buffer
}

func (r *replica) Write(line []byte) (int, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.log.Write(line)
}

func (r *replica) logged(text string) int {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return strings.Count(r.log.String(), text)
}

func (r *replica) awaitLog(text string) {
	r.t.Helper()
	eventually(r.t, "the log says "+text, func() bool { return r.logged(text) > 0 })
}

func (r *replica) leads() bool { return testutil.ToFloat64(r.Metrics.Leader.WithLabelValues("")) == 1 }

func (r *replica) lastSuccess() float64 {
	return testutil.ToFloat64(r.Metrics.LastSuccess.WithLabelValues(""))
}

// quiet is longer than any delay between a cause and its write.
const quiet = 2500 * time.Millisecond

// settle waits until the replica has stopped writing.
func (r *replica) settle() {
	eventually(r.t, "it rests", func() bool {
		time.Sleep(quiet)
		return len(testcluster.Writes(r.proxy.Take())) == 0 && r.leads()
	})
}

func (r *replica) wantQuiet() {
	r.t.Helper()
	time.Sleep(quiet)
	for _, request := range r.proxy.Take() {
		if request.Method != http.MethodGet && !strings.Contains(request.Path, "/leases") {
			r.t.Error("not at rest:", request)
		}
	}
}

func (w *world) start(adjust ...func(*watch.Options)) *replica {
	r := &replica{t: w.T, proxy: w.Proxy()}
	options := watch.Options{
		Clusters: []clusters.Address{{Kubeconfig: w.KubeconfigFor(r.proxy.Config)}}, Namespace: w.Name, LeaseName: "llmkube-set-s", LeaseDuration: 9 * time.Second,
		Log: slog.New(slog.NewTextHandler(r, nil)), Metrics: telemetry.NewMetrics(),
		Timing: watch.Timing{
			Poll: 300 * time.Millisecond, Answer: 10 * time.Second, PruneDelay: 500 * time.Millisecond, Incomplete: 500 * time.Millisecond,
		},
	}
	if options.Plan.Namespace = w.Name; w.dir != "" {
		options.Feed, options.Plan.Set = feed.Files(manifest.Options{Files: []string{w.dir}, Namespace: w.Name}), "s"
	}
	for _, change := range adjust {
		change(&options)
	}
	r.Watcher = watch.New(options)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
	w.T.Cleanup(func() {
		if r.stop(); w.T.Failed() {
			w.T.Logf("%.5000s", r.log.String())
		}
	})
	return r
}

func pruning(options *watch.Options) { options.Plan.Prune = true }

func (w *world) exists(name string) bool {
	return testcluster.Find[appsv1.Deployment](w.Space, name) != nil
}

func (w *world) arguments(name string) string {
	if !w.exists(name) {
		return ""
	}
	return strings.Join(w.Deployment(name).Spec.Template.Spec.Containers[0].Args, " ")
}

func (w *world) awaitArgument(name, text string) {
	w.T.Helper()
	eventually(w.T, name+" runs with "+text, func() bool { return strings.Contains(w.arguments(name), text) })
}

func (w *world) resource(kind, name string) *unstructured.Unstructured {
	object := w.Objects(spec(kind, name, ""))[0]
	must(w.T, w.Get(w.T.Context(), client.ObjectKeyFromObject(object), object))
	return object
}

func (w *world) awaitPhase(kind, name, phase string) (status v1alpha1.Status) {
	w.T.Helper()
	eventually(w.T, name+" is "+phase, func() bool {
		resource := w.resource(kind, name)
		content, _ := resource.Object["status"].(map[string]any)
		status = v1alpha1.Status{}
		must(w.T, runtime.DefaultUnstructuredConverter.FromUnstructured(content, &status))
		return status.Phase == phase && status.ObservedGeneration == resource.GetGeneration()
	})
	return status
}

// runPod stores what Kubernetes' controllers would for a Deployment with one pod.
func (w *world) runPod(name, podStatus string, ready int) {
	eventually(w.T, name+" exists", func() bool { return w.exists(name) })
	deployment := w.Deployment(name)
	const object = `{apiVersion: %s, kind: %s, metadata: {name: %[3]s, labels: &l {app: %[3]s, inference.llmkube.dev/service: %[3]s},
		ownerReferences: [{apiVersion: apps/v1, kind: %s, name: %[3]s, uid: "%[5]s", controller: true}]}, spec: %s}`
	const pod = "{containers: [{name: server, image: i}], terminationGracePeriodSeconds: 0}"
	w.ApplyAs("test", fmt.Sprintf(object, "apps/v1", "ReplicaSet", name, "Deployment", deployment.UID, "{selector: {matchLabels: *l}, template: {metadata: {labels: *l}, spec: "+pod+"}}"))
	w.ApplyAs("test", fmt.Sprintf(object, "v1", "Pod", name, "ReplicaSet", testcluster.Find[appsv1.ReplicaSet](w.Space, name).UID, pod))
	w.PatchAs("test", w.Objects("{apiVersion: v1, kind: Pod, metadata: {name: " + name + "}}")[0], "status: "+podStatus)
	w.PatchAs("test", deployment, fmt.Sprintf("status: {observedGeneration: %d, replicas: 1, updatedReplicas: 1, readyReplicas: %d}", deployment.Generation, ready))
}

const readyPod = `{phase: Running, conditions: [{type: Ready, status: "True"}]}`
