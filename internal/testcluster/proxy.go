package testcluster

import (
	"context"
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
	"time"

	"k8s.io/client-go/rest"

	"github.com/llmkube/llmkube/internal/pause"
)

// Request is one that passed a Proxy.
type Request struct {
	Method, Path  string
	DryRun, Watch bool
}

// IsWrite reports whether the request could change anything.
func (r Request) IsWrite() bool { return r.Method != http.MethodGet && !r.DryRun }

// Proxy stands between a client and the API server, to count requests and to cut the line.
type Proxy struct {
	// Config reaches the server through the proxy.
	Config *rest.Config
	server *httptest.Server

	mutex        sync.Mutex
	requests     []Request
	admit, stall func(Request) bool
	// watches holds the path of each open watch, by what ends it.
	watches map[*context.CancelFunc]string
}

// NewProxy starts a proxy on loopback that forwards with the given access.
func NewProxy(upstream *rest.Config) (*Proxy, error) {
	target, err := url.Parse(upstream.Host)
	if err != nil {
		return nil, err
	}
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.FlushInterval, forward.ErrorLog = -1, log.New(io.Discard, "", 0)
	if forward.Transport, err = rest.TransportFor(upstream); err != nil {
		return nil, err
	}
	p := &Proxy{watches: map[*context.CancelFunc]string{}}
	p.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		request := Request{Method: r.Method, Path: r.URL.Path, DryRun: query.Has("dryRun"), Watch: query.Get("watch") == "true"}
		for p.stalls(request) && pause.For(r.Context(), 25*time.Millisecond) {
			continue
		}
		ctx, end := context.WithCancel(r.Context())
		defer end()
		if !p.record(request, &end) {
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r.WithContext(ctx))
	}))
	p.Config = &rest.Config{Host: p.server.URL, QPS: -1}
	return p, nil
}

func (p *Proxy) record(request Request, end *context.CancelFunc) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.admit != nil && !p.admit(request) {
		return false
	}
	p.requests = append(p.requests, request)
	if request.Watch {
		p.watches[end] = request.Path
	}
	return true
}

func (p *Proxy) stalls(request Request) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.stall != nil && p.stall(request)
}

// Stall leaves some requests without an answer, until Stall(nil).
func (p *Proxy) Stall(stall func(Request) bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.stall = stall
}

// EndWatches breaks off the watches whose path has a certain end.
func (p *Proxy) EndWatches(suffix string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for end, path := range p.watches {
		if strings.HasSuffix(path, suffix) {
			(*end)()
			delete(p.watches, end)
		}
	}
}

// Admit sets which requests get through; the others lose their connection. Nil admits all.
func (p *Proxy) Admit(admit func(Request) bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.admit = admit
}

// Cut ends all connections and admits none, until Admit(nil).
func (p *Proxy) Cut() {
	p.Admit(func(Request) bool { return false })
	p.server.CloseClientConnections()
}

// Take returns the requests since the last call.
func (p *Proxy) Take() []Request {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	requests := p.requests
	p.requests = nil
	return requests
}

// Close stops the proxy.
func (p *Proxy) Close() {
	p.Stall(nil)
	p.Cut()
	p.server.Close()
}

// Writes returns the requests that could change anything but a Lease.
func Writes(requests []Request) []Request {
	return slices.DeleteFunc(slices.Clone(requests), func(r Request) bool { return !r.IsWrite() || strings.Contains(r.Path, "/leases") })
}

// WriteKubeconfig writes a file that leads through the proxy, into a new folder below dir.
func (p *Proxy) WriteKubeconfig(dir string) (string, error) {
	dir, err := os.MkdirTemp(dir, "proxy")
	if err != nil {
		return "", err
	}
	return WriteKubeconfig(dir, map[string]*rest.Config{"test": p.Config})
}
