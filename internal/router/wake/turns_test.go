package wake

import (
	"fmt"
	"testing"
	"time"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/status"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func ago(seconds int) time.Time { return now.Add(-time.Duration(seconds) * time.Second) }

// A fact changes a pool of a, b and c, in which a has had the turn for a minute.
type fact func(*table)

func see(member string, change func(*sight)) fact {
	return func(t *table) {
		seen := t.members[member]
		change(&seen)
		t.members[member] = seen
	}
}

func loading(member string) fact {
	return see(member, func(s *sight) { s.present, s.live, s.placed = true, true, true })
}
func pending(member string) fact {
	return see(member, func(s *sight) { s.present, s.live = true, true })
}
func emptyFor(seconds int) fact    { return func(t *table) { t.emptySince = ago(seconds) } }
func answering(member string) fact { return see(member, func(s *sight) { s.inUse = true }) }
func leaving(member string) fact   { return see(member, func(s *sight) { s.present = true }) }
func wanted(member string) fact    { return see(member, func(s *sight) { s.waiting = true }) }

func busy(member string, readyFor int) fact {
	return see(member, func(s *sight) { s.present, s.live, s.readySince = true, true, ago(readyFor) })
}

func idle(member string, seconds int) fact {
	return see(member, func(s *sight) { s.present, s.live, s.readySince, s.idleSince = true, true, ago(55), ago(seconds) })
}

func resting(member string, seconds int) fact {
	return see(member, func(s *sight) { s.idleSince = ago(seconds) })
}

func failing(seconds int) fact {
	return see("a", func(s *sight) { s.present, s.live, s.failure, s.failingSince = true, true, "it exits", ago(seconds) })
}

func queued(member string, lapsesIn int) fact {
	return func(t *table) { t.Queue = append(t.Queue, ticket{member, "other", ago(-lapsesIn)}) }
}

func holder(member string, seconds int) fact {
	return func(t *table) { t.Holder, t.Since = member, ago(seconds) }
}

func failed(member string, seconds int) fact {
	return func(t *table) { t.Failed = map[string]status.FailedTurn{member: {At: ago(seconds)}} }
}

func asked(t *table)    { t.Asked = true }
func unseen(t *table)   { t.turns = turns{} }
func defaultC(t *table) { t.Default = "c" }
func reclaims(t *table) { t.ReclaimAfter.Duration = 30 * time.Second }

func TestTurns(t *testing.T) {
	for _, c := range []struct {
		name  string
		facts []fact
		// want is the holder, the queue and the move.
		want string
	}{
		{"the last one stays", []fact{idle("a", 50)}, "a [] -"},
		{"it is started again if it has no pod", nil, "a [] a=1"},
		{"a cold pool stays cold", []fact{unseen}, " [] -"},
		{"or warms its default", []fact{unseen, defaultC}, "c [] c=1"},
		{"one that serves is kept", []fact{unseen, defaultC, loading("c"), busy("b", 9)}, "b [] c=0"},
		{"the first request decides", []fact{holder("", 0), defaultC, wanted("b")}, "b [b] b=1"},

		{"an idle one gives way at once", []fact{idle("a", 0), wanted("b")}, "b [b] a=0"},
		{"a busy one is closed, and not stopped", []fact{busy("a", 55), wanted("b")}, "b [b] -"},
		{"but it has as long as its swap took", []fact{holder("a", 15), busy("a", 5), wanted("b")}, "a [b] -"},
		{"a pause between its requests does not end that", []fact{holder("a", 15), busy("a", 5), resting("a", 0), wanted("b")}, "a [b] -"},
		{"a longer one does", []fact{holder("a", 15), busy("a", 5), resting("a", 1), wanted("b")}, "b [b] a=0"},
		{"and those who waited for it come first", []fact{holder("a", 9), idle("a", 0), queued("a", 5), wanted("b")}, "a [a b] -"},
		{"for a time", []fact{idle("a", 0), queued("a", 5), wanted("b")}, "b [b a] a=0"},
		{"the next starts only when its pods are gone", []fact{holder("b", 1), leaving("a"), wanted("b")}, "b [b] -"},
		{"the longest wait wins", []fact{idle("a", 0), queued("c", 5), wanted("b")}, "c [c b] a=0"},
		{"a dead router's requests lapse", []fact{idle("a", 0), queued("c", -1)}, "a [] -"},
		{"a swap that nobody waits for is called off", []fact{holder("b", 5), busy("a", 99), wanted("a")}, "a [a] -"},
		{"a load that is waited for goes on", []fact{loading("a"), wanted("a"), wanted("b")}, "a [a b] -"},
		{"but not past the budget", []fact{holder("a", 301), loading("a"), wanted("a"), wanted("b")}, "b [b a] a=0"},
		{"one whose client has hung up goes on too", []fact{asked, loading("a"), wanted("b")}, "a [b] -"},
		{"for half as long", []fact{holder("a", 151), asked, loading("a"), wanted("b")}, "b [b] a=0"},
		{"one that was only warmed does not", []fact{loading("a"), wanted("b")}, "b [b] a=0"},
		{"a pod gets time to find a place", []fact{pending("a"), emptyFor(14), wanted("a"), wanted("b")}, "a [a b] -"},
		{"and then lets others go first", []fact{pending("a"), emptyFor(16), wanted("a"), wanted("b")}, "b [b a] a=0"},
		{"one that turns unready in an answer is not stopped", []fact{holder("b", 1), loading("a"), answering("a"), wanted("b")}, "b [b] -"},

		{"a crash may be rolled back", []fact{failing(10), wanted("a")}, "a [a] -"},
		{"unless another waits", []fact{failing(10), wanted("a"), wanted("b")}, "b [b] a=0"},
		{"or it lasts", []fact{failing(50), wanted("a")}, " [] a=0"},
		{"what has just failed gets no turn", []fact{idle("a", 0), failed("b", 5), wanted("b")}, "a [] -"},
		{"later it does", []fact{idle("a", 0), failed("b", 20), wanted("b")}, "b [b] a=0"},
		{"a default that has failed is not warmed", []fact{holder("", 0), defaultC, failed("c", 20)}, " [] -"},

		{"reclaim waits", []fact{reclaims, defaultC, idle("a", 29)}, "a [] -"},
		{"and goes back", []fact{reclaims, defaultC, idle("a", 30)}, "c [] a=0"},
		{"or down", []fact{reclaims, idle("a", 30)}, " [] a=0"},
		{"a member that has left", []fact{holder("gone", 50), defaultC}, "c [] c=1"},
		{"one that only a newer router knows gets its turn", []fact{idle("a", 0), queued("new", 5)}, "new [new] a=0"},
		{"and keeps it", []fact{holder("new", 5), defaultC}, "new [] -"},
		{"until another is asked for", []fact{holder("new", 5), wanted("b")}, "b [b] b=1"},
	} {
		pool := table{
			RouterPool: v1alpha1.RouterPool{Members: []string{"a", "b", "c"}}, turns: turns{Version: 1, Holder: "a", Since: ago(60)},
			router: "this", now: now, started: ago(30), members: map[string]sight{},
		}
		pool.SwapBudget.Duration = 300 * time.Second
		for _, fact := range c.facts {
			fact(&pool)
		}
		pool.turns = pool.next()
		queue, moved := []string{}, "-"
		for _, waiting := range pool.Queue {
			queue = append(queue, waiting.Member)
		}
		if move, due := pool.move(); due {
			moved = fmt.Sprint(move.member, "=", move.replicas)
		}
		if got := fmt.Sprint(pool.Holder, " ", queue, " ", moved); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
		if again := pool.next(); fmt.Sprint(again) != fmt.Sprint(pool.turns) {
			t.Errorf("%s: it does not settle: %v, then %v", c.name, pool.turns, again)
		}
	}
}
