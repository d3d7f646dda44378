package compat_test

import (
	"testing"

	"github.com/llmkube/llmkube/internal/compat"
)

func TestAdditionsPassAndLossesBreak(t *testing.T) {
	for _, c := range []struct {
		before, after string
		breaks        bool
	}{
		{"a: x", "a: y x\nb: z", false},
		{"a:", "b:", true},
		{"a: x y", "a: x", true},
		{"a: default=1", "a: default=2", true},
		{"a: min=1 max=10", "a: min=0 max=100", false},
		{"a: min=1 max=10", "a:", false},
		{"a: min=1", "a: min=2", true},
		{"a: max=10", "a: max=9", true},
		{"a: needs=x,y", "a: needs=y", false},
		{"a: needs=x", "a: needs=", false},
		{"a: needs=", "a: needs=x", true},
	} {
		recorded := compat.ParseFacts(c.before).String()
		breaks := compat.ParseFacts(recorded).Breaks(compat.ParseFacts(c.after))
		if (len(breaks) > 0) != c.breaks {
			t.Errorf("%q to %q: %q", c.before, c.after, breaks)
		}
	}
}
