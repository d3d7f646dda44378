package prove

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

const (
	defaultTokens = 512
	speedTokens   = 128
	// speedAttempts allows for a cold start, and for the clients that the pod may be serving already.
	speedAttempts = 3
)

type completionRequest struct {
	Model       string    `json:"model"`
	Messages    []message `json:"messages,omitempty"`
	Prompt      string    `json:"prompt,omitempty"`
	MaxTokens   int32     `json:"max_tokens"`
	Temperature float64   `json:"temperature"`
	IgnoreEOS   bool      `json:"ignore_eos,omitempty"`
	Tools       []tool    `json:"tools,omitempty"`
	ToolChoice  string    `json:"tool_choice,omitempty"`
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

type tool struct {
	Type     string   `json:"type"`
	Function function `json:"function"`
}

type function struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Parameters  schema `json:"parameters"`
}

type schema struct {
	Type       string            `json:"type"`
	Properties map[string]schema `json:"properties,omitzero"`
	Required   []string          `json:"required,omitempty"`
}

type completion struct {
	Choices []choice
	Usage   struct {
		CompletionTokens int `json:"completion_tokens"`
	}
}

type choice struct {
	FinishReason string `json:"finish_reason"`
	Text         *string
	Message      *struct {
		Content   string
		ToolCalls []struct {
			Function struct {
				Name      string
				Arguments json.RawMessage
			}
		} `json:"tool_calls"`
	}
}

func (p *prover) request(check v1alpha1.RolloutCheck, tokens int32) completionRequest {
	request := completionRequest{Model: check.Model, MaxTokens: ptr.Deref(check.MaxTokens, tokens)}
	if strings.HasSuffix(p.proof.Path, "/v1/completions") {
		request.Prompt = check.Prompt
	} else {
		request.Messages = []message{{"user", check.Prompt}}
	}
	return request
}

func (p *prover) complete(ctx context.Context, check v1alpha1.RolloutCheck) error {
	request := p.request(check, defaultTokens)
	if call := check.ToolCall; call != nil {
		parameters := schema{Type: "object", Properties: map[string]schema{}, Required: call.Arguments}
		for _, name := range call.Arguments {
			parameters.Properties[name] = schema{Type: "string"}
		}
		request.Tools = []tool{{"function", function{call.Name, call.Description, parameters}}}
		request.ToolChoice = cmp.Or(call.Choice, "auto")
	}
	answer, err := post[completion](ctx, p, request)
	if err != nil {
		return err
	}
	if len(answer.Choices) == 0 || answer.Choices[0].Message == nil && answer.Choices[0].Text == nil {
		return failf("the answer has no message")
	}
	err = answer.Choices[0].judge(check)
	if err != nil && answer.Choices[0].FinishReason == "length" {
		return failf("%s; it was cut off at %d tokens, which maxTokens raises", err, request.MaxTokens)
	}
	return err
}

func (c choice) judge(check v1alpha1.RolloutCheck) (err error) {
	text := ptr.Deref(c.Text, "")
	if c.Message != nil {
		text = c.Message.Content
	}
	if check.ToolCall != nil {
		if text, err = c.argumentsOf(*check.ToolCall, text); err != nil {
			return err
		}
	}
	expected, err := regexp.Compile(check.Expect)
	if err == nil && !expected.MatchString(text) {
		return failf("the answer %s does not match %s", excerpt(text, 200), check.Expect)
	}
	return err
}

// argumentsOf returns those of the call to a tool, as JSON.
func (c choice) argumentsOf(wanted v1alpha1.ToolCall, content string) (string, error) {
	if c.Message == nil || len(c.Message.ToolCalls) == 0 {
		return "", failf("the answer calls no tool: %s", excerpt(content, 200))
	}
	call := c.Message.ToolCalls[0].Function
	if call.Name != wanted.Name {
		return "", failf("the answer calls %s, not %s", excerpt(call.Name, 64), wanted.Name)
	}
	// The API has them as JSON inside a string, and TGI as an object.
	text := string(call.Arguments)
	_ = json.Unmarshal(call.Arguments, &text)
	var arguments map[string]json.RawMessage
	if json.Unmarshal([]byte(text), &arguments) != nil {
		return "", failf("the arguments of the call are no JSON object: %s", excerpt(text, 200))
	}
	for _, name := range wanted.Arguments {
		if arguments[name] == nil {
			return "", failf("the call lacks the argument %s: %s", name, excerpt(text, 200))
		}
	}
	return text, nil
}

func (p *prover) measure(ctx context.Context, check v1alpha1.RolloutCheck) error {
	request := p.request(check, speedTokens)
	request.IgnoreEOS = true // A short answer would measure only the way there and back.
	floor := float64(*check.MinTokensPerSecond)
	var best float64
	for range speedAttempts {
		began := time.Now()
		answer, err := post[completion](ctx, p, request)
		if err != nil {
			return err
		}
		if best = max(best, float64(answer.Usage.CompletionTokens)/time.Since(began).Seconds()); best >= floor {
			return nil
		}
	}
	return failf("the best of %d answers had %.1f tokens a second, not %.0f", speedAttempts, best, floor)
}
