package fit

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/serverargs"
)

// transformerPeriods is windowPeriods for the model types of config.json. In mistral, with 0, a window is
// ignored: vLLM may save memory by it, but is not counted on to.
var transformerPeriods = map[string]int64{
	"llama": 0, "mistral": 0, "mixtral": 0, "qwen2": 0, "qwen3": 0, "qwen3_moe": 0, "phi3": 0, "granite": 0, "gemma": 0,
	"gemma2": 2, "gemma3_text": 6, "gpt_oss": 2,
}

// sequenceCache is the KV cache of one sequence, at some bytes for each value.
func sequenceCache(facts *v1alpha1.Architecture, context, batch, bytes int64) (total int64) {
	for layer := range facts.Layers {
		cells := context
		if period := transformerPeriods[facts.Name]; period > 0 && facts.SlidingWindow > 0 && layer%period < period-1 {
			cells = min(context, facts.SlidingWindow+batch)
		}
		total += cells * bytes * (facts.KeyLength + facts.ValueLength)
	}
	return total
}

func understoodTransformer(facts *v1alpha1.Architecture) error {
	_, known := transformerPeriods[cmp.Or(facts, &v1alpha1.Architecture{}).Name]
	return understood(facts, known)
}

// VLLM estimates the least that vLLM starts with: the weights, the activations of its
// profiling run, and the cache of one sequence of full length.
func VLLM(facts *v1alpha1.Architecture, arguments serverargs.Arguments) (Estimate, error) {
	if err := understoodTransformer(facts); err != nil {
		return Estimate{}, err
	}
	if arguments.HasPartOf("--speculative-config") {
		return Estimate{}, UnknownError("vLLM's draft model is not in the lock")
	}
	number := func(flag string, fallback int64) int64 {
		return cmp.Or(serverargs.VLLMTokens(arguments.Value(flag)), fallback)
	}
	tensor := min(number("--tensor-parallel-size", 1), 64)
	pipeline := min(number("--pipeline-parallel-size", 1), 64)
	context := number("--max-model-len", facts.Context)
	batch, valueBytes := number("--max-num-batched-tokens", 8192), int64(2)
	switch dtype := cmp.Or(arguments.Value("--kv-cache-dtype"), "auto"); {
	case strings.HasPrefix(dtype, "fp8"):
		valueBytes = 1
	case !slices.Contains([]string{"auto", "bfloat16", "float16"}, dtype):
		return Estimate{}, UnknownError("llmkube does not know the size of its cache type")
	}
	offloadGB, _ := strconv.ParseFloat(arguments.Value("--cpu-offload-gb"), 64)
	offloaded := min(int64(offloadGB*(1<<30)), facts.Bytes/tensor/pipeline)
	hidden := max(facts.Hidden, facts.ExpertsUsed*facts.ExpertHidden)
	each := Memory{
		Weights: facts.Bytes/tensor/pipeline - offloaded,
		// With more GPUs than KV heads, each GPU still holds a whole head.
		KVCache: sequenceCache(facts, context, batch, valueBytes) * max(1, facts.KVHeads/tensor) / pipeline,
		Buffers: 2*batch*(3*hidden/tensor+4*facts.Width) + 3*4*number("--max-num-seqs", 256)*facts.Vocabulary,
	}
	gpus := tensor * pipeline
	host := Memory{Weights: offloaded * gpus}
	return Estimate{Context: context, Host: host, GPUs: slices.Repeat([]Memory{each}, int(gpus))}, nil
}

// mlxContext is assumed for mlx_lm.server, whose cache grows with each conversation.
const mlxContext = 32768

// OnHost estimates a server on a Metal host, with all of a model's files.
func OnHost(
	facts *v1alpha1.Architecture, files []v1alpha1.LockedFile, arguments serverargs.Arguments, isMLX bool,
) (Estimate, error) {
	if isMLX {
		if err := understoodTransformer(facts); err != nil {
			return Estimate{}, err
		}
		context := min(facts.Context, mlxContext)
		cache := sequenceCache(facts, context, 512, 2) * facts.KVHeads
		return Estimate{Context: context, Host: Memory{Weights: facts.Bytes, KVCache: cache}}, nil
	}
	// As if on the CPU, since both share the memory.
	estimate, err := LlamaCpp(facts, arguments, 0)
	estimate.Host.Weights += companionBytes(files)
	return estimate, err
}

// companionBytes is the size of the GGUF files, such as a projector, that are loaded beside the model's own.
func companionBytes(files []v1alpha1.LockedFile) (total int64) {
	if len(files) == 0 {
		return 0
	}
	for _, file := range files[min(len(files), len(v1alpha1.Shards(files[0].Path))):] {
		if strings.HasSuffix(file.Path, ".gguf") {
			total += file.Size
		}
	}
	return total
}

// Size writes an amount of memory in binary units.
func Size(bytes int64) string {
	if bytes < 1<<30 {
		return fmt.Sprintf("%.0f MiB", float64(bytes)/(1<<20))
	}
	return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
}
