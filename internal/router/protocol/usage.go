package protocol

import (
	"bytes"

	"github.com/tidwall/gjson"
)

// Usage counts tokens. Prompt includes Cached.
type Usage struct {
	Prompt, Cached, Completion int64
}

var usageKey = []byte(`"usage"`)

// Read adds what an answer or an event reports, and tells whether that was anything.
func (u *Usage) Read(dialect Dialect, text []byte) bool {
	if !bytes.Contains(text, usageKey) {
		return false
	}
	root := gjson.ParseBytes(text)
	for _, path := range [...]string{"usage", "message.usage", "response.usage"} {
		if usage := root.Get(path); usage.IsObject() {
			u.add(dialect, usage)
			return true
		}
	}
	return false
}

// ReadEnd is for the last bytes of an answer that is too long to keep. The key cannot occur in a string, where quotes are escaped.
func (u *Usage) ReadEnd(dialect Dialect, end []byte) {
	if at := bytes.LastIndex(end, usageKey); at >= 0 {
		u.Read(dialect, append([]byte("{"), end[at:]...))
	}
}

// add keeps the larger of two counts, as a stream repeats them while they grow.
func (u *Usage) add(dialect Dialect, usage gjson.Result) {
	var prompt, cached, completion, total int64
	usage.ForEach(func(name, value gjson.Result) bool {
		switch name.Str {
		case "prompt_tokens", "input_tokens", "cache_creation_input_tokens":
			prompt += value.Int()
		case "completion_tokens", "output_tokens":
			completion = value.Int()
		case "total_tokens":
			total = value.Int()
		case "cache_read_input_tokens":
			cached = value.Int()
		case "prompt_tokens_details", "input_tokens_details":
			cached = max(cached, value.Get("cached_tokens").Int())
		}
		return true
	})
	if dialect == Anthropic {
		prompt += cached
	} else if total > 0 {
		prompt = total - completion // A reranker states only that, and LiteLLM both dialects' counts.
	}
	u.Prompt, u.Cached, u.Completion = max(u.Prompt, prompt), max(u.Cached, cached), max(u.Completion, completion)
}
