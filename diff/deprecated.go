package diff

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/llmkube/llmkube/internal/lease"
)

// Lapses returns when a Lease ends unless it is renewed. It is the zero time for one that nobody holds.
//
// Deprecated: It has no part in planning. Add the Lease's duration to its renewal time.
func Lapses(held *coordinationv1.Lease) time.Time { return lease.End(held) }
