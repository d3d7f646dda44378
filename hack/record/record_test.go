//go:build record

// Package record writes a release's folder below internal/compat/testdata. It has the form of a test,
// as it shares the tests' servers and probes. The script beside it runs it.
package record

import (
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/compat"
	"github.com/llmkube/llmkube/internal/compat/goapi"
	"github.com/llmkube/llmkube/internal/compat/probe"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/testmodel"
)

// These addresses exist only in the script's network.
const (
	hostIP          = "192.0.2.10"
	registryAddress = "localhost:5000"
)

var must = testcluster.Must

func TestRecord(t *testing.T) {
	source, into := os.Getenv("RECORD_SOURCE"), os.Getenv("RECORD_INTO")
	if source == "" || into == "" {
		t.Fatal("run make record RELEASE=REVISION")
	}
	start := func(t *testing.T) probe.Program {
		return probe.New(compat.Release{T: t, Dir: into}, filepath.Join(source, "bin", "llmkube"))
	}
	if t.Run("stored", func(t *testing.T) { recordStored(start(t)) }) {
		recordOffered(start(t), source)
	}
}

// recordStored has the release lock, apply, download and serve, and keeps what it wrote.
func recordStored(p probe.Program) {
	hub := testmodel.NewSource(p.T, "127.0.0.1")
	hub.Put(compat.WeightsFile, testmodel.Shape{}.GGUF())
	hub.Put("config.json", []byte("{}\n"))
	hub.Put("tokenizer/vocabulary.txt", []byte("hello\n"))
	p.T.Setenv("HF_ENDPOINT", hub.HubURL)
	serveImages(p)
	must(p.T, os.RemoveAll(p.Path("specs", "locked", v1alpha1.LockFileName)))
	p.Succeed("lock", "-f", "locked")
	for _, set := range compat.Sets() {
		p.Succeed("apply", "-f", set, "--set", set)
	}

	hostCache := p.T.TempDir()
	p.Start(p.Command("watch", "--metal", "-n", "default", "--host-ip", hostIP, "--host-name", "mac", "--cache-dir", hostCache))
	testcluster.Eventually(p.T, "one Metal service is served, and the other is refused", func() bool {
		served := testcluster.Find[discoveryv1.EndpointSlice](p.Cluster, "studio-metal-0")
		refused := testcluster.Find[discoveryv1.EndpointSlice](p.Cluster, "mlx-metal-0")
		return served != nil && len(served.Endpoints) > 0 && refused != nil && v1alpha1.HostStatusOf(refused.Annotations).Failed
	})
	keepCache(p, hostCache, compat.HostCache)

	objects, volume := listObjects(p), p.T.TempDir()
	var script string
	for _, object := range objects {
		if probe.FillsVolume(object) {
			command := probe.Downloader(p.T, object, "sh", volume)
			command.Env = append(command.Env, "PATH="+os.Getenv("PATH"), "HF_ENDPOINT="+hub.HubURL)
			if output, err := command.CombinedOutput(); err != nil {
				p.T.Fatalf("%v: %s", err, output)
			}
			script = command.Args[2]
		}
	}
	keepCache(p, volume, compat.VolumeCache)
	p.WriteObjects(objects, script)
}

var imageLine = regexp.MustCompile(`image: (` + registryAddress + `/\S+)`)

// serveImages runs a registry that has every image of the locked specs.
func serveImages(p probe.Program) {
	listener, err := net.Listen("tcp", registryAddress)
	must(p.T, err)
	p.T.Cleanup(func() { _ = listener.Close() })
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	go http.Serve(listener, handler) //nolint:errcheck // It ends with its listener.
	for _, match := range imageLine.FindAllStringSubmatch(p.Succeed("render", "-f", "locked"), -1) {
		tag, _, _ := strings.Cut(match[1], "@")
		reference, err := name.ParseReference(tag)
		must(p.T, err)
		must(p.T, remote.Write(reference, empty.Image))
	}
}

func keepCache(p probe.Program, dir, name string) {
	must(p.T, os.RemoveAll(p.Path(name)))
	must(p.T, os.CopyFS(p.Path(name), os.DirFS(dir)))
	weights, _ := filepath.Glob(p.Path(name, "*", "*.gguf"))
	for _, file := range weights {
		must(p.T, os.Remove(file))
	}
}

// kinds are in an order in which they can be created.
var kinds = []string{
	"v1 Namespace", "scheduling.k8s.io/v1 PriorityClass", "v1 ServiceAccount", "rbac.authorization.k8s.io/v1 Role",
	"rbac.authorization.k8s.io/v1 RoleBinding", "v1 ConfigMap", "v1 Secret", "v1 PersistentVolumeClaim", "v1 Service",
	"apps/v1 Deployment", "batch/v1 Job", "autoscaling/v2 HorizontalPodAutoscaler", "policy/v1 PodDisruptionBudget",
	"coordination.k8s.io/v1 Lease", "discovery.k8s.io/v1 EndpointSlice",
}

// listObjects returns all that llmkube wrote, without what a server refuses in a new object.
func listObjects(p probe.Program) (objects []*unstructured.Unstructured) {
	for _, kind := range kinds {
		apiVersion, kind, _ := strings.Cut(kind, " ")
		list := &unstructured.UnstructuredList{}
		list.SetAPIVersion(apiVersion)
		list.SetKind(kind + "List")
		must(p.T, p.Cluster.List(p.T.Context(), list))
		for _, object := range list.Items {
			entries := object.GetManagedFields()
			if len(entries) == 0 || !strings.HasPrefix(entries[0].Manager, v1alpha1.FieldManager) {
				continue
			}
			for _, field := range []string{"uid", "resourceVersion", "creationTimestamp", "generation"} {
				unstructured.RemoveNestedField(object.Object, "metadata", field)
			}
			delete(object.Object, "status")
			if kind == "Job" {
				unstructured.RemoveNestedField(object.Object, "spec", "selector")
				for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
					unstructured.RemoveNestedField(object.Object, "spec", "template", "metadata", "labels", label)
				}
			}
			objects = append(objects, &object)
		}
	}
	return objects
}

// recordOffered keeps what other programs could rely on.
func recordOffered(p probe.Program, source string) {
	module, err := goapi.Load(source)
	must(p.T, err)
	p.Write(compat.APIRecord, module.API)
	p.Write(compat.CommandsRecord, probe.Commands(p.Succeed).String())
	p.Write(compat.FieldsRecord, probe.Fields(p.T, p.Succeed("schema")).String())

	p.Replay()
	for _, set := range compat.Sets() {
		p.Succeed("diff", "-f", set, "--set", set) // It fails if kinds lacks one.
	}
	p.Write(compat.OutputsRecord, p.Outputs().String())

	wanted := metricsIn(p.T, source)
	wanted.Add("watch GET /readyz", "200")
	servers := p.Servers(func(seen compat.Facts) bool { return wanted.Breaks(seen) == nil })
	if unseen := wanted.Breaks(servers); unseen != nil {
		p.T.Fatal("extend probe.Servers, so that it sees these:", unseen)
	}
	p.Write(compat.ServersRecord, servers.String())
}

var metricName = regexp.MustCompile(`"(llmkube_\w+)"`)

// metricsIn finds the names of all metrics in the product's code.
func metricsIn(t *testing.T, source string) compat.Facts {
	metrics := compat.Facts{}
	for _, folder := range []string{"cmd", "internal"} {
		must(t, filepath.WalkDir(filepath.Join(source, folder), func(file string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(file) != ".go" || slices.Contains(strings.Split(file, "/"), "compat") {
				return err
			}
			text, err := os.ReadFile(file)
			for _, match := range metricName.FindAllStringSubmatch(string(text), -1) {
				metrics.Add(match[1])
			}
			return err
		}))
	}
	return metrics
}
