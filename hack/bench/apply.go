package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/llmkube/llmkube/internal/testcluster"
)

func init() { parts["apply"] = benchApply }

// fleet returns a third each of llama.cpp on CPU, llama.cpp on CUDA and vLLM, with weights on a claim.
func fleet(size int) string {
	const pair = `---
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata:
  name: model-%05[1]d
spec:
  source: pvc://weights/model-%05[1]d%[2]s
  hardware:
    accelerator: %[3]s
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata:
  name: model-%05[1]d
spec:
  modelRef: model-%05[1]d
  replicas: 1
  resources:
    cpu: "2"
    memory: 8Gi
  %[4]s
`
	const cuda, llama = "cuda\n    gpu:\n      enabled: true\n      count: 1", "contextSize: 8192\n  parallelSlots: 4"
	flavours := [][3]string{
		{".gguf\n  format: gguf", "cpu", llama},
		{".gguf\n  format: gguf", cuda, llama},
		{"\n  format: safetensors", cuda, "runtime: vllm\n  vllmConfig:\n    maxModelLen: 8192"},
	}
	var specs strings.Builder
	for i := range size {
		flavour := flavours[i%len(flavours)]
		fmt.Fprintf(&specs, pair, i, flavour[0], flavour[1], flavour[2])
	}
	return specs.String()
}

// cluster starts an API server, which programs then find through KUBECONFIG.
func (b *bench) cluster() *testcluster.Server {
	server := must(testcluster.Start())
	b.cleanUp(func() { _ = server.Stop() })
	check(os.Setenv("KUBECONFIG", server.Kubeconfig))
	return server
}

func newNamespace(server *testcluster.Server) string {
	namespace := &corev1.Namespace{}
	namespace.GenerateName = "bench-"
	check(server.Create(context.Background(), namespace))
	return namespace.Name
}

func benchApply(b *bench) {
	kubectl, kustomize := peer("kubectl"), peer("kustomize")
	small, large := b.write("300.yaml", fleet(300)), b.write("3000.yaml", fleet(3000))
	render := median(5, func() measurement { return measure(b.llmkube, "render", "-f", small) })
	rendered := b.write("rendered/objects.yaml", render.output)
	b.write("rendered/kustomization.yaml", "resources: [objects.yaml]")
	faster("render, 300 services", render, "kustomize build", median(3, func() measurement { return measure(kustomize, "build", b.dir+"/rendered") }), 5)

	server := b.cluster()
	var ours, theirs string
	llmkube := func(verb, file string) func() measurement {
		return func() measurement { return measure(b.llmkube, verb, "-f", file, "-n", ours) }
	}
	peerRun := func(verb string) func() measurement {
		return func() measurement { return measure(kubectl, verb, "--server-side", "-f", rendered, "-n", theirs) }
	}
	fresh := func(namespace *string, run func() measurement) func() measurement {
		return func() measurement {
			*namespace = newNamespace(server)
			return run()
		}
	}
	first := median(3, fresh(&ours, llmkube("apply", small)))
	faster("first apply", first, "kubectl", median(3, fresh(&theirs, peerRun("apply"))), 1.5)
	unchanged, clean := median(5, llmkube("apply", small)), median(5, llmkube("diff", small))
	faster("unchanged apply", unchanged, "kubectl", median(3, peerRun("apply")), 10)
	faster("clean diff", clean, "kubectl", median(3, peerRun("diff")), 10)

	proxy := must(testcluster.NewProxy(server.Config))
	b.cleanUp(proxy.Close)
	measure(b.llmkube, "apply", "-f", small, "-n", ours, "--kubeconfig", must(proxy.WriteKubeconfig(b.dir)))
	requests := proxy.Take()
	atMost("requests of an unchanged apply", float64(len(requests)), "", 20)
	atMost("writes among them", float64(len(testcluster.Writes(requests))), "", 0)

	scales := func(what string, small, large measurement) {
		ratio := large.took.Seconds() / small.took.Seconds()
		row(ratio <= 12 && large.megabytes < 400, what+", 3,000 services", fmt.Sprintf("%s, %.0f MB", seconds(large.took), large.megabytes),
			"300 services "+seconds(small.took), fmt.Sprintf("%.1f× the time", ratio), "≤ 12×, < 400 MB")
	}
	scales("render", render, median(3, func() measurement { return measure(b.llmkube, "render", "-f", large) }))
	scales("first apply", first, fresh(&ours, llmkube("apply", large))())
	scales("unchanged apply", unchanged, median(3, llmkube("apply", large)))
	scales("clean diff", clean, median(3, llmkube("diff", large)))
}
