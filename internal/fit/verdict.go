package fit

import (
	"fmt"
	"slices"
	"sort"
	"strconv"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/serverargs"
	"github.com/llmkube/llmkube/render"
)

// driverBytes is allowed on each GPU for the driver's context and libraries. It has not been measured.
const driverBytes = 512 << 20

// Verdict is the answer to "will it fit?".
type Verdict string

// The verdicts.
const (
	Fits       Verdict = "fits"
	DoesNotFit Verdict = "does-not-fit"
	// Unknown has no estimate, and Unchecked nothing to compare it with.
	Unknown   Verdict = "unknown"
	Unchecked Verdict = "unchecked"
)

// Capacity is the memory of each GPU of a service, or of its machine if it uses none. 0 bytes is unknown.
type Capacity struct {
	Bytes  int64  `json:"bytes"`
	Source string `json:"source"`
}

// Report is the verdict on one service.
type Report struct {
	Service  v1alpha1.Ref `json:"service"`
	Runtime  string       `json:"runtime"`
	Verdict  Verdict      `json:"verdict"`
	Message  string       `json:"message"`
	Estimate *Estimate    `json:"estimate,omitempty"`
	Capacity Capacity     `json:"capacity,omitzero"`
	// LargestContext is set if the service does not fit, but would with that context size.
	LargestContext int64 `json:"largestContext,omitempty"`
}

// Declared is the capacity that a service's Model states.
func Declared(w render.Workload) Capacity {
	if w.Declared == nil {
		return Capacity{}
	}
	if w.Metal {
		return Capacity{w.Declared.Value(), "memoryBudget"}
	}
	return Capacity{w.Declared.Value(), "gpu.memory"}
}

// Problems warns of the locked services that do not fit what their Models declare.
func Problems(input render.Input) (problems v1alpha1.Problems) {
	if input.Lock == nil {
		return nil
	}
	for _, w := range render.Workloads(input) {
		if report := Judge(w, Declared(w)); report.Verdict == DoesNotFit {
			problems.About(w.Spec).Warn("spec", "does not fit: "+report.Message, "see llmkube fit")
		}
	}
	return problems
}

// Judge compares a service with a capacity.
func Judge(w render.Workload, capacity Capacity) Report {
	report := Report{Service: w.Spec, Runtime: w.Runtime, Capacity: capacity}
	syntax, contextFlag := serverargs.Llama, "--ctx-size"
	if w.Runtime == "vllm" {
		syntax, contextFlag = serverargs.VLLM, "--max-model-len"
	}
	arguments := syntax.ParseWithEnv(w.Arguments, w.Env)
	estimate, err := estimateOf(w, arguments)
	if err != nil {
		report.Verdict, report.Message = Unknown, err.Error()
		return report
	}
	report.Estimate = &estimate
	if capacity.Bytes == 0 {
		report.Verdict, report.Message = Unchecked, "needs "+Size(estimate.peak())+"; no capacity is known to compare it with"
		return report
	}
	if w.Runtime == "vllm" {
		report.Capacity = vllmShare(capacity, arguments)
	}
	room := report.Capacity.Bytes
	report.Message = fmt.Sprintf("needs %s of %s (%s)", Size(estimate.peak()), Size(room), report.Capacity.Source)
	if estimate.peak() <= room {
		report.Verdict = Fits
		return report
	}
	const step = 256
	report.Verdict = DoesNotFit
	report.LargestContext = step * int64(sort.Search(int(estimate.Context/step), func(steps int) bool {
		smaller, err := estimateOf(w, arguments.With(contextFlag, strconv.Itoa((steps+1)*step)))
		return err != nil || smaller.peak() > room
	}))
	if report.LargestContext == 0 {
		report.Message += ", and no context size is small enough"
	} else {
		report.Message += fmt.Sprintf(", and a context of %d would fit", report.LargestContext)
	}
	return report
}

// vllmShare is the part of a GPU that vLLM allows itself.
func vllmShare(capacity Capacity, arguments serverargs.Arguments) Capacity {
	share, err := strconv.ParseFloat(arguments.Value("--gpu-memory-utilization"), 64)
	if err != nil || share <= 0 || share > 1 {
		share = 0.9
	}
	return Capacity{int64(share * float64(capacity.Bytes)), fmt.Sprintf("vLLM's %.0f%% of %s", 100*share, capacity.Source)}
}

// peak is the need of the fullest GPU, or without any of the machine.
func (e Estimate) peak() (bytes int64) {
	if len(e.GPUs) == 0 {
		return e.Host.Total()
	}
	for _, gpu := range e.GPUs {
		bytes = max(bytes, gpu.Total())
	}
	return bytes
}

func estimateOf(w render.Workload, arguments serverargs.Arguments) (Estimate, error) {
	if slices.Contains(w.Locked, nil) {
		return Estimate{}, UnknownError("its weights are not locked; run llmkube lock, which covers remote sources")
	}
	var total Estimate
	for i, locked := range w.Locked {
		estimate, err := estimateModel(w, locked, arguments)
		if err != nil {
			return Estimate{}, err
		} else if i == 0 {
			total = estimate
			continue
		}
		// A draft is taken to be placed like its Model.
		total.Host = total.Host.Plus(estimate.Host)
		for gpu := range total.GPUs {
			total.GPUs[gpu] = total.GPUs[gpu].Plus(estimate.GPUs[gpu])
		}
	}
	for gpu := range total.GPUs {
		total.GPUs[gpu].Buffers += driverBytes
	}
	return total, nil
}

func estimateModel(w render.Workload, locked *v1alpha1.LockedModel, arguments serverargs.Arguments) (Estimate, error) {
	switch {
	case len(w.Locked) == 1 && arguments.Has("--model-draft"):
		return Estimate{}, UnknownError("its draft model is not in the lock")
	case w.Metal || w.Runtime == "llamacpp" && w.GPUs == 0:
		return OnHost(locked.Architecture, locked.Files, arguments, w.Runtime == "mlx")
	case w.Runtime == "vllm":
		return VLLM(locked.Architecture, arguments)
	case w.Runtime != "llamacpp":
		return Estimate{}, UnknownError("llmkube has no estimate for the runtime " + w.Runtime)
	}
	estimate, err := LlamaCpp(locked.Architecture, arguments, w.GPUs)
	if err == nil {
		estimate.GPUs[0].Weights += companionBytes(locked.Files)
	}
	return estimate, err
}
