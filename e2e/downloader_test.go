//go:build e2e

package e2e

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/downloader"
	"github.com/llmkube/llmkube/internal/relpath"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/testmodel"
	"github.com/llmkube/llmkube/render"
)

// podOf returns the pod of the first workload among some objects.
func podOf(t testing.TB, objects []*unstructured.Unstructured, problems v1alpha1.Problems) (pod corev1.PodSpec) {
	for _, object := range objects {
		if content, found, _ := unstructured.NestedMap(object.Object, "spec", "template", "spec"); found {
			must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(content, &pod))
			return pod
		}
	}
	t.Fatal("nothing was rendered:", problems)
	return pod
}

// scriptRunner runs a script on this machine, in the environment of revision 1 and with a folder for its volume.
func scriptRunner(script string) testmodel.Fetch {
	return func(ctx context.Context, t *testing.T, spec v1alpha1.ModelSpec, secret map[string]string, cache string) (string, error) {
		model := &v1alpha1.Model{Spec: spec}
		model.Name = "m"
		objects, problems := render.Render(render.Input{Models: []*v1alpha1.Model{model}})
		pod := podOf(t, objects, problems)
		return testmodel.Downloader(t, append(pod.InitContainers, pod.Containers...)[0], script, cache, secret).Fetch(ctx)
	}
}

var runScript = scriptRunner(downloader.FrozenScript())

func TestDownloaderFaults(t *testing.T) { testmodel.RunFaults(t, runScript) }

func wantContent(t *testing.T, content []byte, file string, err error) {
	t.Helper()
	must(t, err)
	stored, err := os.ReadFile(file)
	must(t, err)
	want(t, "digest of "+file, testmodel.Digest(stored), testmodel.Digest(content))
}

func TestDownloaderReusesTheOperatorsFile(t *testing.T) {
	weights := testmodel.Shape{}.GGUF()
	source := testmodel.NewSource(t, "127.0.0.1")
	source.Put("a.gguf", weights)
	for _, c := range []struct {
		name, digest   string
		status, length int
	}{
		{"Header-Name.gguf", "", 0, len(weights)},
		{"m.gguf", "", http.StatusBadGateway, len(weights)},
		{"Header-Name.gguf", testmodel.Digest(weights), 0, len(weights)},
		{"m.gguf", "", 0, 1000},
	} {
		spec, cache := v1alpha1.ModelSpec{Source: source.URL + "/a.gguf", SHA256: c.digest}, t.TempDir()
		dir := filepath.Join(cache, v1alpha1.CacheKey(spec.Source))
		must(t, os.Mkdir(dir, 0o755))
		must(t, os.WriteFile(filepath.Join(dir, c.name), weights[:c.length], 0o644))
		source.Misbehave(testmodel.Faults{Status: c.status})
		file, err := runScript(t.Context(), t, spec, nil, cache)
		wantContent(t, weights, file, err)
		want(t, fmt.Sprint(c, " is fetched again"), source.Take().Bytes > 0, c.length < len(weights))
	}
}

func TestDownloaderClearsOldVersionsOnlyWhenFull(t *testing.T) {
	source, cache := testmodel.NewSource(t, "127.0.0.1"), t.TempDir()
	fetch := func(name, prelude string) (string, error) {
		source.Put(name, testmodel.Shape{}.GGUF())
		return runScript(t.Context(), t, v1alpha1.ModelSpec{Source: source.URL + "/" + name}, map[string]string{"PRELUDE": prelude}, cache)
	}
	old, _ := fetch("old.gguf", "")
	_, err := fetch("new.gguf", "")
	wantContent(t, testmodel.Shape{}.GGUF(), old, err)
	_, err = fetch("large.gguf", "trap '' XFSZ; ulimit -f 100")
	wantText(t, fmt.Sprint(err), "removed "+filepath.Dir(old), "CacheFull: no room")
}

func TestDownloadThroughAProxyFromAPrivateAuthority(t *testing.T) {
	w := newWorld(t)
	target, _ := url.Parse(w.source.URL)
	secure := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(target))
	defer secure.Close()
	var tunnels atomic.Int32
	// The test certificate is for example.com, which only this proxy can find.
	proxy := testmodel.Serve(t, hostIP, tunnelTo(secure.Listener.Addr().String(), &tunnels))
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
	model := spec("Model", "chat", `source: "https://example.com/tiny.gguf"`)

	output, _ := run(t, model+spec("Config", "c", `downloads: {proxy: "`+proxy+`"}`), binary, w.applyArguments()...)
	wantText(t, output, "certificate", "caBundle")
	w.apply(model + spec("Config", "c", `downloads: {proxy: "`+proxy+`", caBundle: {configMap: ca, key: pem}}`) +
		fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: ca}, data: {pem: %q}}", authority))
	want(t, "the proxy was used", tunnels.Load() > 0, true)
}

// startS3 runs SeaweedFS with one user, and uploads some objects to the bucket "weights".
func startS3(t *testing.T, objects map[string][]byte) (secret map[string]string) {
	dir, port := t.TempDir(), freePort(t)
	users := `{"identities": [{"name": "u", "credentials": [{"accessKey": "key", "secretKey": "hush/+secret"}], "actions": ["Admin", "Read", "Write", "List"]}]}`
	must(t, os.WriteFile(filepath.Join(dir, "users.json"), []byte(users), 0o600))
	arguments := []string{"server", "-dir", dir, "-ip", "127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=16",
		"-s3", "-s3.port", port, "-s3.port.iceberg=0", "-s3.config", filepath.Join(dir, "users.json")}
	for _, name := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc"} {
		arguments = append(arguments, "-"+name, freePort(t))
	}
	start(t, exec.Command(program(t, "weed"), arguments...))
	endpoint := "http://127.0.0.1:" + port
	put := func(path string, content []byte) {
		testcluster.Eventually(t, "S3 takes "+path, func() bool {
			_, code := run(t, string(content), program(t, "curl"), "-fsS", "-X", "PUT", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", "key:hush/+secret",
				"-H", "Content-Type: application/octet-stream", "--data-binary", "@-", endpoint+"/"+relpath.Escape(path))
			return code == 0
		})
	}
	put("weights", nil)
	for name, content := range objects {
		put("weights/"+name, content)
	}
	return map[string]string{"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "hush/+secret", "AWS_ENDPOINT_URL": endpoint}
}

// s3Trial holds a downloader against an S3 server that checks signatures.
func s3Trial(t *testing.T, fetch testmodel.Fetch) {
	t.Parallel()
	weights := testmodel.Shape{}.GGUF()
	secret := startS3(t, map[string][]byte{"a b/m+1.gguf": weights, "repo/config.json": []byte("{}"), "repo/sub/w.gguf": weights})
	single := v1alpha1.ModelSpec{Source: "s3://weights/a b/m+1.gguf"}
	file, err := fetch(t.Context(), t, single, secret, t.TempDir())
	wantContent(t, weights, file, err)
	dir, err := fetch(t.Context(), t, v1alpha1.ModelSpec{Source: "s3://weights/repo", Format: "safetensors", Prefetch: true}, secret, t.TempDir())
	wantContent(t, weights, filepath.Join(dir, "sub", "w.gguf"), err)
	secret["AWS_SECRET_ACCESS_KEY"] = "wrong"
	_, err = fetch(t.Context(), t, single, secret, t.TempDir())
	wantText(t, fmt.Sprint(err), "SourceForbidden: 403")
}

func TestDownloaderOnS3(t *testing.T) { s3Trial(t, runScript) }

func TestNewestDownloaderOnS3(t *testing.T) { s3Trial(t, scriptRunner(downloader.Script())) }

func tunnelTo(address string, count *atomic.Int32) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		upstream, err := net.Dial("tcp", address)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer upstream.Close()
		count.Add(1)
		downstream, _, _ := http.NewResponseController(w).Hijack()
		defer downstream.Close()
		_, _ = io.WriteString(downstream, "HTTP/1.1 200 OK\r\n\r\n")
		go io.Copy(downstream, upstream) //nolint:errcheck // Either end closing is the normal end.
		_, _ = io.Copy(upstream, downstream)
	}
}
