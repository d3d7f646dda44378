//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"

	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/testmodel"
)

// localRouter runs in front of one real server, outside the cluster.
type localRouter struct {
	*sdk
	t       *testing.T
	address string
	log     *syncBuffer
	read    int
}

func newLocalRouter(t *testing.T, service, policy string) *localRouter {
	dir, address := t.TempDir(), "127.0.0.1:"+freePort(t)
	must(t, os.WriteFile(filepath.Join(dir, "m.gguf"), testmodel.Shape{}.GGUF(), 0o644))
	backend := localServer(t, dir, freePort(t), service)
	command := exec.Command(binary, "router", "-f", "-", "--listen", address, "--service", "chat="+backend)
	command.Stdin = strings.NewReader(spec("ModelRouter", "front",
		"backends: [{name: chat, inferenceServiceRef: {name: chat}}], defaultRouteStrategy: BackendNameMatch, policy: {"+policy+"}"))
	r := &localRouter{sdk: newSDK("http://"+address, "client"), t: t, address: "http://" + address, log: start(t, command)}
	wantTokens(t, r.address, "chat")
	r.nextAudited()
	return r
}

func (r *localRouter) nextAudited() audited {
	r.t.Helper()
	r.read++
	testcluster.Eventually(r.t, "the request is in the audit log", func() bool { return len(auditIn(r.log.String())) >= r.read })
	return auditIn(r.log.String())[r.read-1]
}

// wantCounted compares the next line of the audit log with what the client was told.
func (r *localRouter) wantCounted(path string, prompt, completion int64) {
	r.t.Helper()
	got := r.nextAudited()
	want(r.t, "the audit log", fmt.Sprint(got.Path, got.PromptTokens, got.CompletionTokens, got.Estimated),
		fmt.Sprint(path, prompt, completion, false))
}

func TestEveryAPIIsAnsweredAndCounted(t *testing.T) {
	t.Parallel()
	r, ctx := newLocalRouter(t, "contextSize: 2048, parallelSlots: 2", ""), t.Context()

	completion, err := r.openai.Chat.Completions.New(ctx, chatOf("chat", 8), toTheEnd)
	must(t, err)
	prompt := completion.Usage.PromptTokens
	r.wantCounted("/v1/chat/completions", prompt, 8)
	streamed, err := r.streamChat(ctx, chatOf("chat", 9), toTheEnd)
	must(t, err)
	want(t, "the usage that nobody asked for", streamed.Usage.TotalTokens, 0)
	r.wantCounted("/v1/chat/completions", prompt, 9)

	message, err := r.anthropic.Messages.New(ctx, messageOf("chat", 8), anthropicToTheEnd)
	must(t, err)
	r.wantCounted("/v1/messages", prompt, message.Usage.OutputTokens)
	whole, err := r.streamMessage(ctx, messageOf("chat", 9), anthropicToTheEnd)
	must(t, err)
	r.wantCounted("/v1/messages", prompt, whole.Usage.OutputTokens)
	count, err := r.anthropic.Messages.CountTokens(ctx, anthropic.MessageCountTokensParams{Model: "chat", Messages: messageOf("", 0).Messages})
	must(t, err)
	want(t, "counted tokens", count.InputTokens, prompt)
	r.wantCounted("/v1/messages/count_tokens", 0, 0)

	question := responses.ResponseNewParams{
		Model: "chat", MaxOutputTokens: openai.Int(16), Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("hi")},
	}
	response, err := r.openai.Responses.New(ctx, question, toTheEnd)
	must(t, err)
	r.wantCounted("/v1/responses", response.Usage.InputTokens, 16)
	events, last := r.openai.Responses.NewStreaming(ctx, question, toTheEnd), ""
	for events.Next() {
		last = events.Current().Type
	}
	must(t, events.Err())
	want(t, "the last event", last, "response.completed")
	r.wantCounted("/v1/responses", response.Usage.InputTokens, 16)

	model, err := r.openai.Models.Get(ctx, "chat")
	must(t, err)
	wantText(t, model.RawJSON(), `"max_model_len":1024`)
	models, err := r.anthropic.Models.List(ctx, anthropic.ModelListParams{})
	must(t, err)
	want(t, "the model's name", models.Data[0].DisplayName, "chat")
}

func TestFailureOfOneRequestIsItsOwn(t *testing.T) {
	t.Parallel()
	r, ctx := newLocalRouter(t, "contextSize: 512", ""), t.Context()
	atTheStart := strings.Count(r.log.String(), "degraded") // The server may have been loading.
	image, long := chatOf("chat", 1), chatOf("chat", 1)
	image.Messages[0] = openai.UserMessage([]openai.ChatCompletionContentPartUnionParam{
		openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: "data:image/png;base64,AAAA"}),
	})
	long.Messages[0] = openai.UserMessage(strings.Repeat("long ", 500))
	wantRefusal := func(err error, says string) {
		t.Helper()
		refusal, _ := errors.AsType[*openai.Error](err)
		if refusal == nil {
			t.Fatal("no refusal, but", err)
		}
		wantText(t, fmt.Sprint(refusal.StatusCode, " ", refusal.Type, " ", refusal.Message), says)
		must(t, r.ask(ctx, 0, "chat", 1))
	}
	_, err := r.openai.Chat.Completions.New(ctx, image)
	wantRefusal(err, "image input is not supported")
	_, err = r.streamChat(ctx, long, toTheEnd)
	wantRefusal(err, "400 exceed_context_size_error")
	text := openai.EmbeddingNewParamsInputUnion{OfString: openai.String("hi")}
	_, err = r.openai.Embeddings.New(ctx, openai.EmbeddingNewParams{Model: "chat", Input: text})
	wantRefusal(err, "501 not_supported_error")

	_, err = r.anthropic.Messages.New(ctx, messageOf("nobody", 1), anthropicoption.WithQuery("beta", "true"))
	wantText(t, fmt.Sprint(err), "404", `"type":"not_found_error"`)
	want(t, "lines that say degraded", strings.Count(r.log.String(), "degraded"), atTheStart)
}

func TestHangingUpIsCharged(t *testing.T) {
	t.Parallel()
	r := newLocalRouter(t, "contextSize: 65536, parallelSlots: 1", "budgets: [{name: all, scope: router, maxTokens: 200}]")
	impatient, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	endless := chatOf("chat", 60000)
	endless.Messages[0] = openai.UserMessage(strings.Repeat("long ", 200))
	_, err := r.openai.Chat.Completions.New(impatient, endless, toTheEnd)
	want(t, "it has hung up", errors.Is(err, context.DeadlineExceeded), true)
	want(t, "it is estimated", r.nextAudited().Estimated, true)
	_, err = r.anthropic.Messages.New(t.Context(), messageOf("chat", 1))
	refusal, _ := errors.AsType[*anthropic.Error](err)
	want(t, "the budget is spent", refusal != nil && refusal.StatusCode == http.StatusTooManyRequests, true)
}

// It runs alone, as it takes all the processor.
func TestNoneOfSixteenClientsIsRefused(t *testing.T) {
	clients := newCrowd(t, newLocalRouter(t, "contextSize: 2048", "").address).join(16, "chat", 8, 0)
	time.Sleep(time.Minute)
	clients.awaitAnswers("chat", 16)
	clients.wantNoFailure()
}
