package prove

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/podhttp"
)

// canned gives the answers that a tiny model cannot be made to give, and those of other runtimes.
type canned struct {
	status int
	body   string
	sent   string
}

func (c *canned) Send(_ context.Context, path string, body []byte) (podhttp.Answer, error) {
	if path == "/v1/models" {
		return podhttp.Answer{Status: 200, Body: []byte(`{"data": [{"id": "served"}]}`)}, nil
	}
	c.sent = string(body)
	return podhttp.Answer{Status: c.status, Body: []byte(c.body)}, nil
}

func TestAnswersAreJudged(t *testing.T) {
	type check = v1alpha1.RolloutCheck
	says := func(message string) string { return `{"choices": [{"message": ` + message + `}]}` }
	calls := func(name, arguments string) string {
		return says(`{"content": null, "tool_calls": [{"function": {"name": "` + name + `", "arguments": ` + arguments + `}}]}`)
	}
	sum := check{Expect: `\b4\b`}
	weather := check{ToolCall: &v1alpha1.ToolCall{Name: "weather", Arguments: []string{"city"}}, Expect: "Oslo"}
	for _, c := range []struct {
		mode   string
		check  check
		status int
		body   string
		// want is empty for a pass, and begins with "!" for an error that proves nothing.
		want string
	}{
		{"chat", sum, 200, says(`{"content": "It is 4."}`), ""},
		{"chat", sum, 200, `{"choices": [{"text": "4"}]}`, ""},
		{"chat", sum, 200, says(`{"content": "It is 44."}`), `"It is 44." does not match`},
		{"chat", sum, 200, `{"choices": [{"finish_reason": "length", "message": {"reasoning_content": "4"}}]}`, "cut off at 512 tokens"},
		{"chat", check{}, 200, `{"choices": []}`, "has no message"},
		{"chat", check{}, 200, `<html>`, "not of the OpenAI API"},
		{"chat", check{}, 500, `{"error": {"message": "no template"}}`, `answers 500: "no template"`},
		{"chat", check{}, 401, ``, "!apiKeySecretRef"},
		{"chat", check{}, 503, ``, "!busy"},
		{"chat", weather, 200, calls("weather", `"{\"city\": \"Oslo\"}"`), ""},
		{"chat", weather, 200, calls("weather", `{"city": "Oslo"}`), ""},
		{"chat", weather, 200, calls("weather", `"{\"city\": \"Oslo"`), "no JSON object"},
		{"chat", weather, 200, calls("weather", `"{\"town\": \"Oslo\"}"`), "lacks the argument city"},
		{"chat", weather, 200, calls("time", `"{}"`), `calls "time", not weather`},
		{"chat", weather, 200, says(`{"content": "<tool_call>weather"}`), "calls no tool"},
		{"embedding", check{EmbeddingSize: new(int32(2))}, 200, `{"data": [{"embedding": [0, 0.5]}]}`, ""},
		{"embedding", check{}, 200, `{"data": [{"embedding": [null, 1]}]}`, "no numbers"},
		{"embedding", check{}, 200, `{"data": [{"embedding": [0, 0]}]}`, "all zeros"},
		{"rerank", check{}, 200, `{"results": [{"relevance_score": 0}]}`, ""},
		{"rerank", check{}, 200, `[{"score": 1}]`, ""},
		{"rerank", check{}, 200, `{"results": [{"relevance_score": null}]}`, "no score"},
	} {
		server := &canned{status: c.status, body: c.body}
		err := Run(t.Context(), server, v1alpha1.Proof{Mode: c.mode, Path: "/v1/x", Checks: []check{c.check}})
		_, failed := errors.AsType[Failure](err)
		text, unproven := strings.CutPrefix(c.want, "!")
		if (err == nil) != (c.want == "") || err != nil && (failed == unproven || !strings.Contains(err.Error(), text)) {
			t.Errorf("%s: got %v (a failure: %v), want %q", c.body, err, failed, c.want)
		}
		if !strings.Contains(server.sent, `"model":"served"`) {
			t.Error("it has sent", server.sent)
		}
	}
}
