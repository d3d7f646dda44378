package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/testmodel"
)

func init() { parts["rollout"] = benchRollout }

const sendTime = 30 * time.Second

// slowSource sends a model in sendTime. It sends first.gguf at once, and one that cannot be loaded as cut.gguf.
func (b *bench) slowSource() string {
	listener := must(net.Listen("tcp", net.JoinHostPort(os.Getenv("E2E_HOST_IP"), "0")))
	b.cleanUp(func() { _ = listener.Close() })
	whole := testmodel.Shape{}.GGUF()
	serve := func(answer http.ResponseWriter, request *http.Request) {
		const pieces = 30
		weights := whole
		if request.URL.Path == "/cut.gguf" {
			weights = whole[:len(whole)/2]
		}
		if !strings.HasPrefix(request.URL.Path, "/slow") || request.Method == http.MethodHead || request.Header.Get("Range") != "" {
			http.ServeContent(answer, request, "", time.Time{}, bytes.NewReader(weights))
			return
		}
		answer.Header().Set("Content-Length", fmt.Sprint(len(weights)))
		for piece := range slices.Chunk(weights, len(weights)/pieces+1) {
			time.Sleep(sendTime / pieces)
			_, _ = answer.Write(piece)
		}
	}
	go http.Serve(listener, http.HandlerFunc(serve)) //nolint:errcheck // It ends with its listener.
	return "http://" + listener.Addr().String()
}

// outageOf returns the longest time for which a service gave no answer, while some work was done.
func outageOf(url string, work func()) (longest time.Duration) {
	asker := &http.Client{Timeout: 250 * time.Millisecond, Transport: &http.Transport{DisableKeepAlives: true}}
	answers := func() bool {
		response, err := asker.Post(url, "application/json", strings.NewReader(`{"prompt": "hi", "max_tokens": 1}`))
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
	await("it answers", answers)
	ctx, done := context.WithCancel(context.Background())
	var asking sync.WaitGroup
	asking.Go(func() {
		for last, deadline := time.Now(), time.Now().Add(5*time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
			if answers() {
				if longest, last = max(longest, time.Since(last)), time.Now(); ctx.Err() != nil {
					return
				}
			}
		}
	})
	defer done()
	work()
	done()
	asking.Wait()
	return longest
}

// addVolume is for one claim, on a node that provisions none.
func (b *bench) addVolume(name string) {
	cache := must(os.MkdirTemp("", "llmkube-bench-"))
	check(os.Chmod(cache, 0o777))
	b.cleanUp(func() { _ = os.RemoveAll(cache) })
	const volume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s},
  spec: {capacity: {storage: 50Gi}, accessModes: [ReadWriteOnce], hostPath: {path: %s}}}`
	measure(peer("kubectl"), "create", "-f", b.write("volume.yaml", fmt.Sprintf(volume, name, cache)))
}

func benchRollout(b *bench) {
	server, source := must(testcluster.Existing()), b.slowSource()
	namespace := newNamespace(server)
	b.addVolume(namespace)

	// Each change has a new context size, so that it restarts the pod.
	changes := 0
	arguments := func(file string, flags ...string) []string {
		changes++
		const specs = `{apiVersion: inference.llmkube.dev/v1alpha1, kind: Model, metadata: {name: m},
  spec: {source: "%s/%s", hardware: {accelerator: cuda}}}
---
{apiVersion: inference.llmkube.dev/v1alpha1, kind: InferenceService, metadata: {name: chat}, spec: {modelRef: m, contextSize: %d}}`
		input := b.write("chat.yaml", fmt.Sprintf(specs, source, file, 512+changes))
		return append([]string{"apply", "-f", input, "-n", namespace, "--wait", "--timeout", "5m"}, flags...)
	}
	measure(b.llmkube, arguments("first.gguf")...)
	var service corev1.Service
	check(server.Get(context.Background(), client.ObjectKey{Namespace: namespace, Name: "chat"}, &service))
	url := "http://" + service.Spec.ClusterIP + ":8080/v1/completions"
	outage := func(runs int, change func()) time.Duration {
		return median(runs, func() measurement { return measurement{took: outageOf(url, change)} }).took
	}
	slow := func() string { return fmt.Sprintf("slow-%d.gguf", changes) }

	warm := outage(5, func() { measure(b.llmkube, arguments("first.gguf", "--stage=false")...) })
	compare := func(what string, took time.Duration) []string {
		return []string{what, seconds(took), "warm restart " + seconds(warm), fmt.Sprintf("%.2f×", took.Seconds()/warm.Seconds())}
	}
	staged := outage(5, func() { measure(b.llmkube, arguments(slow())...) })
	row(staged.Seconds() <= 1.2*warm.Seconds(), append(compare("outage, a source that takes 30 s", staged), "≤ 1.2×")...)
	unstaged := outage(3, func() { measure(b.llmkube, arguments(slow(), "--stage=false")...) })
	row(unstaged > staged, append(compare("the same, unstaged", unstaged), "longer")...)
	rolledBack := outage(3, func() {
		output, _ := exec.Command(b.llmkube, arguments("cut.gguf", "--rollback-on-failure")...).CombinedOutput() // It exits with 1.
		if !bytes.Contains(output, []byte("serves")) {
			check(fmt.Errorf("it was not rolled back: %s", output))
		}
	})
	row(rolledBack < unstaged, append(compare("outage, a crash that is rolled back", rolledBack), "less than that")...)
}
