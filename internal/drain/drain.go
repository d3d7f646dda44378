// Package drain writes the hook that holds a stopping server while it has requests.
package drain

import (
	_ "embed"
	"fmt"
	"net/netip"
	"strings"

	"github.com/llmkube/llmkube/internal/downloader"
)

//go:embed drain.sh
var source string

var script = downloader.Compact(source)

// Server says how to ask one for its work.
type Server struct {
	Address netip.AddrPort
	// Gauges count running and queued requests, and Counters move with every request.
	Gauges, Counters []string
	// LazyGauges are missing until there is something to count.
	LazyGauges bool
	// ModelsPath is set if the server holds several models, and reports gauges for each.
	ModelsPath string
}

// Script returns shell code that ends when the server has no request left, whoever keeps a connection open.
func (s Server) Script() string {
	// Some exporters turn the colon in a name into an underscore.
	pattern := func(names []string) string { return strings.ReplaceAll(strings.Join(names, "|"), ":", "[:_]") }
	return fmt.Sprintf("port=%d socket=%04[1]X url='http://%s'\ngauges='%s'\ncounters='%s'\nmodels='%s' lazy=%t\n",
		s.Address.Port(), s.Address, pattern(s.Gauges), pattern(s.Counters), s.ModelsPath, s.LazyGauges) + script
}

// IsScript knows what Script returns by its end: what a plan shows of the rest may be masked.
func IsScript(text string) bool {
	return strings.HasSuffix(text, script[strings.LastIndex(script, "\nwhile "):])
}
