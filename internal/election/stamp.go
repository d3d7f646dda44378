package election

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

// stamping shows each Lease to a function before it is updated, which the library's lock has no hook for.
type stamping struct {
	coordinationclient.LeaseInterface
	stamp func(*coordinationv1.Lease)
}

func (s stamping) Leases(string) coordinationclient.LeaseInterface { return s }

func (s stamping) Update(ctx context.Context, lease *coordinationv1.Lease, options metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	if s.stamp != nil {
		s.stamp(lease)
	}
	return s.LeaseInterface.Update(ctx, lease, options)
}
