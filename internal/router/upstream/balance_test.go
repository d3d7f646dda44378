package upstream

import (
	"fmt"
	"testing"
)

func serviceOf(count int) *Service {
	s := NewService(Options{URL: "http://chat", OnChange: func() {}})
	var addresses []string
	for i := range count {
		addresses = append(addresses, fmt.Sprintf("192.0.2.%d:8080", i))
	}
	s.SetAddresses(addresses)
	return s
}

func pick(s *Service, conversation uint64, slots int32) *Endpoint {
	return s.Pick(Wish{Affinity: func() (uint64, int32) { return conversation, slots }})
}

func TestConversationsSpreadAndOnlyThoseOfALostPodMove(t *testing.T) {
	four, three, shares := serviceOf(4), serviceOf(3), map[string]int{}
	for conversation := range uint64(4000) {
		before, after := pick(four, conversation+1, 0), pick(three, conversation+1, 0)
		before.Done()
		after.Done()
		if shares[before.Address()]++; before.Address() != after.Address() && before.Address() != "192.0.2.3:8080" {
			t.Fatalf("conversation %d moves from %s", conversation, before.Address())
		}
	}
	for address, share := range shares {
		if share < 900 || share > 1100 {
			t.Errorf("%s has %d of 4000", address, share)
		}
	}
}

func TestLoadIsBounded(t *testing.T) {
	for _, c := range []struct {
		conversation          uint64
		slots, requests, most int32
	}{{7, 0, 4, 4}, {7, 1, 4, 3}, {7, 0, 40, 25}, {7, 64, 40, 40}, {0, 0, 40, 20}} {
		s := serviceOf(2)
		for range c.requests {
			pick(s, c.conversation, c.slots)
		}
		if got := max(s.Endpoints()[0].load.Load(), s.Endpoints()[1].load.Load()); got != c.most {
			t.Errorf("%+v: one endpoint has %d", c, got)
		}
	}
}
