// Package fit estimates the memory that a server needs, from a model's facts and the server's arguments.
package fit

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/architecture"
	"github.com/llmkube/llmkube/internal/serverargs"
)

// Memory is what one device holds, in bytes.
type Memory struct {
	Weights int64 `json:"weights"`
	KVCache int64 `json:"kvCache"`
	Buffers int64 `json:"buffers"`
}

// Total is the sum.
func (m Memory) Total() int64 { return m.Weights + m.KVCache + m.Buffers }

// Plus adds another.
func (m Memory) Plus(other Memory) Memory {
	return Memory{m.Weights + other.Weights, m.KVCache + other.KVCache, m.Buffers + other.Buffers}
}

// Estimate is a server's memory, at a context size.
type Estimate struct {
	Context int64    `json:"context"`
	Host    Memory   `json:"host"`
	GPUs    []Memory `json:"gpus,omitempty"`
}

// Unified is the sum over all devices, which is what counts where they share their memory.
func (e Estimate) Unified() Memory {
	total := e.Host
	for _, gpu := range e.GPUs {
		total = total.Plus(gpu)
	}
	return total
}

// UnknownError says why there is no estimate.
type UnknownError string

func (e UnknownError) Error() string { return string(e) }

// windowPeriods holds the architectures that are understood. In those with a period,
// every layer but the last of each period attends to a sliding window.
var windowPeriods = map[string]int64{
	"llama": 0, "qwen2": 0, "qwen3": 0, "qwen3moe": 0, "mistral3": 0, "granite": 0, "granitemoe": 0,
	"phi3": 0, "smollm3": 0, "gemma": 0, "gemma2": 2, "gemma3": 6, "gpt-oss": 2,
}

// cacheBytes is the size of 32 values in each type of KV cache.
var cacheBytes = map[string]int64{
	"f32": 128, "f16": 64, "bf16": 64, "q8_0": 34, "q5_1": 24, "q5_0": 22, "q4_1": 20, "q4_0": 18, "iq4_nl": 18,
}

func understood(facts *v1alpha1.Architecture, known bool) error {
	switch {
	case facts == nil:
		return UnknownError("its architecture is not known")
	case !known, !architecture.Plausible(facts),
		min(facts.Layers, facts.Width, facts.Heads, facts.KVHeads, facts.Context, facts.Bytes) == 0:
		return UnknownError("llmkube does not understand the architecture " + facts.Name)
	case facts.Unusual != "":
		return UnknownError(fmt.Sprintf("llmkube does not understand this %s model (%s)", facts.Name, facts.Unusual))
	}
	return nil
}

func roundUp(n, step int64) int64 { return (n + step - 1) / step * step }

// llama is llama-server's arithmetic for one model and one set of arguments.
type llama struct {
	*v1alpha1.Architecture
	arguments serverargs.Arguments
	// cells is the length of each of the streams of the cache, and windowCells that in a sliding-window layer.
	cells, windowCells, streams int64
	slots, batch                int64
	keyBytes, valueBytes        int64
}

// LlamaCpp estimates llama-server on some GPUs, which may be 0.
func LlamaCpp(facts *v1alpha1.Architecture, arguments serverargs.Arguments, gpus int) (Estimate, error) {
	_, known := windowPeriods[cmp.Or(facts, &v1alpha1.Architecture{}).Name]
	if err := understood(facts, known); err != nil {
		return Estimate{}, err
	}
	l := llama{Architecture: facts, arguments: arguments, streams: 1}
	l.keyBytes = cacheBytes[cmp.Or(arguments.Value("--cache-type-k"), "f16")]
	l.valueBytes = cacheBytes[cmp.Or(arguments.Value("--cache-type-v"), "f16")]
	switch {
	case l.keyBytes == 0 || l.valueBytes == 0:
		return Estimate{}, UnknownError("llmkube does not know the size of its cache type")
	case gpus > 0 && arguments.Has("--override-tensor"):
		return Estimate{}, UnknownError("llmkube cannot tell which tensors --override-tensor moves")
	}
	context := roundUp(cmp.Or(l.number("--ctx-size", 0), facts.Context), 256)
	// Left to itself, the server has four slots that share one stream.
	slots := min(l.number("--parallel", 0), 256)
	if slots > 0 && !arguments.Switch("--kv-unified", false) {
		l.streams = slots
	}
	l.slots = cmp.Or(slots, 4)
	l.cells = roundUp(context/l.streams, 256)
	l.batch = max(1, min(l.number("--ubatch-size", 512), l.number("--batch-size", 2048), context))
	l.windowCells = l.cells
	if facts.SlidingWindow > 0 && !arguments.Switch("--swa-full", false) {
		l.windowCells = roundUp(min(l.cells, facts.SlidingWindow*l.slots/l.streams+l.batch), 256)
	}
	estimate := l.place(gpus)
	estimate.Context = context
	return estimate, nil
}

// number takes the fallback for a word or a negative number, which leave the choice to the server.
func (l llama) number(flag string, fallback int64) int64 {
	if number, ok := serverargs.LlamaInt(l.arguments.Value(flag)); ok && number >= 0 {
		return number
	}
	return fallback
}

func (l llama) layerCache(layer int64) int64 {
	cells := l.cells
	if period := windowPeriods[l.Name]; period > 0 && layer%period < period-1 {
		cells = l.windowCells
	}
	return cells * l.streams * l.KVHeads * (l.KeyLength*l.keyBytes + l.ValueLength*l.valueBytes) / 32
}

// place gives the GPUs the output layer and the last of the others, as llama.cpp does.
func (l llama) place(gpus int) Estimate {
	e := Estimate{Host: Memory{Weights: l.InputBytes}, GPUs: make([]Memory, gpus)}
	offloaded := min(l.number("--n-gpu-layers", l.Layers+1), l.Layers+1) * int64(min(gpus, 1))
	first, shares := l.Layers+1-offloaded, l.shares(gpus)
	deviceOf := func(layer int64) *Memory {
		if layer < first {
			return &e.Host
		}
		position := float64(layer-first) / float64(offloaded)
		return &e.GPUs[max(0, slices.IndexFunc(shares, func(end float64) bool { return position < end }))]
	}
	expertsOnHost := l.number("--n-cpu-moe", 0)
	if l.arguments.Switch("--cpu-moe", false) {
		expertsOnHost = l.Layers
	}
	experts := l.ExpertBytes / l.Layers
	offloadsCache := l.arguments.Switch("--kv-offload", true)
	for layer := range l.Layers {
		device := deviceOf(layer)
		device.Weights += roundUp(l.Bytes-l.InputBytes-l.OutputBytes-l.ExpertBytes, l.Layers) / l.Layers
		if layer < expertsOnHost {
			e.Host.Weights += experts
		} else {
			device.Weights += experts
		}
		if offloadsCache {
			device.KVCache += l.layerCache(layer)
		} else {
			e.Host.KVCache += l.layerCache(layer)
		}
	}
	output := deviceOf(l.Layers)
	output.Weights += l.OutputBytes
	if l.OutputBytes == 0 && output != &e.Host {
		output.Weights += l.InputBytes // A model with tied embeddings needs them twice.
	}
	e.Host.Buffers = l.slots * l.Vocabulary * 4
	if gpus == 0 {
		e.Host.Buffers += l.working(true)
		return e
	}
	e.Host.Buffers += l.inputs()
	for i := range e.GPUs {
		e.GPUs[i].Buffers = l.working(&e.GPUs[i] == output || i == 0 && offloaded == 0)
	}
	return e
}

// shares returns where each GPU's part of the offloaded layers ends, from 0 to 1.
func (l llama) shares(gpus int) []float64 {
	split := cmp.Or(l.arguments.Value("--tensor-split"), strings.Repeat("1,", gpus))
	parts := strings.FieldsFunc(split, func(r rune) bool { return r == ',' || r == '/' })
	if l.arguments.Value("--split-mode") == "none" {
		parts = []string{"1"}
	}
	ends, total := make([]float64, gpus), 0.0
	for i := range ends {
		if i < len(parts) {
			share, _ := strconv.ParseFloat(parts[i], 64)
			total += max(share, 0)
		}
		ends[i] = total
	}
	for i := range ends {
		ends[i] /= total
	}
	return ends
}

func (l llama) flashAttention() bool { return !serverargs.IsOff(l.arguments.Value("--flash-attn")) }

// masks is the length of one token's attention masks.
func (l llama) masks() int64 {
	if windowPeriods[l.Name] > 0 {
		return l.cells + l.windowCells
	}
	return l.cells
}

// inputs are a batch's embeddings and masks, with flash attention also in half precision.
func (l llama) inputs() int64 {
	if l.flashAttention() {
		return 4 * l.batch * (l.masks()*3/2 + 2*l.Width)
	}
	return 4 * l.batch * (l.masks() + 2*l.Width)
}

// working bounds the compute buffer: the inputs, and the widest step of the graph for one batch.
func (l llama) working(withLogits bool) int64 {
	// With flash attention, the room of the full-precision masks is free again for tensors that fit into it.
	step := func(largest, all int64) int64 {
		if l.flashAttention() && largest <= l.masks() {
			all -= l.masks()
		}
		return max(all, 4*l.Width)
	}
	widest := step(l.Hidden, 3*l.Hidden+2*l.Width)
	if l.Experts > 0 {
		hidden := l.ExpertsUsed * cmp.Or(l.ExpertHidden, l.Hidden)
		widest = step(hidden, 3*hidden+(l.ExpertsUsed+3)*l.Width)
	}
	if !l.flashAttention() {
		widest = max(widest, l.cells*l.Heads+3*l.Heads*l.KeyLength+2*l.Width)
	}
	if withLogits {
		widest = max(widest, step(l.Vocabulary, l.Vocabulary+l.Width))
	}
	bytes := l.inputs() + 4*l.batch*widest
	return bytes + bytes/50 // for alignment
}
