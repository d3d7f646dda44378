package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// bareProxyVariable makes this program the peer, so that both proxies have a process to themselves.
const bareProxyVariable = "BENCH_BARE_PROXY"

func init() {
	parts["router"] = (*bench).router
	if listen, target, ok := strings.Cut(os.Getenv(bareProxyVariable), " "); ok {
		proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(target)))
		proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 256}
		log.Fatal(http.ListenAndServe(listen, proxy))
	}
}

const (
	routerSpec = `{apiVersion: inference.llmkube.dev/v1alpha1, kind: ModelRouter, metadata: {name: r}, spec: {backends: [{name: b, inferenceServiceRef: {name: s}}],
  policy: {auditLog: {sink: file, filePath: %s/audit}}, rules: [{name: pii, match: {dataClassification: [pii]}, route: {backends: [b]}, failClosed: true},
  {name: all, match: {models: ["m*"]}, route: {backends: [b]}}]}}`
	nginxConfig = `daemon off; user daemon; pid %[1]s/pid; error_log %[1]s/log; events {} http { access_log %[1]s/access; upstream u { server %[3]s; keepalive 64; }
  server { listen %[2]s; location / { proxy_pass http://u; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off; } } }`
	openStreams = 1000
)

var loadClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}

func chat(address, model string, stream bool) (*http.Response, error) {
	body := fmt.Sprintf(`{"model": %q, "stream": %v, "messages": [{"role": "user", "content": "Say something short."}]}`, model, stream)
	return loadClient.Post("http://"+address+"/v1/chat/completions", "application/json", strings.NewReader(body))
}

// instantModel answers at once. Its model "mute" then keeps the stream open until released.
func instantModel(release <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		const answer = `{"choices":[{"message":{"content":"Something short."}}],"usage":{"prompt_tokens":9,"completion_tokens":3}}`
		if !strings.Contains(string(body), "true") {
			fmt.Fprint(w, answer)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: "+answer+"\n\n")
		if w.(http.Flusher).Flush(); strings.Contains(string(body), "mute") {
			<-release
		}
		fmt.Fprint(w, "data: [DONE]\n\n")
	}
}

func (b *bench) router() {
	release := make(chan struct{})
	model := httptest.NewServer(instantModel(release))
	b.cleanUp(model.Close)
	direct, ours, bare, nginx := model.Listener.Addr().String(), freeAddress(), freeAddress(), freeAddress()
	b.spawn(b.llmkube, "router", "-f", b.write("router.yaml", fmt.Sprintf(routerSpec, b.dir)), "--listen", ours, "--service", "s="+model.URL)
	b.spawn("env", bareProxyVariable+"="+bare+" "+model.URL, must(os.Executable()))
	b.spawn(peer("nginx"), "-e", b.dir+"/log", "-c", b.write("nginx.conf", fmt.Sprintf(nginxConfig, b.dir, nginx, direct)))
	rates := map[string]float64{}
	for range 3 {
		for _, address := range []string{ours, bare, nginx} {
			await("a proxy answers", func() bool { _, ok := get("http://" + address + "/healthz"); return ok })
			rates[address] += throughput(address) / 3
		}
	}
	row(rates[ours] >= 0.8*rates[bare], "requests a second", fmt.Sprintf("%.0f", rates[ours]),
		fmt.Sprintf("bare Go proxy %.0f, nginx %.0f", rates[bare], rates[nginx]), fmt.Sprintf("%.2f×, %.2f×", rates[ours]/rates[bare], rates[ours]/rates[nginx]), "0.8× the bare proxy")
	atMost("added to the first token", (firstToken(ours)-firstToken(direct)).Seconds()*1000, "ms", 1)

	var opened, clients sync.WaitGroup
	var whole atomic.Int32
	opened.Add(openStreams)
	for range openStreams {
		clients.Go(func() {
			response, err := chat(ours, "mute", true)
			if opened.Done(); err == nil {
				defer response.Body.Close()
				if text, _ := io.ReadAll(response.Body); strings.Contains(string(text), "[DONE]") {
					whole.Add(1)
				}
			}
		})
	}
	opened.Wait()
	atMost("memory with 1,000 open streams", (&process{metrics: ours}).megabytes(), "MB", 150)
	close(release)
	clients.Wait()
	atMost("streams dropped", float64(openStreams-whole.Load()), "", 0)
}

func throughput(address string) float64 {
	const window = time.Second
	var answers atomic.Int64
	var clients sync.WaitGroup
	for range 32 {
		clients.Go(func() {
			for end := time.Now().Add(window); time.Now().Before(end); {
				if response, err := chat(address, "m", false); err == nil {
					_, _ = io.Copy(io.Discard, response.Body)
					if response.Body.Close() == nil && response.StatusCode == http.StatusOK {
						answers.Add(1)
					}
				}
			}
		})
	}
	clients.Wait()
	return float64(answers.Load()) / window.Seconds()
}

func firstToken(address string) time.Duration {
	times := make([]time.Duration, 501)
	for i := range times {
		began := time.Now()
		response, err := chat(address, "m", true)
		check(err)
		must(bufio.NewReader(response.Body).ReadString('\n'))
		times[i] = time.Since(began)
		must(io.Copy(io.Discard, response.Body))
		check(response.Body.Close())
	}
	slices.Sort(times)
	return times[len(times)/2]
}
