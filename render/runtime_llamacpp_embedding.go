package render

import (
	"cmp"
	"fmt"

	"github.com/llmkube/llmkube/internal/serverargs"
)

const (
	// llamaBatch is llama-server's default for --batch-size, and llamaMicroBatch that for --ubatch-size.
	llamaBatch      = 2048
	llamaMicroBatch = 512
	// maxDefaultInput bounds the default, as the server's buffers grow with it.
	maxDefaultInput = 8192
)

func (s *server) pools() bool { return s.spec.Mode == "embedding" || s.spec.Mode == "rerank" }

func (s *server) llamaModeFlags(f *flags) {
	idle(s.report, s.spec.Pooling != "" && s.spec.Mode != "embedding", "spec.pooling", "outside mode embedding")
	if !s.pools() {
		return
	}
	pooling := "rank"
	if s.spec.Mode == "embedding" {
		// Another default would change the vectors that users have stored.
		pooling = cmp.Or(s.spec.Pooling, "last")
		s.checkPooling()
	}
	f.on("--reranking", s.spec.Mode == "rerank")
	f.add("--embedding")
	if pooling != "model" {
		f.add("--pooling", pooling)
	}
	// The prompt cache would grow to 8 GiB, and no embedding request can use it.
	f.add("--cache-ram", "0")
}

func (s *server) checkPooling() {
	overridden := s.extra.Has("--pooling")
	idle(s.report, overridden && s.spec.Pooling != "", "spec.pooling", "while extraArgs has --pooling")
	declared := orZero(orZero(s.weights.locked).Architecture).Pooling
	if !overridden && s.spec.Pooling == "" && (declared == "mean" || declared == "cls") {
		s.report.Note("spec.mode", fmt.Sprintf("pools by the last token, but Model %s was made for %s pooling; "+
			"set pooling: model, and embed stored texts again, or pooling: last to stay", s.model.Name, declared))
	}
}

// llamaBatches returns --batch-size and --ubatch-size. An input to pool must fit into one of each,
// so from revision 2 they follow the context.
func (s *server) llamaBatches() (batch, microBatch *int32) {
	batch, microBatch = s.spec.BatchSize, s.spec.UBatchSize
	given := serverargs.Llama.ParseWithEnv(s.spec.ExtraArgs, serverargs.PlainValues(s.spec.Env))
	if !s.pools() && !given.Switch("--embedding", false) && !given.Switch("--reranking", false) {
		return batch, microBatch
	}
	number := func(flag string, field *int32) int32 {
		if value, ok := serverargs.LlamaInt(given.Value(flag)); ok && (s.extra.Has(flag) || field == nil) {
			return int32(max(value, 0))
		}
		return orZero(field)
	}
	statedBatch, statedMicro := number("--batch-size", batch), number("--ubatch-size", microBatch)
	slotContext := number("--ctx-size", s.spec.ContextSize)
	if !given.Switch("--kv-unified", false) {
		slotContext /= max(number("--parallel", s.spec.ParallelSlots), 1)
	}
	longest := min(cmp.Or(slotContext, statedBatch, llamaBatch), cmp.Or(statedBatch, maxDefaultInput), maxDefaultInput)
	longest = cmp.Or(statedMicro, longest)
	if s.revision < revision2 {
		if statedMicro == 0 && slotContext > llamaMicroBatch {
			s.report.Note("spec.contextSize", fmt.Sprintf("is more than most models can pool at once, which is %d tokens; "+
				"set renderRevision: 2, or uBatchSize", llamaMicroBatch))
		}
		return batch, microBatch
	}
	if statedMicro == 0 && longest > llamaMicroBatch {
		microBatch = &longest
	}
	if statedBatch == 0 && longest > llamaBatch {
		batch = &longest
	}
	return batch, microBatch
}
