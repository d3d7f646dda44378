package protocol

import (
	"encoding/json"
	"errors"
	"math"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"
)

// Body is the JSON of a request, with the few fields that routing needs.
type Body struct {
	Text               []byte
	Model              string
	Stream, WantsUsage bool
	// MaxTokens is 0 unless the answer has a limit.
	MaxTokens int64
}

// ErrBody is all that Parse refuses.
var ErrBody = errors.New("the body is not a JSON object with one string as model and a boolean as stream")

// Parse reads fields as servers do: by their exact names, and of two the last.
func Parse(text []byte) (Body, error) {
	body := Body{Text: text}
	// gjson's own check recurses without a limit.
	if !json.Valid(text) {
		return body, ErrBody
	}
	root := gjson.ParseBytes(text)
	valid := root.IsObject()
	root.ForEach(func(name, value gjson.Result) bool {
		switch name.Str {
		case "model":
			// A copy, or the name would keep the whole request in memory.
			body.Model, valid = strings.Clone(value.Str), valid && (value.Type == gjson.String || value.Type == gjson.Null)
		case "stream":
			body.Stream, valid = value.Type == gjson.True, valid && (value.IsBool() || value.Type == gjson.Null)
		case "max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict":
			// Which of several counts is up to the server, so the largest does. Less than 1 is no limit.
			limit := value.Int()
			if limit < 1 {
				limit = math.MaxInt64
			}
			body.MaxTokens = max(body.MaxTokens, limit)
		case "stream_options":
			body.WantsUsage = value.Get("include_usage").Type == gjson.True
		}
		return valid
	})
	if !valid {
		return body, ErrBody
	}
	return body, nil
}

// For names a backend's own model, unless that is "", and asks a stream to end with its count of tokens.
func (b *Body) For(api *API, model string) []byte {
	countTokens := api.CountsOnRequest && b.Stream && !b.WantsUsage
	if model == "" && !countTokens {
		return b.Text
	}
	text := make([]byte, 0, len(b.Text)+len(model)+64)
	separator := byte('{')
	add := func(name, value string) {
		text = append(append(append(append(text, separator), name...), ':'), value...)
		separator = ','
	}
	if model != "" {
		quoted, _ := json.Marshal(model) // A string always marshals.
		add(`"model"`, string(quoted))
	}
	if countTokens {
		add(`"stream_options"`, `{"include_usage":true}`)
	}
	gjson.ParseBytes(b.Text).ForEach(func(name, value gjson.Result) bool {
		if replaced := model != "" && strings.EqualFold(name.Str, "model") || countTokens && name.Str == "stream_options"; !replaced {
			add(name.Raw, value.Raw)
		}
		return true
	})
	return append(text, '}')
}

// promptOpening is as much of a bare prompt as its sequels are sure to share.
const promptOpening = 512

// Conversation is the same for all turns of one: it hashes their text up to the first answer. It is 0 where there is none.
func (b *Body) Conversation(api *API) uint64 {
	hash, empty := xxhash.New(), true
	add := func(text string) {
		_, _ = hash.WriteString(text) // It never fails.
		empty = empty && text == ""
	}
	// Only text counts, since clients move their cache marks from turn to turn.
	addContent := func(content gjson.Result) {
		content.ForEach(func(_, part gjson.Result) bool {
			add(part.Str)
			add(part.Get("text").Str)
			return true
		})
	}
	gjson.ParseBytes(b.Text).ForEach(func(name, value gjson.Result) bool {
		switch {
		case name.Str == "prompt":
			add(value.Str[:min(len(value.Str), promptOpening)])
		case name.Str == "messages", name.Str == "input" && api.Dialect == Responses:
			asked := false
			value.ForEach(func(_, message gjson.Result) bool {
				role := message.Get("role").Str
				if asked && role != "user" {
					return false
				}
				add(message.Str)
				addContent(message.Get("content"))
				asked = asked || role == "user"
				return true
			})
		}
		return true
	})
	if empty {
		return 0
	}
	return hash.Sum64()
}
