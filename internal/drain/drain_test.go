//go:build e2e

package drain_test

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/llmkube/llmkube/internal/drain"
	"github.com/llmkube/llmkube/internal/testmodel"
)

// The hook looks at a server's metrics while an idle connection stays open. The last answer is repeated.
func TestHookEndsAtTheSecondQuietLook(t *testing.T) {
	for name, c := range map[string]struct {
		lazy    bool
		answers []string
		lacks   string
	}{
		"no request yet":        {lazy: true, answers: []string{"", ""}},
		"a request ends":        {answers: []string{`a:running{model="x 0"} 1.0`, "a_running 0.0", "a_running 0.0"}},
		"requests come between": {answers: []string{"a:running 0\ndone 1", "a:running 0\ndone 2", "a:running 0\ndone 2"}},
		"gauges are missing":    {answers: []string{"other 0", "other 0", "a:running 0", "a:running 0"}},
		"the image has no curl": {answers: []string{"a:running 1", "a:running 0", "a:running 0"}, lacks: "curl"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var looks atomic.Int32
			url := testmodel.Serve(t, "127.0.0.1", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Authorization") != "Bearer first" {
					t.Error("it sent", r.Header)
				}
				fmt.Fprintln(w, c.answers[min(int(looks.Add(1)), len(c.answers))-1])
			}))
			address := netip.MustParseAddrPort(strings.TrimPrefix(url, "http://"))
			scraper, err := net.Dial("tcp", address.String())
			if err != nil {
				t.Fatal(err)
			}
			defer scraper.Close()
			server := drain.Server{Address: address, Gauges: []string{"a:running"}, Counters: []string{"done"}, LazyGauges: c.lazy}
			tools := testmodel.ImageTools(t)
			if c.lacks != "" && os.Remove(filepath.Join(tools, c.lacks)) != nil {
				t.Fatal("the image keeps", c.lacks)
			}
			hook := testmodel.Process{Script: server.Script(), Env: map[string]string{"PATH": tools, "LLAMA_API_KEY": "first,second"}}
			output, err := hook.Run(t.Context())
			if err != nil || int(looks.Load()) != len(c.answers) {
				t.Errorf("it ended after %d looks: %v %s", looks.Load(), err, output)
			}
		})
	}
}
