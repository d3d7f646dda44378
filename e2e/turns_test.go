//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/testcluster"
)

func TestPoolSharesOneGPU(t *testing.T) {
	w := newWorld(t)
	must(t, loadImage())
	w.takeGPU()
	names, specs, members := []string{"a", "b", "c", "broken"}, "", ""
	for _, name := range names {
		model := w.model
		if name == "broken" {
			model = w.brokenModel()
		}
		specs += pair(name, model+onGPU, `renderRevision: 2, contextSize: 1024, extraArgs: [--threads, "1"]`)
		members += "{inferenceServiceRef: {name: " + name + "}}, "
	}
	specs += spec("ModelPool", "gpu", "default: a, members: ["+members+"]") + front("replicas: 2", names...)
	wantText(t, w.apply(specs), "it starts when a request gives it its turn in the pool gpu")
	wantText(t, w.llmkube("status"), "pool gpu")

	// Those of a never rest, so it is never idle.
	address := w.frontAddress()
	clients := newCrowd(t, address).join(3, "a", 50, 0)
	clients.awaitAnswers("a", 3)
	clients.join(2, "b", 50, 200*time.Millisecond).join(1, "c", 50, time.Second)
	for _, name := range []string{"b", "c", "a"} {
		clients.awaitAnswers(name, 1)
	}
	wantText(t, fmt.Sprint(newSDK(address, "client").ask(t.Context(), 3, "broken", 1)), "503", "llama-server exited with code 1")
	wantText(t, w.llmkube("status"), "its last turn in the pool gpu failed: llama-server exited with code 1")
	wantText(t, succeed(t, specs, binary, "apply", "-f", "-", "-n", w.Name), "no changes")
	clients.wantNoFailure()
	must(t, newSDK(address, "client").ask(t.Context(), 0, "b", 1))
	running := slices.DeleteFunc(names, func(name string) bool { return *w.Deployment(name).Spec.Replicas == 0 })
	want(t, "what runs", strings.Join(running, " "), "b")
}

// The router that holds the first request knows of no pool, and that of the second has lost the right to swap.
func TestHeldRequestOutlivesItsRouter(t *testing.T) {
	w := newWorld(t)
	must(t, loadImage())
	const service = "renderRevision: 2, contextSize: 512"
	specs := pair("a", w.model, service) + pair("b", w.model, service) + front("holdTimeout: 90s", "a", "b")
	w.apply(specs)
	address := w.frontAddress()
	succeed(t, "", "kubectl", "-n", w.Name, "scale", "deployment/b", "--replicas=0")
	succeed(t, "", "kubectl", "-n", w.Name, "wait", "pod", "-l", v1alpha1.LabelService+"=b", "--for=delete", "--timeout=2m")
	answered := make(chan error, 1)
	go func() { answered <- newSDK(address, "client").ask(t.Context(), 0, "b", 1) }()
	members := "[{inferenceServiceRef: {name: a}}, {inferenceServiceRef: {name: b}}]"
	w.apply(specs + spec("ModelPool", "p", "default: a, members: "+members))
	must(t, <-answered)

	succeed(t, "", "kubectl", "-n", w.Name, "wait", "pod", "-l", v1alpha1.LabelService+"=a", "--for=delete", "--timeout=2m")
	go func() { answered <- newSDK(address, "client").ask(t.Context(), 0, "a", 1) }()
	w.apply(specs)
	must(t, <-answered)
	must(t, newSDK(address, "client").ask(t.Context(), 0, "b", 1))
}

func TestSleepersTakeTurnsBeforeTheirTime(t *testing.T) {
	w := newWorld(t)
	must(t, loadImage())
	w.takeGPU()
	const service = "renderRevision: 2, contextSize: 512, scaleToZero: {ttl: 30m}"
	output := w.apply(pair("a", w.model+onGPU, service) + pair("b", w.model+onGPU, service) + front("", "a", "b"))
	wantText(t, output, "it takes turns with", "it waits for the GPU of")
	first, second := "a", "b"
	if w.ready("b") {
		first, second = second, first
	}
	// A change to the one that waits does not wait for the GPU.
	w.apply(pair(first, w.model+onGPU, service) + pair(second, w.model+onGPU, service+", parallelSlots: 1") + front("", "a", "b"))
	address := w.frontAddress()
	busy := newCrowd(t, address).join(1, first, 1, 500*time.Millisecond)
	start(t, exec.Command(binary, "watch", "--from-cluster", "-n", w.Name))
	waiting := newCrowd(t, address).join(1, second, 1, time.Second)
	busy.awaitAnswers(first, 30) // for longer than an idle one may keep it
	want(t, "the busy one has been scaled", w.Deployment(first).Generation, 1)
	busy.wantNoFailure()
	waiting.awaitAnswers(second, 1)
	waiting.wantNoFailure()
	must(t, newSDK(address, "client").ask(t.Context(), 0, first, 1))
	testcluster.Eventually(t, "the Events say so", func() bool {
		return strings.Count(succeed(t, "", "kubectl", "-n", w.Name, "get", "events", "--field-selector", "reason=Yielded"), "needs its GPU") == 2
	})
}
