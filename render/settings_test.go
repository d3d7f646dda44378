package render_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

func sharded(vendor, strategy string) string {
	return file + ", hardware: {gpu: {count: 2, vendor: " + vendor + ", sharding: {strategy: " + strategy + "}}}"
}

const qwenReranker = "source: Qwen/Qwen3-Reranker-0.6B, format: safetensors, " + cuda

func TestArgumentsByRevision(t *testing.T) {
	const embed, absent = "mode: embedding, ", "!"
	for _, c := range []struct{ model, service, first, second string }{
		{file, embed, "--pooling last", "--pooling last"},
		{file, embed + "pooling: mean", "--pooling mean", "--pooling mean"},
		{file, embed + "pooling: model", absent + "--pooling", absent + "--pooling"},
		{file, embed, absent + "batch-size", "--ubatch-size 2048"},
		{file, "mode: rerank, contextSize: 8192, parallelSlots: 2", absent + "batch-size", "--batch-size 4096 --ubatch-size 4096"},
		{file, embed + "contextSize: 131072", absent + "batch-size", "--batch-size 8192 --ubatch-size 8192"},
		{file, embed + "uBatchSize: 4096", absent + "--batch-size", "--batch-size 4096 --ubatch-size 4096"},
		{file, embed + "env: [{name: LLAMA_ARG_UBATCH, value: '256'}]", absent + "batch-size", absent + "batch-size"},
		{file, embed + "contextSize: 4096, parallelSlots: 8, extraArgs: [-kvu]", absent + "batch-size", "--ubatch-size 4096"},
		{file, embed + "contextSize: 32768, batchSize: 16384", absent + "--ubatch-size", "--batch-size 16384 --ubatch-size 8192"},
		{file, embed + "contextSize: 1024, batchSize: 4096", absent + "--ubatch-size", "--batch-size 4096 --ubatch-size 1024"},
		{file, embed + "batchSize: 4096", absent + "--ubatch-size", "--batch-size 4096 --ubatch-size 4096"},
		{file, "extraArgs: [--embeddings]", absent + "batch-size", "--ubatch-size 2048"},
		{file, "env: [{name: LLAMA_ARG_RERANKING, value: 'true'}]", absent + "batch-size", "--ubatch-size 2048"},
		{file, "contextSize: 8192", absent + "batch-size", absent + "batch-size"},
		{sharded("nvidia", "tensor"), "", "--split-mode tensor", "--split-mode tensor"},
		{sharded("amd", "tensor"), "", "--split-mode tensor", "--split-mode tensor"},
		{sharded("nvidia", "tensor"), "image: own", "--split-mode row", "--split-mode tensor"},
		{sharded("nvidia", "tensor"), "cacheTypeK: q8_0", "--split-mode row", "--split-mode tensor"},
		{sharded("intel", "row"), "", "--split-mode row", "--split-mode row"},
		{repo + ", " + cuda, "runtime: sglang, mode: rerank", "--is-embedding", "--is-embedding"},
		{qwenReranker, "runtime: sglang, mode: rerank, sglangConfig: {chatTemplate: /t.jinja}", "--is-embedding", "!--is-embedding"},
		{repo + ", " + cuda, "runtime: sglang, mode: rerank, extraArgs: [--chat-template, qwen3_reranker.jinja]", "--is-e", "!--is-e"},
	} {
		for specs, expected := range map[string]string{pair(c.model, c.service): c.first, pair(c.model, c.service) + revision2: c.second} {
			arguments := strings.Join(deployment(t, specs).Template.Spec.Containers[0].Args, " ")
			part, unwanted := strings.CutPrefix(expected, absent)
			if strings.Contains(arguments, part) == unwanted {
				t.Errorf("%swant %q, got %s", specs, expected, arguments)
			}
		}
	}
}

func TestSettingsThatCannotWorkAreNamed(t *testing.T) {
	const slots = "{type: Pods, name: 'llamacpp:requests_processing', targetAverageValue: 4}"
	for _, c := range []struct{ specs, says string }{
		{pair(file, "renderRevision: 99"), "error: InferenceService s: spec.renderRevision: 99 is newer than this llmkube"},
		{pair(file, "renderRevision: 0"), "spec.renderRevision: 0 is too small"},
		{config("renderRevision: 99"), "error: Config: spec.renderRevision"},
		{pair(sharded("nvidia", "row"), ""),
			"error: Model m: spec.hardware.gpu.sharding.strategy: llama.cpp b10068 cannot split by rows"},
		{pair(sharded("nvidia", "tensor"), "cacheTypeK: q8_0"), "note: Model m: spec.hardware.gpu.sharding.strategy: means row"},
		{pair(file+", "+cuda, "extraArgs: [-sm, row]"), "error: InferenceService s: spec.extraArgs: llama.cpp"},
		{pair(sharded("nvidia", "row"), "image: own"), "note: Model m: spec.hardware.gpu.sharding.strategy: llama.cpp"},
		{pair(sharded("nvidia", "tensor"), "image: own"), "note: Model m: spec.hardware.gpu.sharding.strategy: means row"},
		{pair(file+", "+cuda, "image: own, extraArgs: [-sm, row]"), "note: InferenceService s: spec.extraArgs: llama.cpp"},
		{pair(file, "extraArgs: [--spec-type, 'ngram-mod,draft-dspark']"), "error: InferenceService s: spec.extraArgs: draft-dspark"},
		{pair(qwenReranker, "runtime: sglang, mode: rerank, sglangConfig: {chatTemplate: /t.jinja}"), "set renderRevision: 2"},
		{pair(file, "ropeScaling: {type: longrope}"), "error: InferenceService s: spec.ropeScaling.type"},
		{pair(file, "ropeScaling: {type: longrope}, image: own"), "note: InferenceService s: spec.ropeScaling.type"},
		{pair(file, "speculativeDecoding: {type: draft-dspark, draftModel: /d}"),
			"error: InferenceService s: spec.speculativeDecoding.type"},
		{pair(qwenReranker, "runtime: sglang, mode: rerank"), "note: InferenceService s: spec.mode: SGLang"},
		{pair(qwenReranker, "runtime: vllm, mode: rerank"), "note: InferenceService s: spec.mode: vLLM"},
		{pair(file, "pooling: mean"), "spec.pooling: has no effect outside mode embedding"},
		{pair(file, "mode: rerank, contextSize: 2048"), "note: InferenceService s: spec.contextSize"},
		{pair(file, "parallelSlots: 2, autoscaling: {maxReplicas: 2}"), "note: InferenceService s: spec.autoscaling: never adds"},
		{pair(file, "replicas: 2, modelCache: {fixOwnership: true}"), "spec.modelCache.fixOwnership: has no effect"},
		{config("runAsAssignedUser: true, cache: {fixOwnership: true}"), "error: Config: spec.cache.fixOwnership: needs root"},
		{pair(file, "parallelSlots: 4, autoscaling: {maxReplicas: 2, metrics: ["+slots+"]}"), "targetAverageValue: never adds"},
		{pair(repo, "runtime: personaplex, image: own, personaPlexConfig: {quantize4Bit: true}"),
			"NVIDIA's server has no --quantize-4bit"},
	} {
		if _, problems := renderText(c.specs); !strings.Contains(problems.Error(), c.says) {
			t.Errorf("want %q, got %q", c.says, problems.Error())
		}
	}
}

func TestPoolingThatDiffersFromTheLockIsNoted(t *testing.T) {
	locked := v1alpha1.LockedModel{Architecture: &v1alpha1.Architecture{Pooling: "mean"}}
	for service, noted := range map[string]bool{"": true, "pooling: last": false, "extraArgs: [--pooling, mean]": false} {
		_, _, problems := lockedPod(t, pair(file, "mode: embedding, "+service), locked, "m.gguf")
		want(t, service+" is noted", strings.Contains(problems, "note: InferenceService s: spec.mode: pools by the last token"), noted)
	}
}

func TestDefaultTargetIsBelowTheSlots(t *testing.T) {
	for _, c := range []struct{ model, service, target string }{
		{file, "", "2"},
		{file, "parallelSlots: 1", "750m"},
		{file, "parallelSlots: 2", "1500m"},
		{file, "parallelSlots: 3", "2"},
		{file, "parallelSlots: 8, extraArgs: [-np, '1']", "750m"},
		{repo + ", " + cuda, "runtime: vllm, parallelSlots: 2", "1500m"},
		{repo + ", " + cuda, "runtime: sglang, sglangConfig: {maxRunningRequests: 1}", "750m"},
	} {
		specs := pair(c.model, "autoscaling: {maxReplicas: 2}, "+c.service)
		for specs, target := range map[string]string{specs: "2", specs + revision2: c.target} {
			autoscaler := rendered[autoscalingv2.HorizontalPodAutoscaler](t, "HorizontalPodAutoscaler", specs)
			want(t, specs, autoscaler.Spec.Metrics[0].Pods.Target.AverageValue.String(), target)
		}
	}
}

func TestMetalHostIsToldWhatARevisionComesTo(t *testing.T) {
	const metal = file + ", hardware: {accelerator: metal}"
	hostSpec := func(service string) *v1alpha1.HostSpec {
		parsed, err := v1alpha1.ParseHostSpec(rendered[corev1.ConfigMap](t, "ConfigMap", pair(metal, service)).Data[v1alpha1.HostSpecKey])
		if err != nil {
			t.Fatal(err)
		}
		return parsed
	}
	want(t, "a chat server", hostSpec("renderRevision: 2").Server(), hostSpec("").Server())
	want(t, "the micro-batch", *hostSpec("renderRevision: 2, mode: rerank").Service.UBatchSize, 2048)
	want(t, "the format", hostSpec("renderRevision: 2, mode: embedding").Version, 1)
	want(t, "the format with pooling", hostSpec("mode: embedding, pooling: model").Version, 2)
}

func TestAssignedUserLeavesOutEveryID(t *testing.T) {
	specs := pair(file+", prefetch: true", "") + spec("Headroom", "h", "replicas: 1, resources: {cpu: 1}") +
		spec("ModelRouter", "r", "backends: [{name: b, inferenceServiceRef: {name: s}}], defaultRoute: b") +
		config("runAsAssignedUser: true, routerImage: own")
	objects, problems := renderText(specs)
	text, _ := json.Marshal(objects)
	want(t, "containers that may not be root; "+problems.Error(), strings.Count(string(text), `"runAsNonRoot":true`), 5)
	for _, field := range []string{`"runAsUser"`, `"runAsGroup"`, `"fsGroup"`} {
		want(t, field+" is there", strings.Contains(string(text), field), false)
	}
}

func TestOwnershipIsFixedBeforeEveryDownload(t *testing.T) {
	names := func(pod corev1.PodSpec) (all []string) {
		for _, container := range pod.InitContainers {
			all = append(all, container.Name)
		}
		return all
	}
	fixed := config("cache: {fixOwnership: true}")
	specs := pair(file+", prefetch: true", "") + fixed
	want(t, "the service", fmt.Sprint(names(deployment(t, specs).Template.Spec)), "[model-cache-owner model-downloader]")
	want(t, "the Job", fmt.Sprint(names(rendered[batchv1.Job](t, "Job", specs).Spec.Template.Spec)), "[model-cache-owner]")
	declining := pair(file, "modelCache: {fixOwnership: false}") + fixed
	want(t, "a service that declines", fmt.Sprint(names(deployment(t, declining).Template.Spec)), "[model-downloader]")
}
