package host

import (
	"context"
	"errors"
	"log/slog"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationapply "k8s.io/client-go/applyconfigurations/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/lease"
	"github.com/llmkube/llmkube/internal/pause"
	"github.com/llmkube/llmkube/internal/status"
)

// heartbeat renews the host's Leases, whatever its services are busy with.
func (h *Host) heartbeat(ctx context.Context) {
	var fences []*Fence
	for _, namespace := range h.Namespaces {
		onResult := func(err error) { h.checkCluster(ctx, "other hosts in "+namespace, err) }
		fences = append(fences, &Fence{Client: h.direct, Namespace: namespace, Log: h.Log, OnResult: onResult})
	}
	for alive := true; alive; alive = pause.For(ctx, h.interval()) {
		if h.renewLeases(ctx) {
			h.connectedSince.CompareAndSwap(0, time.Now().UnixNano())
			h.Metrics.LastSuccess.WithLabelValues("").SetToCurrentTime()
			h.passAll(ctx) // Another host may have lapsed, or a write have failed.
		} else {
			h.connectedSince.Store(0)
		}
		together, cancel := context.WithTimeout(ctx, longestSilence)
		for _, fence := range fences {
			fence.Check(together)
		}
		cancel()
	}
}

func (h *Host) renewLeases(ctx context.Context) bool {
	renewed := true
	for _, namespace := range h.Namespaces {
		spec := coordinationapply.LeaseSpec().
			WithHolderIdentity(h.Name).
			WithLeaseDurationSeconds(int32(h.LeaseDuration.Seconds())).
			WithRenewTime(metav1.NowMicro())
		held := coordinationapply.Lease(v1alpha1.HostLeaseName(h.Name), namespace).
			WithLabels(map[string]string{v1alpha1.LabelHost: h.Name}).
			WithSpec(spec)
		err := h.direct.Apply(ctx, held, client.FieldOwner(v1alpha1.FieldManager), client.ForceOwnership)
		h.checkCluster(ctx, "the Lease in "+namespace, err)
		renewed = renewed && err == nil
	}
	return renewed
}

func (h *Host) lease() client.Object {
	return &coordinationv1.Lease{
		TypeMeta:   metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"},
		ObjectMeta: metav1.ObjectMeta{Namespace: h.Namespaces[0], Name: v1alpha1.HostLeaseName(h.Name)},
	}
}

// Fence takes the endpoints of hosts whose Lease has lapsed out of service. Every watch runs one.
type Fence struct {
	Client client.Client
	// Namespace is empty for all.
	Namespace string
	Log       *slog.Logger
	// OnChange, if set, hears of each host's EndpointSlice that has changed.
	OnChange func(client.Object)
	// OnResult, if set, hears what kept each Check from its job, or nil. Without it, only a failed write is logged.
	OnResult func(error)

	// outage is when the API server last failed to answer.
	outage   time.Time
	versions map[client.ObjectKey]*discoveryv1.EndpointSlice
}

// Check looks once.
func (f *Fence) Check(ctx context.Context) {
	err := f.check(ctx)
	if f.OnResult != nil {
		f.OnResult(err)
	}
}

func (f *Fence) check(ctx context.Context) error {
	var slots discoveryv1.EndpointSliceList
	var leases coordinationv1.LeaseList
	ofHosts := []client.ListOption{client.InNamespace(f.Namespace), client.HasLabels{v1alpha1.LabelHost}}
	ctx, cancel := context.WithTimeout(ctx, longestSilence)
	defer cancel()
	err := f.Client.List(ctx, &slots, ofHosts...)
	if err == nil && len(slots.Items) > 0 {
		err = f.Client.List(ctx, &leases, ofHosts...)
	}
	if err != nil {
		f.outage = time.Now()
		return err
	}
	f.noteChanges(slots.Items)
	// After an outage of the API server every Lease looks lapsed, until its host has had time to renew.
	for i := range leases.Items {
		if spec := &leases.Items[i].Spec; !lease.End(&leases.Items[i]).IsZero() && spec.RenewTime.Time.Before(f.outage) {
			spec.RenewTime.Time = f.outage
		}
	}
	var failures error
	for i := range slots.Items {
		slot := &slots.Items[i]
		host := slot.Labels[v1alpha1.LabelHost]
		if !status.InService(slot) || status.HostAlive(leases.Items, slot.Namespace, host) {
			continue
		}
		err := takeOutOfService(ctx, f.Client, slot)
		if err == nil || f.OnResult == nil {
			f.Log.Warn("a host's Lease has lapsed; taking its endpoint out of service",
				"host", host, "endpoint", slot.Namespace+"/"+slot.Name, "error", err)
		}
		if !apierrors.IsConflict(err) {
			failures = errors.Join(failures, client.IgnoreNotFound(err))
		}
	}
	return failures
}

func (f *Fence) noteChanges(slots []discoveryv1.EndpointSlice) {
	if f.OnChange == nil {
		return
	}
	before := f.versions
	f.versions = map[client.ObjectKey]*discoveryv1.EndpointSlice{}
	for i := range slots {
		key := client.ObjectKeyFromObject(&slots[i])
		f.versions[key] = &slots[i]
		if before[key] == nil || before[key].ResourceVersion != slots[i].ResourceVersion {
			f.OnChange(&slots[i])
		}
		delete(before, key)
	}
	for _, gone := range before {
		f.OnChange(gone)
	}
}

func takeOutOfService(ctx context.Context, c client.Writer, slot *discoveryv1.EndpointSlice) error {
	slot = slot.DeepCopy()
	for i := range slot.Endpoints {
		slot.Endpoints[i].Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(false)}
	}
	return c.Update(ctx, slot)
}
