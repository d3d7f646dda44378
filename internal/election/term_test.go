package election

import (
	"testing"
	"time"
)

func TestTermThatHasRunOutIsNotRenewed(t *testing.T) {
	ctx, frozen := newTerm(t.Context(), 15*time.Second)
	frozen.renewed(time.Now().Add(-24 * time.Second))
	frozen.renewed(time.Now())
	if frozen.holds() || ctx.Err() == nil {
		t.Error("it goes on, though another may have led in between")
	}

	ctx, awake := newTerm(t.Context(), time.Hour)
	awake.renewed(time.Now().Add(-40 * time.Minute))
	awake.renewed(time.Now())
	if !awake.holds() || ctx.Err() != nil {
		t.Error("a renewal in time has ended it")
	}
}
