//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/llmkube/llmkube/internal/testcluster"
)

// sdk has the official clients. Neither retries, so that no failure is hidden.
type sdk struct {
	openai    openai.Client
	anthropic anthropic.Client
}

func newSDK(address, key string) *sdk {
	own := &http.Client{Transport: &http.Transport{}}
	return &sdk{
		openai.NewClient(option.WithBaseURL(address+"/v1"), option.WithAPIKey(key), option.WithMaxRetries(0), option.WithHTTPClient(own)),
		anthropic.NewClient(anthropicoption.WithBaseURL(address), anthropicoption.WithAPIKey(key),
			anthropicoption.WithMaxRetries(0), anthropicoption.WithHTTPClient(own)),
	}
}

var (
	// A model with random weights must be kept from ending early.
	toTheEnd          = option.WithJSONSet("ignore_eos", true)
	anthropicToTheEnd = anthropicoption.WithJSONSet("ignore_eos", true)
)

func chatOf(model string, tokens int64) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model: model, MaxTokens: openai.Int(tokens), Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hi")},
	}
}

func messageOf(model string, tokens int64) anthropic.MessageNewParams {
	return anthropic.MessageNewParams{
		Model: model, MaxTokens: tokens,
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("hi"))},
	}
}

func (s *sdk) streamChat(ctx context.Context, chat openai.ChatCompletionNewParams,
	how ...option.RequestOption,
) (openai.ChatCompletion, error) {
	var whole openai.ChatCompletionAccumulator
	stream := s.openai.Chat.Completions.NewStreaming(ctx, chat, how...)
	defer stream.Close()
	for stream.Next() {
		whole.AddChunk(stream.Current())
	}
	if stream.Err() == nil && (len(whole.Choices) == 0 || whole.Choices[0].FinishReason == "") {
		return whole.ChatCompletion, fmt.Errorf("the stream was cut: %+v", whole.Choices)
	}
	return whole.ChatCompletion, stream.Err()
}

func (s *sdk) streamMessage(
	ctx context.Context, message anthropic.MessageNewParams, how ...anthropicoption.RequestOption,
) (whole anthropic.Message, _ error) {
	stream := s.anthropic.Messages.NewStreaming(ctx, message, how...)
	defer stream.Close()
	for stream.Next() {
		if err := whole.Accumulate(stream.Current()); err != nil {
			return whole, err
		}
	}
	if stream.Err() == nil && whole.StopReason == "" {
		return whole, fmt.Errorf("the stream was cut: %+v", whole.Content)
	}
	return whole, stream.Err()
}

// ask takes turns between the two clients, and between plain and streamed answers.
func (s *sdk) ask(ctx context.Context, turn int, model string, tokens int64) (err error) {
	switch turn % 4 {
	case 0:
		_, err = s.streamChat(ctx, chatOf(model, tokens), toTheEnd)
	case 1:
		_, err = s.openai.Chat.Completions.New(ctx, chatOf(model, tokens), toTheEnd)
	case 2:
		_, err = s.streamMessage(ctx, messageOf(model, tokens), anthropicToTheEnd)
	default:
		_, err = s.anthropic.Messages.New(ctx, messageOf(model, tokens), anthropicToTheEnd)
	}
	return err
}

// crowd is clients that ask again and again.
type crowd struct {
	t       *testing.T
	address string
	asking  sync.WaitGroup
	open    context.Context //nolint:containedctx // It is that of the crowd, not of a call.
	close   func()

	mutex    sync.Mutex
	answers  map[string]int
	failures []error
}

func newCrowd(t *testing.T, address string) *crowd {
	c := &crowd{t: t, address: address, answers: map[string]int{}}
	c.open, c.close = context.WithCancel(t.Context())
	t.Cleanup(c.asking.Wait)
	return c
}

func (c *crowd) join(clients int, model string, tokens int64, rest time.Duration) *crowd {
	for first := range clients {
		c.asking.Go(func() {
			client := newSDK(c.address, "client")
			for turn := first; c.open.Err() == nil; turn++ {
				err := client.ask(c.t.Context(), turn, model, tokens)
				if c.mutex.Lock(); err == nil {
					c.answers[model]++
				} else {
					c.failures = append(c.failures, fmt.Errorf("%s, %s: %w", time.Now().Format(time.StampMilli), model, err))
				}
				c.mutex.Unlock()
				time.Sleep(rest)
			}
		})
	}
	return c
}

// awaitAnswers waits until a model has given some more.
func (c *crowd) awaitAnswers(model string, more int) {
	c.t.Helper()
	count := func() int {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		return c.answers[model]
	}
	goal := count() + more
	testcluster.Eventually(c.t, model+" answers", func() bool { return count() >= goal })
}

// leave waits for the last answers, and returns the failures.
func (c *crowd) leave() []error {
	c.close()
	c.asking.Wait()
	c.t.Log("answers:", c.answers)
	return c.failures
}

func (c *crowd) wantNoFailure() {
	c.t.Helper()
	if failures := c.leave(); len(failures) > 0 {
		c.t.Errorf("%d requests have failed, first: %v", len(failures), failures[:min(len(failures), 3)])
	}
}

// audited is a line of a router's audit log.
type audited struct {
	Path, Endpoint, Error                        string
	Status                                       int
	PromptTokens, CachedTokens, CompletionTokens int64
	Estimated                                    bool
}

func auditIn(log string) (entries []audited) {
	for line := range strings.Lines(log) {
		var entry audited
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Path != "" {
			entries = append(entries, entry)
		}
	}
	return entries
}
