package render

import (
	"cmp"
	"slices"
	"strings"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/serverargs"
)

// runsPinnedBuild is false where the spec brings its own llama-server, which may know other values.
func (s *server) runsPinnedBuild() bool {
	return s.spec.Image == "" && len(s.spec.Command) == 0 && !s.metal
}

// refuseOnPinnedBuild reports a value with which the default images cannot start.
func (s *server) refuseOnPinnedBuild(report v1alpha1.Reporter, field, message, remedy string) {
	if s.runsPinnedBuild() {
		report.Error(field, message, remedy)
	} else {
		report.Note(field, message+"; check that yours has it")
	}
}

// checkLlamaValues finds those that the operator's API lists, but the pinned build lacks.
func (s *server) checkLlamaValues() {
	effective := func(flag, field, value string) (string, string) {
		if s.extra.Has(flag) {
			return "spec.extraArgs", s.extra.Value(flag)
		}
		return field, value
	}
	if field, value := effective("--rope-scaling", "spec.ropeScaling.type", orZero(s.spec.RopeScaling).Type); value == "longrope" {
		s.refuseOnPinnedBuild(s.report, field, "llama-server has no scaling named longrope",
			"remove it: a model that was made for LongRoPE brings its own factors")
	}
	decoding := orZero(s.spec.SpeculativeDecoding).Type
	field, types := effective("--spec-type", "spec.speculativeDecoding.type", decoding)
	if slices.Contains(strings.Split(types, ","), "draft-dspark") {
		s.refuseOnPinnedBuild(s.report, field, "draft-dspark is newer than llama.cpp "+llamaBuild, "name a newer image")
	}
	if s.extra.Value("--split-mode") == "row" && s.rowSplitWasDropped() {
		s.refuseOnPinnedBuild(s.report, "spec.extraArgs", noRowSplit, rowSplitRemedy)
	}
}

const (
	noRowSplit     = "llama.cpp " + llamaBuild + " cannot split by rows on these GPUs"
	rowSplitRemedy = "use tensor or layer, or name an image before b9890"
)

// rowSplitWasDropped holds for all GPUs but Intel's: since b9890, llama.cpp fails to load a model on them that way.
func (s *server) rowSplitWasDropped() bool {
	return slices.Contains([]backend{backendCUDA, backendROCm, backendVulkan}, s.gpu.backend)
}

// splitMode returns --split-mode for a strategy. Revision 1 took tensor to mean row.
func (s *server) splitMode(strategy string) string {
	const field = "spec.hardware.gpu.sharding.strategy"
	switch {
	case strategy == "pipeline":
		return "layer"
	case strategy == "tensor":
		return s.tensorSplitMode(field)
	case strategy == "row" && s.rowSplitWasDropped() && !s.extra.Has("--split-mode"):
		s.refuseOnPinnedBuild(s.modelReport, field, noRowSplit, rowSplitRemedy)
	}
	return cmp.Or(strategy, "layer")
}

func (s *server) tensorSplitMode(field string) string {
	obstacle := s.tensorSplitObstacle()
	switch {
	case s.extra.Has("--split-mode"):
	case s.revision < revision2 && !s.rowSplitWasDropped():
		return "row"
	case s.revision < revision2 && !s.runsPinnedBuild():
		s.modelReport.Note(field, "means row in render revision 1, which llama.cpp lacks on these GPUs since b9890; "+
			"with such a build, set renderRevision: 2 on "+s.service.Name)
		return "row"
	case s.revision < revision2 && obstacle != "":
		// Revision 1 changes only for a template that can start.
		s.modelReport.Note(field, "means row in render revision 1, and "+noRowSplit+"; tensor may not work with "+obstacle+
			", so use layer, or change that setting of "+s.service.Name)
		return "row"
	case obstacle != "":
		s.modelReport.Note(field, "tensor may not work with "+obstacle+", which "+s.service.Name+" has")
	}
	return "tensor"
}

// tensorSplitObstacle names a setting that llama.cpp's guide to several GPUs rules out for the tensor mode, or is "".
func (s *server) tensorSplitObstacle() string {
	keys := cmp.Or(s.extra.Value("--cache-type-k"), s.spec.CacheTypeCustomK, s.spec.CacheTypeK)
	values := cmp.Or(s.extra.Value("--cache-type-v"), s.spec.CacheTypeCustomV, s.spec.CacheTypeV)
	switch {
	case isQuantized(keys), isQuantized(values):
		return "a quantized KV cache"
	case serverargs.IsOff(cmp.Or(s.extra.Value("--flash-attn"), s.flashAttention())):
		return "flash attention turned off"
	}
	return ""
}

func isQuantized(cacheType string) bool {
	return !slices.Contains([]string{"", "f16", "f32", "bf16"}, cacheType)
}
