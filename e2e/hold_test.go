//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/testcluster"
)

// front returns a router that knows some services by their names.
func front(proxy string, services ...string) string {
	var backends []string
	for _, name := range services {
		backends = append(backends, fmt.Sprintf("{name: %s, inferenceServiceRef: {name: %[1]s}}", name))
	}
	return spec("ModelRouter", "front", fmt.Sprintf("backends: [%s], defaultRouteStrategy: BackendNameMatch, proxy: {image: %q, %s}",
		strings.Join(backends, ", "), imageName, proxy))
}

// frontAddress waits until the router's Service leads to it.
func (w *world) frontAddress() string {
	address := w.address("front-router-proxy")
	answer(w.T, address+"/v1/chat/completions", chatRequest("nobody", 1, false))
	return address
}

func (w *world) frontLog() string {
	return succeed(w.T, "", "kubectl", "-n", w.Name, "logs", "-l", v1alpha1.LabelService+"=front-router-proxy", "--tail=-1")
}

func TestNoChangeFailsARequest(t *testing.T) {
	for _, revision := range []int{1, 2} {
		t.Run(fmt.Sprint("revision ", revision), func(t *testing.T) {
			w := newWorld(t)
			must(t, loadImage())
			w.takeGPU()
			specs := func(model, service, proxy string) string {
				const key = "---\n{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {token: open-sesame}}\n"
				const keyed = "apiKeySecretRef: {name: key, key: token}, "
				return key + pair("chat", model+onGPU, fmt.Sprint(keyed, "renderRevision: ", revision, ", ", service)) + front(proxy, "chat")
			}
			w.apply(specs(w.model, "contextSize: 512", ""))
			clients := newCrowd(t, w.frontAddress()).join(4, "chat", 8, 200*time.Millisecond)
			clients.awaitAnswers("chat", 8)
			w.apply(specs(w.model, "contextSize: 1024", ""))
			clients.awaitAnswers("chat", 8)
			log := w.frontLog()
			wantText(t, log, `"heldMs"`)
			want(t, "it sends to the Service's address", strings.Contains(log, "Services' addresses"), revision == 1)
			want(t, "the key is logged", strings.Contains(log, "open-sesame"), false)
			if revision == 2 {
				output, _ := run(t, specs(w.brokenModel(), "contextSize: 1024", ""), binary, w.applyArguments("--rollback-on-failure")...)
				wantText(t, output, "the old version (revision 2) serves")
				w.apply(specs(w.model, "contextSize: 1024", "tokenGapTimeout: 2m"))
				testcluster.Eventually(t, "the old router is gone", func() bool { return len(w.pods("front-router-proxy")) == 1 })
				clients.awaitAnswers("chat", 8)
			}
			clients.wantNoFailure()
		})
	}
}

// converse counts the follow-up turns of a conversation, and those that found its opening in the prompt cache.
func converse(t *testing.T, client *sdk, seed uint64, turns, hits *atomic.Int32) {
	random, opening := rand.New(rand.NewPCG(seed, 1)), make([]byte, 300)
	for i := range opening {
		opening[i] = byte('a' + random.IntN(26))
	}
	chat, cached := chatOf("chat", 4), int64(0)
	chat.Messages = []openai.ChatCompletionMessageParamUnion{openai.SystemMessage("alike for all"), openai.UserMessage(string(opening))}
	for range 6 {
		completion, err := client.openai.Chat.Completions.New(t.Context(), chat, toTheEnd)
		if err != nil {
			t.Error(err)
			return
		}
		if cached > 0 {
			if turns.Add(1); completion.Usage.PromptTokensDetails.CachedTokens >= cached*9/10 {
				hits.Add(1)
			}
		}
		cached = completion.Usage.PromptTokens
		chat.Messages = append(chat.Messages, openai.AssistantMessage("yes"), openai.UserMessage("and then"))
	}
}

func TestTwoPodsKeepTheirConversationsAndLoseOnlyTheirOwnStreams(t *testing.T) {
	w := newWorld(t)
	must(t, loadImage())
	const spec = `renderRevision: 2, replicas: 2, contextSize: 8192, parallelSlots: 4, extraArgs: [--threads, "1", --alias, mortal]`
	w.apply(pair("chat", w.model, spec) + front("replicas: 2", "chat"))
	address := w.frontAddress()
	var turns, hits atomic.Int32
	var talking sync.WaitGroup
	for client := range uint64(4) {
		talking.Go(func() {
			for conversation := range uint64(4) {
				converse(t, newSDK(address, "client"), 4*client+conversation, &turns, &hits)
			}
		})
	}
	talking.Wait()
	t.Logf("%d of %d follow-up turns hit the cache", hits.Load(), turns.Load())
	want(t, "95% hit the cache", turns.Load() == 80 && hits.Load() >= 76, true)

	// They are more than one pod has slots, so both have some.
	clients := newCrowd(t, address).join(12, "chat", 100, 0)
	clients.awaitAnswers("chat", 12)
	signalServer(t, "mortal", syscall.SIGKILL)
	clients.awaitAnswers("chat", 24)
	failures := clients.leave()
	t.Log("failures:", failures)
	var broken []audited
	testcluster.Eventually(t, "the audit log has the failures", func() bool {
		broken = slices.DeleteFunc(auditIn(w.frontLog()), func(entry audited) bool { return entry.Error == "" || entry.Endpoint == "" })
		return len(broken) >= len(failures)
	})
	want(t, "more have failed than a pod has slots", len(failures) > 4, false)
	for _, entry := range broken {
		want(t, "a failure", fmt.Sprint(entry.Status, entry.Endpoint), fmt.Sprint(200, broken[0].Endpoint))
	}
	for _, failure := range failures {
		wantText(t, failure.Error(), "broke off")
	}
}
