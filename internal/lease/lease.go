// Package lease reads Kubernetes Leases.
package lease

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
)

// End returns when a Lease ends unless it is renewed. It is the zero time for one that nobody holds.
func End(lease *coordinationv1.Lease) time.Time {
	spec := lease.Spec
	if spec.HolderIdentity == nil || *spec.HolderIdentity == "" || spec.RenewTime == nil || spec.LeaseDurationSeconds == nil {
		return time.Time{}
	}
	return spec.RenewTime.Add(time.Duration(*spec.LeaseDurationSeconds) * time.Second)
}
