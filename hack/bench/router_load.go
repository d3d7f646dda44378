package main

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"github.com/llmkube/llmkube/internal/testmodel"
)

// startRouter runs one with the backends m and down.
func (b *bench) startRouter(m, down string) *process {
	const spec = `{apiVersion: inference.llmkube.dev/v1alpha1, kind: ModelRouter, metadata: {name: r}, spec: {
  backends: [{name: m, inferenceServiceRef: {name: m}}, {name: down, inferenceServiceRef: {name: down}}],
  defaultRouteStrategy: BackendNameMatch, policy: {auditLog: {sink: file, filePath: %s/audit}}}}`
	p := &process{metrics: freeAddress()}
	p.command = b.spawn(b.llmkube, "router", "-f", b.write("named.yaml", fmt.Sprintf(spec, b.dir)), "--listen", p.metrics,
		"--service", "m="+m, "--service", "down="+down)
	await("the router answers", func() bool { _, ok := get("http://" + p.metrics + "/readyz"); return ok })
	return p
}

// realServer has 16 clients ask one llama-server for a minute each way, in turns.
func (b *bench) realServer() {
	direct := freeAddress()
	_, port, _ := net.SplitHostPort(direct)
	weights := b.write("m.gguf", string(testmodel.Shape{}.GGUF()))
	server := b.spawn(peer("llama-server"), "--model", weights, "--port", port, "--ctx-size", "4096", "--threads", "1")
	defer stop(server)
	await("llama-server answers", func() bool { _, ok := get("http://" + direct + "/health"); return ok })
	routed, nginx := b.startRouter("http://"+direct, "http://"+direct).metrics, b.startNginx(direct, "keepalive_requests 1;")
	// llama-server closes connections that it has said it would keep.
	clients := map[string]*http.Client{direct: {Transport: &http.Transport{DisableKeepAlives: true}}, routed: loadClient, nginx: loadClient}
	runs := map[string][]float64{}
	for range 15 {
		for _, address := range []string{direct, routed, nginx} {
			runs[address] = append(runs[address], throughput(16, 4*time.Second, func(client int) (*http.Response, error) {
				const body = `{"model": "m", "stream": %v, "max_tokens": 64, "ignore_eos": true, "messages": [{"role": "user", "content": "hi"}]}`
				return clients[address].Post("http://"+address+"/v1/chat/completions", "application/json",
					strings.NewReader(fmt.Sprintf(body, client%2 == 0)))
			}))
		}
	}
	ours, alone, theirs := middle(runs[routed]), middle(runs[direct]), middle(runs[nginx])
	row(ours >= 0.95*alone, "answers a second of llama-server, none refused", fmt.Sprintf("%.1f", ours),
		fmt.Sprintf("no router %.1f, nginx %.1f", alone, theirs), fmt.Sprintf("%.2f×, %.2f×", ours/alone, ours/theirs), "0.95× no router")
}

// crowded opens 10,000 requests that cannot be answered, and sees how the others fare.
func (b *bench) crowded(model string) {
	const count, opening = 10_000, "POST /v1/chat/completions HTTP/1.1\r\nHost: a\r\n"
	loading := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	b.cleanUp(loading.Close)
	body := `{"model": "down", "prompt": "` + strings.Repeat("a", 8<<10) + `"}`
	for _, c := range []struct{ what, request string }{
		{"requests for a model that is down", fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", opening, len(body), body)},
		{"stalled uploads", opening + "Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n"},
	} {
		router := b.startRouter(model, loading.URL)
		alone := firstToken(router.metrics)
		var refused atomic.Int32
		var connections []net.Conn
		most := 0.0
		for i := range count {
			connection := must(net.Dial("tcp", router.metrics))
			must(fmt.Fprint(connection, c.request))
			connections = append(connections, connection)
			go func() {
				if line, _ := bufio.NewReaderSize(connection, 64).ReadString('\n'); strings.Contains(line, " 503 ") {
					refused.Add(1)
				}
			}()
			if i%500 == 0 {
				most = max(most, router.megabytes())
			}
		}
		sent := time.Now()
		await("those past the limit are refused", func() bool { return refused.Load() >= count-1024 })
		atMost("the last refusal, after 10,000 "+c.what, time.Since(sent).Seconds(), "s", 1)
		atMost("memory with them", max(most, router.megabytes()), "MB", 200)
		beside := firstToken(router.metrics)
		row(beside < 2*alone, "another model's first token", beside.String(), "alone "+alone.String(),
			fmt.Sprintf("%.2f×", beside.Seconds()/alone.Seconds()), "< 2×")
		for _, connection := range connections {
			_ = connection.Close()
		}
		stop(router.command)
	}
}
