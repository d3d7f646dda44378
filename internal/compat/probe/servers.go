package probe

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/llmkube/llmkube/internal/compat"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/testmodel"
)

// Server is a long-running command.
type Server struct {
	Program
	URL    string
	Stdout func() string
}

// Serve starts a command with a free address for a flag, and returns when it answers there.
func (p Program) Serve(kubeconfig, flag string, arguments ...string) Server {
	p.T.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(p.T, err)
	must(p.T, listener.Close())
	command := p.Command(append(arguments, flag, listener.Addr().String())...)
	command.Env = append(command.Env, "KUBECONFIG="+kubeconfig)
	s := Server{p, "http://" + listener.Addr().String(), p.Start(command)}
	testcluster.Eventually(p.T, arguments[0]+" answers", func() bool { return s.Ask("GET /healthz", "").Status != 0 })
	return s
}

// Answer has the status 0 if there was none.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// Ask sends a request to a route such as "GET /metrics".
func (s Server) Ask(route, body string) Answer {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(s.T.Context(), method, s.URL+path, strings.NewReader(body))
	must(s.T, err)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Llmkube-Team", "search")
	response, err := (&http.Client{Timeout: 30 * time.Second}).Do(request)
	if err != nil {
		return Answer{}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return Answer{response.StatusCode, response.Header, string(text)}
}

// Router runs the config that the release rendered, with a backend that answers everything in place of each service.
// It has no rights in the cluster, so it can wake nothing.
func (p Program) Router() Server {
	p.T.Helper()
	backend := testmodel.Serve(p.T, "127.0.0.1", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"usage": {"prompt_tokens": 1, "completion_tokens": 2}}`)
	}))
	file := filepath.Join(p.T.TempDir(), "router.json")
	must(p.T, os.WriteFile(file, []byte(p.Data("front-router-proxy", "router.json")), 0o600))
	return p.Serve(p.Cluster.KubeconfigFor(p.Cluster.As("nobody")), "--listen",
		"router", "--resolved", file, "--service", "chat="+backend, "--service", "sleeper="+backend)
}

// Servers returns the routes, metrics and audit keys of router and watch. A metric shows only once
// it has a value, so it looks until the facts are enough, or a minute has passed.
func (p Program) Servers(enough func(compat.Facts) bool) compat.Facts {
	facts := compat.Facts{}
	router := p.Router()
	for _, path := range []string{"chat/completions", "completions", "embeddings", "rerank"} {
		answer := router.Ask("POST /v1/"+path, `{"model": "any"}`)
		facts.Add("router POST /v1/"+path, fmt.Sprint(answer.Status), "X-Llmkube-Backend="+answer.Header.Get("X-Llmkube-Backend"))
	}
	router.Ask("POST /v1/chat/completions", `{"model": "code-1"}`) // for the service that sleeps
	for _, route := range []string{"GET /v1/models", "GET /unknown"} {
		answer := router.Ask(route, "")
		facts.Add("router "+route, fmt.Sprint(answer.Status))
		addKeys(facts, "router "+route+" ", answer.Body)
	}

	servers := map[string]Server{
		"router": router,
		"watch":  p.Serve(p.Cluster.Kubeconfig, "--metrics-addr", "watch", "-f", "locked", "-n", "team", "--set", "probe"),
	}
	failing := p.Serve(p.Cluster.Kubeconfig, "--metrics-addr", "watch", "-f", "broken.yaml", "-n", "team")
	deadline := time.Now().Add(time.Minute)
	for ; !enough(facts) && time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		for name, server := range servers {
			for _, route := range []string{"GET /healthz", "GET /readyz", "GET /metrics"} {
				facts[name+" "+route] = []string{fmt.Sprint(server.Ask(route, "").Status)}
			}
			addMetrics(facts, server)
		}
		addMetrics(facts, failing)
		for line := range strings.Lines(router.Stdout()) {
			addKeys(facts, "router audit ", line)
		}
	}
	return facts
}

var (
	metricType = regexp.MustCompile(`^# TYPE (\w+) (\w+)`)
	labelName  = regexp.MustCompile(`[{,](\w+)="`)
)

func addMetrics(facts compat.Facts, server Server) {
	var family string
	for line := range strings.Lines(server.Ask("GET /metrics", "").Body) {
		header := metricType.FindStringSubmatch(line)
		if header != nil {
			family = header[1]
		}
		if !strings.HasPrefix(family, "llmkube_") {
			continue
		}
		if header != nil {
			facts.Add(family, header[2])
		}
		for _, label := range labelName.FindAllStringSubmatch(line, -1) {
			facts.Add(family, "{"+label[1]+"}")
		}
	}
}
