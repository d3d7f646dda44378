package router_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/llmkube/llmkube/internal/router"
)

func breakOff(w http.ResponseWriter, text string) {
	fmt.Fprint(w, text)
	w.(http.Flusher).Flush()
	panic(http.ErrAbortHandler)
}

func TestOnlyWholeEventsReachTheClient(t *testing.T) {
	for name, c := range map[string]struct{ path, rest, want string }{
		"a break in an event":    {"/v1/chat/completions", `data: {"choi`, token + `data: {"error":{"code":"backend_unavailable"`},
		"the same for Anthropic": {"/v1/messages", "event: x\ndata: {", token + "event: error\n" + `data: {"type":"error","error":{`},
		"and for Responses":      {"/v1/responses", "data: {}\n", token + "event: error\n" + `data: {"type":"error","code":"backend_`},
		"usage, however written": {"/v1/chat/completions", "data:{\"usage\" : {\"total_tokens\": 3}, \"choices\": [ ]}\r\n\r\n" + token,
			token + token},
		"usage beside some token": {"/v1/chat/completions", `data: {"choices":[{}],"usage":{"total_tokens":3}}` + "\n\n", `"usage"`},
	} {
		t.Run(name, func(t *testing.T) {
			home := newProvider(t, streaming(func(w http.ResponseWriter, _ *http.Request) { breakOff(w, c.rest) }))
			want(t, serve(t, home, home, "", "defaultRoute: home").askAt(c.path, `{"stream": true}`), c.want)
		})
	}
}

func TestHangingUpAtTheLastEventIsNoFailure(t *testing.T) {
	for path, last := range map[string]string{
		"/v1/chat/completions": "[DONE]", "/v1/messages": `{"type":"message_stop"}`, "/v1/responses": `{"type":"response.completed"}`,
	} {
		home := newProvider(t, streaming(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, "data: ", last, "\n\n")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}))
		r := serve(t, home, home, "", "defaultRoute: home")
		response, hangUp := r.send(http.MethodPost, path, `{"stream": true}`) //nolint:bodyclose // hangUp closes it.
		_, err := io.ReadFull(response.Body, make([]byte, len(token)+len(last)+8))
		must(t, err)
		hangUp()
		want(t, r.audit(), `"status":200,"promptTokens"`)
	}
}

// flaky breaks off its first answers before they are of any use.
func flaky(t *testing.T, breaks int32, contentType, text string) *provider {
	var seen atomic.Int32
	return newProvider(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && seen.Add(1) <= breaks {
			w.Header().Set("Content-Type", contentType)
			breakOff(w, text)
		}
		healthy(w, r)
	})
}

func TestRequestIsRetriedUntilTheClientHasAByte(t *testing.T) {
	for contentType, text := range map[string]string{"application/json": `{"choi`, "text/event-stream": "data: {"} {
		home := flaky(t, 2, contentType, text)
		want(t, serve(t, home, home, "", "defaultRoute: home").ask(`{}`), "200 home "+completion)
	}
	poisoned := flaky(t, 99, "application/json", "")
	want(t, fmt.Sprint(serve(t, poisoned, poisoned, "", "defaultRoute: home").ask(`{}`), poisoned.hits.Load()), "503", "broke off", "}3")
}

func TestOwnFailureOrTimeOutFailsOnlyThatRequest(t *testing.T) {
	home := newProvider(t, func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); string(body) {
		case `{"slow":1}`:
			<-r.Context().Done()
		case `{"full":1}`:
			loading(w, r)
		default:
			healthy(w, r)
		}
	})
	r := serve(t, home, home, "timeout: 200ms", "rules: [{name: r, route: {backends: [home]}}]")
	want(t, r.ask(`{"slow":1}`)+r.ask(`{}`), "504", "}200 home")
	want(t, r.ask(`{"full":1}`)+r.ask(`{}`), "503", "}200 home")
}

func TestErrorOfABackendIsKept(t *testing.T) {
	for text, says := range map[string]string{
		`{"error": {"message": "m", "type": "long", "code": 400, "n_ctx": 8}}`: `"message":"m","n_ctx":8,"param":null,"type":"long"`,
		`{"error": "m", "error_type": "validation"}`:                           `"message":"m","param":null,"type":"validation"`,
		`<html>`: `"message":"Too Many Requests"`,
	} {
		home := newProvider(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Retry-After"], w.Header()["X-Request-Id"], w.Header()["Set-Cookie"] = []string{"7"}, []string{"id"}, []string{"a"}
			w.WriteHeader(http.StatusTooManyRequests)
			fmt.Fprint(w, text)
		})
		r := serve(t, home, home, "", "defaultRoute: home")
		response, done := r.open(`{}`) //nolint:bodyclose // done closes it.
		done()
		want(t, fmt.Sprint(response.Header["Retry-After"], response.Header["X-Request-Id"], response.Header["Set-Cookie"]), "[7] [id] []")
		want(t, r.ask(`{}`), "429", says)
		want(t, r.askAt("/v1/messages", `{}`), `{"type":"error","error":{`, `"type":"rate_limit_error"`)
	}
}

func TestAPIThatABackendLacksIsRefusedByName(t *testing.T) {
	home, abroad := newProvider(t, http.NotFound), newProvider(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.URL, r.Header["X-Api-Key"], r.Header["Anthropic-Beta"])
	})
	r := serve(t, home, abroad, "",
		"rules: [{name: r, match: {models: [both]}, route: {backends: [home, abroad]}}], defaultRouteStrategy: BackendNameMatch")
	want(t, r.askAt("/v1/messages", `{"model": "home"}`), "400", "the backend home does not speak /v1/messages")
	want(t, r.askAt("/v1/responses", `{"model": "big"}`), "400", "the backend abroad does not speak /v1/responses")
	want(t, r.askAt("/v1/messages?beta=true&key=a", `{"model": "both"}`, "X-Api-Key", "client", "Anthropic-Beta", "b"),
		"200 abroad /v1/messages?beta=true [sk-backend] [b]")
}

func TestServerThatInsistsOnItsOwnNameGetsIt(t *testing.T) {
	home := newProvider(t, func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); {
		case r.Method == http.MethodGet:
			fmt.Fprint(w, `{"data": [{"id": "org/repo", "root": "org/repo", "max_model_len": 4096}]}`)
		case strings.Contains(string(body), "org/repo"):
			healthy(w, r)
		default:
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprint(w, `{"error": {"message": "The model home does not exist."}}`)
		}
	})
	r := serve(t, home, home, "", "defaultRoute: home")
	want(t, fmt.Sprint(r.ask(`{"model": "home"}`), r.ask(`{"model": "home"}`), home.hits.Load()), completion+"200 home "+completion+"3")
	want(t, r.askAt("/v1/models/home", ""), `"max_model_len":4096`)
}

func TestNamesThatRulesSpellOutAreListed(t *testing.T) {
	home := newProvider(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"data": [{"max_model_len": 4096}]}`) })
	r := serve(t, home, home, "", `rules: [
		{name: staff, match: {models: [secret, org/smart], headers: {x-staff: "yes"}}, route: {backends: [abroad]}},
		{name: all, match: {models: [org/smart, "gpt-*", home, abroad]}, route: {backends: [abroad, home]}}]`)
	listed := func(headers ...string) string {
		_, list, _ := strings.Cut(r.askAt("/v1/models", "", headers...), " ")
		return gjson.Get(list, "data.#.id").Raw
	}
	want(t, listed(), `["home","big","org/smart"]`)
	want(t, listed("X-Staff", "yes"), `["home","big","secret","org/smart"]`)
	want(t, r.askAt("/v1/models/org/smart", ""), `"id":"org/smart"`, `"max_model_len":4096`)
	want(t, r.askAt("/v1/models/abroad", "")+r.askAt("/v1/models/secret", ""), `"id":"big"`, "404")
}

func TestLongAnswerIsCounted(t *testing.T) {
	for _, size := range []int{256<<10 - 30, 600 << 10} {
		text := `{"data":"` + strings.Repeat("a", size) + `","usage":{"prompt_tokens":12345}}`
		home := newProvider(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) })
		r := serve(t, home, home, "", "defaultRoute: home")
		want(t, r.ask(`{}`), "200 home "+text)
		want(t, r.audit(), `"promptTokens":12345,`)
	}
}

// switched is a service that loads until it is told otherwise.
func switched(t *testing.T) (*provider, *atomic.Bool) {
	var up atomic.Bool
	return newProvider(t, func(w http.ResponseWriter, r *http.Request) {
		if up.Load() {
			healthy(w, r)
		} else {
			loading(w, r)
		}
	}), &up
}

func (r *running) awaitHeld(count int) {
	r.t.Helper()
	eventually(r.t, fmt.Sprint(count, " are held"), func() bool {
		return strings.Contains(r.askAt("/metrics", ""), fmt.Sprintf("llmkube_router_held_requests{backend=\"home\"} %d\n", count))
	})
}

func TestRequestsWaitWithinLimits(t *testing.T) {
	home, up := switched(t)
	const rules = `rules: [{name: closed, match: {models: [c]}, route: {backends: [home]}, failClosed: true},
		{name: next, route: {backends: [home, abroad]}}], defaultRoute: abroad, `
	r := serve(t, home, newProvider(t, healthy), "", rules+"proxy: {maxHeldRequests: 3}")
	var clients sync.WaitGroup
	for range 3 {
		clients.Go(func() { want(t, r.ask(`{"model": "c"}`), "200 home") })
	}
	r.awaitHeld(3)
	response, err := http.Post(r.url+"/v1/chat/completions", "application/json", strings.NewReader(`{"model": "c"}`))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	want(t, fmt.Sprint(response.StatusCode, response.Header["Retry-After"], string(text)), "503 [5]", "3 requests wait", "answered with 503")
	if !response.Close {
		t.Error("the router keeps the connection of a request that it has no room for")
	}
	want(t, r.ask(`{}`), "200 abroad")
	up.Store(true)
	clients.Wait()
	r.awaitHeld(0)
	want(t, r.audit(), `"heldMs"`)

	up.Store(false)
	want(t, serve(t, home, home, "", rules+"proxy: {holdTimeout: 1s}").ask(`{"model": "c"}`),
		"503", "the backend home is not available", "after 1s")
}

func TestHeldBodiesTakeNoMemoryFromOthers(t *testing.T) {
	home, up := switched(t)
	r := serve(t, home, newProvider(t, healthy), "", "defaultRouteStrategy: BackendNameMatch")
	body := func(model string) string {
		return `{"model": "` + model + `", "a": "` + strings.Repeat("a", 15<<20) + `"}`
	}
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() { want(t, r.ask(body("home")), "200 home") })
	}
	r.awaitHeld(4)
	want(t, r.ask(body("home")), "503", "no room for more waiting requests")
	want(t, r.ask(body("big")), "200 abroad")
	up.Store(true)
	clients.Wait()
}

func TestOneServiceCannotTakeAllRoomForHeldBodies(t *testing.T) {
	home, up := switched(t)
	r := serve(t, home, home, "", "defaultRouteStrategy: BackendNameMatch", func(options *router.Options) {
		options.Config.Spec.Backends[1] = options.Config.Spec.Backends[0]
		options.Config.Spec.Backends[1].Name = "next"
	})
	body := func(model string) string {
		return `{"model": "` + model + `", "a": "` + strings.Repeat("a", 15<<20) + `"}`
	}
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() { want(t, r.ask(body("home")), "200 home") })
	}
	r.awaitHeld(4)
	clients.Go(func() { want(t, r.ask(body("next")), "200 next") })
	eventually(t, "it is held", func() bool { return strings.Contains(r.askAt("/metrics", ""), `held_requests{backend="next"} 1`) })
	up.Store(true)
	clients.Wait()
}

func TestGuessOfAnAbandonedAnswerKeepsItsLimit(t *testing.T) {
	home := newProvider(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) != `{}` {
			<-r.Context().Done()
		}
		fmt.Fprint(w, `{"usage": {"completion_tokens": 100000}}`)
	})
	for body, tokens := range map[string]string{`{"max_tokens": 5}`: "5", `{"stream": true}`: "0"} {
		r := serve(t, home, home, "timeout: 200ms", "defaultRoute: home")
		r.ask(`{}`)
		want(t, r.ask(body)+r.audit(), "504", `"completionTokens":`+tokens+`,"estimated":true`)
	}
}

func TestEndpointThatIsOutIsTriedBeforeARefusal(t *testing.T) {
	home := newProvider(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			down(w, r)
		} else {
			healthy(w, r)
		}
	})
	r := serve(t, home, home, "healthCheck: {}", "defaultRoute: home")
	eventually(t, "it is out", func() bool { return strings.Contains(r.askAt("/metrics", ""), "llmkube_router_degraded 1") })
	want(t, r.ask(`{}`), "200 home")
}

// stall begins an upload, and sends only some of it.
func (r *running) stall(framing string, sent int) net.Conn {
	connection, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
	must(r.t, err)
	r.t.Cleanup(func() { _ = connection.Close() })
	go fmt.Fprintf(connection, "POST /v1/chat/completions HTTP/1.1\r\nHost: a\r\n%s%s", framing, strings.Repeat(" ", sent))
	return connection
}

func TestStalledUploadsMakeNobodyWait(t *testing.T) {
	const chunked, announced = "Transfer-Encoding: chunked\r\n\r\nffffff\r\n", "Content-Length: 16000000\r\n\r\n"
	for name, c := range map[string]struct {
		framing     string
		count, sent int
	}{"chunked": {chunked, 8, 1}, "announced": {announced, 8, 1}, "large": {announced, 8, 9 << 20}, "many": {chunked, 1500, 1}} {
		t.Run(name, func(t *testing.T) {
			home := newProvider(t, healthy)
			r := serve(t, home, home, "", "defaultRoute: home")
			first := r.stall(c.framing, c.sent)
			for range c.count {
				r.stall(c.framing, c.sent)
			}
			time.Sleep(500 * time.Millisecond)
			want(t, r.ask(`{}`)+r.ask(`{"a": "`+strings.Repeat("a", 1<<20)+`"}`), completion+"200 home")
			// Had those waited for the stalled ones' time limit, the first would have had its answer by now.
			must(t, first.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
			if text, _ := io.ReadAll(first); strings.Contains(string(text), "incomplete_body") || name == "many" && len(text) == 0 {
				t.Errorf("the first upload got %q", text)
			}
		})
	}
}
