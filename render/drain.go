package render

import (
	"fmt"
	"net/netip"

	"github.com/llmkube/llmkube/internal/drain"
)

func (s *server) drainRequests() string {
	address := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if bound, err := netip.ParseAddr(s.spec.BindAddress); err == nil && !bound.IsUnspecified() {
		address = bound.WithZone("")
	}
	r := s.runtime
	return fmt.Sprintf("sleep %d\n", unregisterSeconds) + drain.Server{
		Address: netip.AddrPortFrom(address, uint16(s.port)),
		Gauges:  r.gauges, Counters: r.counters, LazyGauges: r.lazyGauges, ModelsPath: r.modelsPath,
	}.Script()
}
