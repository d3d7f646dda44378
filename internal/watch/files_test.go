package watch_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/clusters"
	"github.com/llmkube/llmkube/internal/manifest"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/watch"
	"github.com/llmkube/llmkube/reconcile"
)

func TestBrokenInputKeepsTheLastGoodStateAndDeletesNothing(t *testing.T) {
	const config = "{apiVersion: inference.llmkube.dev/v1alpha1, kind: Config, spec: {registry: mirror.example}}"
	w := withFiles(t, map[string]string{"a.yaml": pair("a", "contextSize: 512"), "b.yaml": pair("b", ""), "c.yaml": pair("c", ""), "llmkube.config.yaml": config})
	r := w.start(pruning)
	r.settle()
	must(t, os.Remove(filepath.Join(w.dir, "c.yaml")))
	for i, broken := range []string{pair("a", "")[:150], "", pair("a", "contextSize: 1"), pair("a", "contextsize: 1024")} {
		w.save("a.yaml", broken)
		w.save("b.yaml", pair("b", fmt.Sprint("contextSize: ", 1000+i)))
		w.awaitArgument("b", fmt.Sprint(1000+i))
		must(t, w.Delete(t.Context(), w.Deployment("a")))
		w.awaitArgument("a", "512")
	}
	w.save("llmkube.config.yaml", config[:40])
	r.awaitLog("llmkube.config.yaml")
	r.settle()
	stamped := r.lastSuccess()
	r.wantQuiet()
	want(t, "success is stamped on broken input", r.lastSuccess() != stamped, false)
	want(t, "the mirror is still used", strings.HasPrefix(w.Deployment("b").Spec.Template.Spec.Containers[0].Image, "mirror."), true)
	want(t, "c exists", w.exists("c"), true)

	w.save("llmkube.config.yaml", config)
	w.save("a.yaml", pair("a", ""))
	eventually(t, "c is pruned", func() bool { return !w.exists("c") && r.lastSuccess() > stamped })
}

func TestConfigMapSwapPassedThroughDriftAndOrphans(t *testing.T) {
	w := withFiles(t, nil)
	swap := func(version, content string) {
		must(t, os.Mkdir(filepath.Join(w.dir, version), 0o755))
		must(t, os.WriteFile(filepath.Join(w.dir, version, "specs.yaml"), []byte(content+"---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: b}}"), 0o644))
		must(t, os.Symlink(version, filepath.Join(w.dir, "..new")))
		must(t, os.Rename(filepath.Join(w.dir, "..new"), filepath.Join(w.dir, "..data")))
	}
	swap("..1", pair("a", "")+pair("b", ""))
	must(t, os.Symlink("..data/specs.yaml", filepath.Join(w.dir, "specs.yaml")))
	r := w.start()
	r.settle()
	swap("..2", pair("a", "contextSize: 512"))
	w.awaitArgument("a", "512")
	eventually(t, "b is reported", func() bool { return testutil.ToFloat64(r.Metrics.Orphans.WithLabelValues("")) == 1 })
	want(t, "b exists", w.exists("b"), true)

	w.PatchAs("kubectl-edit", testcluster.Find[corev1.Secret](w.Space, "s"), "stringData: {a: theirs}")
	eventually(t, "the Secret is repaired", func() bool { return string(testcluster.Find[corev1.Secret](w.Space, "s").Data["a"]) == "b" })

	byHand := manifest.Source{Files: []string{"-"}, Stdin: strings.NewReader(pair("a", "")), Namespace: w.Name}
	_, err := reconcile.Pass(t.Context(), byHand, reconcile.Cluster{Access: w.Cluster, PlanOptions: diff.Options{Namespace: w.Name}}, reconcile.Options{Until: reconcile.Apply})
	want(t, "apply is refused", strings.Contains(fmt.Sprint(err), "is held by llmkube watch"), true)

	r.stop()
	r = w.start()
	eventually(t, "the new process has passed over all", func() bool { return r.lastSuccess() > 0 })
	r.wantQuiet()
}

func secondServer(t *testing.T) *testcluster.Server {
	second, err := testcluster.Start()
	must(t, err)
	t.Cleanup(func() { _ = second.Stop() })
	return second
}

func TestKindsThatAppearLaterArePickedUp(t *testing.T) {
	t.Parallel()
	late := secondServer(t)
	resources := &world{Space: late.Space(t)}
	files := &world{Space: late.Space(t), dir: t.TempDir()}
	files.save("a.yaml", pair("a", "")+spec("ModelPool", "p", "members: [{inferenceServiceRef: {name: a}}]"))
	fromResources, fromFiles := resources.start(), files.start()
	fromResources.awaitLog("waiting for the CRDs")
	fromFiles.awaitLog("has no kind ModelPool")
	files.awaitArgument("a", "--model")
	eventually(t, "it leads", fromResources.leads)
	want(t, "success is stamped", fromFiles.lastSuccess()+fromResources.lastSuccess(), 0)

	installCRDs(t, late)
	resources.CreateAs("user", pair("chat", ""))
	resources.awaitArgument("chat", "--model")
	fromFiles.awaitLog(`object="ModelPool`)
	want(t, "changes of leader", fromResources.logged("no longer leading")+fromFiles.logged("no longer leading"), 0)
}

func TestSeveralClusters(t *testing.T) {
	on := func(name, cluster string) string {
		return strings.Replace(spec("Model", name, httpModel), "}, spec", ", annotations: {inference.llmkube.dev/clusters: "+cluster+"}}, spec", 1)
	}
	east := withFiles(t, map[string]string{"a.yaml": on("both", "''") + on("eastern", "east") + on("western", "west")})
	west := &world{Space: &testcluster.Space{Server: secondServer(t), T: t, Name: east.Name}}
	west.CreateAs("admin", "{apiVersion: v1, kind: Namespace, metadata: {name: "+west.Name+"}}")
	const node = "{apiVersion: v1, kind: Node, metadata: {name: node}}"
	east.CreateAs("admin", node)
	dir, line := t.TempDir(), west.Proxy()
	kubeconfig, err := testcluster.WriteKubeconfig(dir, map[string]*rest.Config{"east": east.Config})
	must(t, err)
	r := east.start(pruning, func(options *watch.Options) {
		options.Placed, options.Clusters = true, []clusters.Address{{Kubeconfig: kubeconfig, Context: "east"}, {Kubeconfig: kubeconfig, Context: "west"}}
	})
	east.awaitArgument("eastern", "--model")
	r.awaitLog(`context \"west\" does not exist`)

	_, err = testcluster.WriteKubeconfig(dir, map[string]*rest.Config{"east": east.Config, "west": line.Config})
	must(t, err)
	r.awaitLog("it has no nodes")
	time.Sleep(quiet)
	want(t, "a cluster without nodes is served", west.exists("both"), false)
	west.CreateAs("admin", node)
	west.awaitArgument("western", "--model")
	west.awaitArgument("both", "--model")
	want(t, "a spec is on the wrong cluster", west.exists("eastern") || east.exists("western"), false)

	line.Cut()
	east.save("a.yaml", on("eastern", "east")+on("western", "west"))
	eventually(t, "the east has pruned", func() bool { return !east.exists("both") })
	want(t, "the west has pruned", !west.exists("both"), false)
	_, err = testcluster.WriteKubeconfig(dir, map[string]*rest.Config{"east": east.Config, "west": west.Config})
	must(t, err)
	eventually(t, "the west has pruned, by its new address", func() bool { return !west.exists("both") })

	east.save("a.yaml", on("eastern", "west")+on("western", "west"))
	west.awaitArgument("eastern", "--model")
	r.awaitLog("it moves to west, but it is Progressing there")
	want(t, "it has left before it runs elsewhere", !east.exists("eastern"), false)
	west.runPod("eastern", readyPod, 1)
	eventually(t, "it has left", func() bool { return !east.exists("eastern") })
}

func TestLockIsFollowedAndABrokenOneUnpinsNothing(t *testing.T) {
	w := withFiles(t, map[string]string{"a.yaml": pair("chat", "image: own")})
	r := w.start()
	eventually(t, "it runs", func() bool { return w.exists("chat") })
	digest, key := strings.Repeat("ab", 32), (&v1alpha1.ModelSpec{Source: "https://models.example/a.gguf"}).LockKey()
	pinned := func() bool {
		return w.Deployment("chat").Spec.Template.Spec.Containers[0].Image == "own@sha256:"+digest
	}
	w.save("llmkube.lock", `{version: 1, images: {own: "sha256:`+digest+`"}, models: [{key: "`+key+`", files: [{path: a.gguf, size: 1}]}]}`)
	eventually(t, "it is pinned", pinned)
	w.save("llmkube.lock", "<<<<<<< HEAD")
	r.awaitLog("is not a lock")
	r.settle()
	want(t, "it is still pinned", pinned(), true)
}
