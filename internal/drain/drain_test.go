//go:build e2e

package drain_test

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os/exec"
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
	}{
		"no request yet":        {true, []string{"", ""}},
		"a request ends":        {false, []string{`a:running{model="x 0"} 1.0`, "a_running 0.0", "a_running 0.0"}},
		"requests come between": {false, []string{"a:running 0\ndone 1", "a:running 0\ndone 2", "a:running 0\ndone 2"}},
		"gauges are missing":    {false, []string{"other 0", "other 0", "a:running 0", "a:running 0"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var looks atomic.Int32
			url := testmodel.Serve(t, "127.0.0.1", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprintln(w, c.answers[min(int(looks.Add(1)), len(c.answers))-1])
			}))
			address := netip.MustParseAddrPort(strings.TrimPrefix(url, "http://"))
			scraper, err := net.Dial("tcp", address.String())
			if err != nil {
				t.Fatal(err)
			}
			defer scraper.Close()
			server := drain.Server{Address: address, Gauges: []string{"a:running"}, Counters: []string{"done"}, LazyGauges: c.lazy}
			output, err := exec.CommandContext(t.Context(), "sh", "-c", server.Script()).CombinedOutput()
			if err != nil || int(looks.Load()) != len(c.answers) {
				t.Errorf("it ended after %d looks: %v %s", looks.Load(), err, output)
			}
		})
	}
}
