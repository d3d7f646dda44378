package upstream

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// defaultSlots is how many requests llama-server runs at once unless told.
const defaultSlots = 4

// choose keeps a conversation where its prompt is cached: each ranks the endpoints in an order of its own, which
// the coming or going of one leaves intact. It walks on past those above 125% of the mean load, unless they
// have a free slot. A request of no conversation, which is 0, goes to the least loaded.
func choose(endpoints []*Endpoint, conversation uint64, slots int32) *Endpoint {
	if conversation == 0 {
		rand.Shuffle(len(endpoints), func(i, j int) { endpoints[i], endpoints[j] = endpoints[j], endpoints[i] })
		return slices.MinFunc(endpoints, func(a, b *Endpoint) int { return cmp.Compare(a.load.Load(), b.load.Load()) })
	}
	total, count := int32(1), int32(len(endpoints))
	for _, e := range endpoints {
		total += e.load.Load()
	}
	limit := max((5*total+4*count-1)/(4*count), cmp.Or(slots, defaultSlots))
	slices.SortFunc(endpoints, func(a, b *Endpoint) int { return cmp.Compare(mix(conversation^a.place), mix(conversation^b.place)) })
	return endpoints[max(slices.IndexFunc(endpoints, func(e *Endpoint) bool { return e.load.Load() < limit }), 0)]
}

// mix spreads every bit over all others.
func mix(value uint64) uint64 { return rand.NewPCG(value, value).Uint64() }
