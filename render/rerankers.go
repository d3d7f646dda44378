package render

import (
	"cmp"
	"path"
	"regexp"
	"strings"
)

// decoderRerankers score by the odds of answering yes, and have no head to pool. Their conversions do have one.
var decoderRerankers = regexp.MustCompile(`(?i)qwen3-(vl-)?reranker-[\d.]+b(-fp8)?($|[/@])`)

func (s *server) reranksByDecoding() bool {
	return s.spec.Mode == "rerank" && decoderRerankers.MatchString(s.model.Spec.Source)
}

// sglangPools reports whether SGLang needs --is-embedding. It tells a decoder that reranks by its chat
// template, and refuses every request to one that was started with that flag.
func (s *server) sglangPools(chatTemplate string) bool {
	template := cmp.Or(s.extra.Value("--chat-template"), chatTemplate)
	decodes := s.spec.Mode == "rerank" && strings.Contains(strings.ToLower(path.Base(template)), "reranker") ||
		s.reranksByDecoding() && template != ""
	switch {
	case decodes && s.revision >= revision2:
		return false
	case decodes:
		// The server starts with the flag, and names are only a hint, so this is no ground to change revision 1.
		s.report.Note("spec.mode", "SGLang cannot rerank with a decoder under --is-embedding; set renderRevision: 2, which leaves it out")
	case s.reranksByDecoding():
		s.report.Note("spec.mode", "SGLang reranks with this decoder only through a template; "+
			"set sglangConfig.chatTemplate to its examples/chat_template/qwen3_reranker.jinja, or the one for VL")
	}
	return s.pools()
}

func (s *server) checkVLLMReranker() {
	if s.reranksByDecoding() && !s.extra.HasPartOf("--hf-overrides") {
		s.report.Note("spec.mode", "vLLM reranks with this decoder only as a classifier; add the model's --hf-overrides to extraArgs")
	}
}
