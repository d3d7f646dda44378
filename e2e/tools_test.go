//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/anthropics/anthropic-sdk-go"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"
)

// toolTemplate shows llama-server how this model calls a tool. The grammar that it derives makes even random weights do so,
// as soon as they write a t.
const toolTemplate = `{% if tools %}[tools]{{ tools | tojson }}{% endif %}
{%- for message in messages %}[{{ message.role }}]{{ message.content or "" }}
{%- for call in (message.tool_calls or [])[:1] -%}
t{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}@
{%- endfor %}{% endfor %}{% if add_generation_prompt %}[assistant]{% endif %}`

func TestToolCallsReachEachClient(t *testing.T) {
	t.Parallel()
	template := filepath.Join(t.TempDir(), "tools.jinja")
	must(t, os.WriteFile(template, []byte(toolTemplate), 0o644))
	service := fmt.Sprintf("contextSize: 8192, jinja: true, extraArgs: [--chat-template-file, %q]", template)
	r, ctx := newLocalRouter(t, service, ""), t.Context()
	properties, required := map[string]any{"city": map[string]any{"enum": []string{"oslo"}}}, []string{"city"}
	schema := map[string]any{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
	wantCall := func(name, arguments string) {
		t.Helper()
		wantText(t, name+arguments, "weather{", `"oslo"`)
	}

	chat := chatOf("chat", 2000)
	chat.Tools = []openai.ChatCompletionToolUnionParam{
		openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "weather", Parameters: schema}),
	}
	chat.ToolChoice.OfAuto = openai.String("required")
	completion, err := r.openai.Chat.Completions.New(ctx, chat)
	must(t, err)
	r.wantCounted("/v1/chat/completions", completion.Usage.PromptTokens, completion.Usage.CompletionTokens)
	streamed, err := r.streamChat(ctx, chat)
	must(t, err)
	for _, choice := range append(completion.Choices, streamed.Choices...) {
		want(t, "why it has ended", choice.FinishReason, "tool_calls")
		for _, call := range choice.Message.ToolCalls {
			wantCall(call.Function.Name, call.Function.Arguments)
		}
	}

	message := messageOf("chat", 2000)
	message.Tools = []anthropic.ToolUnionParam{
		anthropic.ToolUnionParamOfTool(anthropic.ToolInputSchemaParam{Properties: properties, Required: required}, "weather"),
	}
	message.ToolChoice.OfAny = &anthropic.ToolChoiceAnyParam{}
	whole, err := r.streamMessage(ctx, message)
	must(t, err)
	want(t, "why it has stopped", whole.StopReason, anthropic.StopReasonToolUse)
	use := whole.Content[len(whole.Content)-1]
	wantCall(use.Name, string(use.Input))
	message.Messages = append(message.Messages, whole.ToParam(), anthropic.NewUserMessage(anthropic.NewToolResultBlock(use.ID, "rain", false)))
	_, err = r.anthropic.Messages.New(ctx, message)
	must(t, err)

	question := responses.ResponseNewParams{
		Model: "chat", MaxOutputTokens: openai.Int(2000), Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("hi")},
		Tools:      []responses.ToolUnionParam{responses.ToolParamOfFunction("weather", schema, true)},
		ToolChoice: responses.ResponseNewParamsToolChoiceUnion{OfToolChoiceMode: openai.Opt(responses.ToolChoiceOptionsRequired)},
	}
	events := r.openai.Responses.NewStreaming(ctx, question)
	var item responses.ResponseOutputItemUnion
	for events.Next() {
		if events.Current().Type == "response.output_item.done" {
			item = events.Current().Item
		}
	}
	must(t, events.Err())
	wantCall(item.Name, item.AsFunctionCall().Arguments)
}
