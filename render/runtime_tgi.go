package render

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/serverargs"
)

func init() {
	const image = "ghcr.io/huggingface/text-generation-inference:3.3.7"
	register(runtime{
		name: "tgi", container: "tgi", port: 80, healthPath: "/health", keyVariable: "API_KEY",
		images:     map[backend]string{backendCUDA: image, backendROCm: image + "-rocm", backendIntel: image + "-intel-xpu"},
		flags:      (*server).tgiFlags,
		syntax:     serverargs.TGI,
		fields:     []string{"tgiConfig", "bindAddress"},
		gauges:     []string{"tgi_batch_current_size", "tgi_queue_size"},
		counters:   []string{"tgi_request_count"},
		lazyGauges: true,
		slotsFlag:  "--max-batch-size",
		token: func(spec *v1alpha1.InferenceServiceSpec) *corev1.SecretKeySelector {
			return orZero(spec.TGIConfig).HFTokenSecretRef
		},
		// The launcher and the Python shards read different names.
		cacheVariables: []string{"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"},
		sharedMemory:   true,
	})
}

func (s *server) tgiFlags(f *flags) {
	const field = "spec.tgiConfig"
	config := orZero(s.spec.TGIConfig)
	s.checkTransformersWeights("")
	f.add("--model-id", s.weights.location())
	s.listen(f, "--hostname", "::")
	f.text("--revision", s.weights.hubRevision())
	f.int("--num-shard", s.parallelism("spec.extraArgs", "--num-shard", nil, 1))
	f.text("--quantize", config.Quantize)
	f.text("--dtype", config.Dtype)
	f.int("--max-input-tokens", config.MaxInputLength)
	f.int("--max-total-tokens", config.MaxTotalTokens)
	if config.Quantize != "" && config.Dtype != "" {
		s.report.Error(field+".dtype", "excludes quantize", "remove one of them")
	}
	if config.MaxInputLength != nil && config.MaxTotalTokens != nil && *config.MaxInputLength >= *config.MaxTotalTokens {
		s.report.Error(field+".maxInputLength", "leaves no room for an answer", "make it smaller than maxTotalTokens")
	}
}
