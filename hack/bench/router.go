package main

import (
	"bufio"
	"errors"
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

	"golang.org/x/sync/errgroup"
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
	nginxConfig = `daemon off; user daemon; pid %[1]s/%[2]s.pid; error_log %[1]s/log; events {}
  http { access_log %[1]s/access; upstream u { server %[3]s; %[4]s }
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

func (b *bench) startNginx(upstream, keepalive string) (address string) {
	address = freeAddress()
	config := b.write(address+".conf", fmt.Sprintf(nginxConfig, b.dir, address, upstream, keepalive))
	b.spawn(peer("nginx"), "-e", b.dir+"/log", "-c", config)
	await("nginx answers", func() bool { _, ok := get("http://" + address + "/health"); return ok })
	return address
}

func (b *bench) router() {
	release := make(chan struct{})
	model := httptest.NewServer(instantModel(release))
	b.cleanUp(model.Close)
	direct, ours, bare := model.Listener.Addr().String(), freeAddress(), freeAddress()
	b.spawn(b.llmkube, "router", "-f", b.write("router.yaml", fmt.Sprintf(routerSpec, b.dir)), "--listen", ours, "--service", "s="+model.URL)
	b.spawn("env", bareProxyVariable+"="+bare+" "+model.URL, must(os.Executable()))
	nginx := b.startNginx(direct, "keepalive 64;")
	runs := map[string][]float64{}
	for range 9 {
		for _, address := range []string{ours, bare, nginx} {
			await("a proxy answers", func() bool { _, ok := get("http://" + address + "/healthz"); return ok })
			ask := func(int) (*http.Response, error) { return chat(address, "m", false) }
			runs[address] = append(runs[address], throughput(32, time.Second, ask))
		}
	}
	rate, bareRate, nginxRate := middle(runs[ours]), middle(runs[bare]), middle(runs[nginx])
	row(rate >= 0.65*nginxRate, "requests a second", fmt.Sprintf("%.0f", rate),
		fmt.Sprintf("bare Go proxy %.0f, nginx %.0f", bareRate, nginxRate),
		fmt.Sprintf("%.2f×, %.2f×", rate/bareRate, rate/nginxRate), "0.65× nginx")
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
	b.realServer()
	b.crowded(model.URL)
}

// throughput returns the answers a second. Any refusal ends the benchmark.
func throughput(clients int, window time.Duration, ask func(client int) (*http.Response, error)) float64 {
	var answers atomic.Int64
	var asking errgroup.Group
	began := time.Now()
	for client := range clients {
		asking.Go(func() error {
			for ; time.Since(began) < window; answers.Add(1) {
				if err := drain(ask(client)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	check(asking.Wait())
	return float64(answers.Load()) / time.Since(began).Seconds()
}

func drain(response *http.Response, err error) error {
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err = io.Copy(io.Discard, response.Body); err == nil && response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return err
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
