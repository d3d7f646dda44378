package host

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/status"
)

// A replica's slot is an EndpointSlice with a numbered name. The API server lets only one
// host create or take each, so no more servers run than there are slots.

const maxReplicas = 10

func slotName(service string, number int32) string {
	return fmt.Sprintf("%s%s-%d", service, specSuffix, number)
}

// claim returns the service if this host holds one of its slots, taking one if it can. It stops the service if not.
func (h *Host) claim(
	ctx context.Context, cached client.Reader, key types.NamespacedName, spec *corev1.ConfigMap, replicas int32,
) (*service, error) {
	var taken discoveryv1.EndpointSliceList
	list := func(from client.Reader) error {
		return from.List(ctx, &taken, client.InNamespace(key.Namespace),
			client.MatchingLabels{v1alpha1.LabelService: key.Name}, client.HasLabels{v1alpha1.LabelHost})
	}
	var names []string
	for number := range replicas {
		names = append(names, slotName(key.Name, number))
	}
	mine := func(slice discoveryv1.EndpointSlice) bool { return slice.Labels[v1alpha1.LabelHost] == h.Name }
	s, err := h.find(key), list(cached)
	// The cache may not show yet what this host has just taken.
	if err == nil && s != nil && s.holdsSlot() && !slices.ContainsFunc(taken.Items, mine) {
		err = list(h.direct)
	}
	if err != nil {
		return nil, err
	}
	var held string
	for _, slice := range taken.Items {
		if mine(slice) && held == "" && slices.Contains(names, slice.Name) {
			held = slice.Name
		} else if mine(slice) {
			unchanged := client.Preconditions{ResourceVersion: &slice.ResourceVersion}
			err = errors.Join(err, client.IgnoreNotFound(h.direct.Delete(ctx, &slice, unchanged)))
		}
	}
	// A host that has just failed leaves the slot to whoever took it.
	resting := s != nil && s.resting() && len(names) > 0
	if held == "" && err == nil && !resting {
		held, err = h.take(ctx, key, spec, names, taken.Items)
	}
	switch {
	case err != nil:
		return nil, err
	case held == "" && s != nil:
		return nil, h.dismiss(s, resting)
	case held == "":
		return nil, nil
	}
	s = h.adopt(ctx, key)
	s.setSlot(held, spec.UID)
	return s, nil
}

// take returns the name of a slot that was free, abandoned or given up, or "".
func (h *Host) take(
	ctx context.Context, key types.NamespacedName, spec *corev1.ConfigMap, names []string, taken []discoveryv1.EndpointSlice,
) (string, error) {
	for _, name := range names {
		slot := h.slice(key, name, spec, v1alpha1.HostStatus{Reason: "Pending", Message: "starting"}, 0)
		i := slices.IndexFunc(taken, func(slice discoveryv1.EndpointSlice) bool { return slice.Name == name })
		var err error
		switch {
		case i < 0:
			err = h.direct.Create(ctx, slot)
		case v1alpha1.HostStatusOf(taken[i].Annotations).Failed && !status.InService(&taken[i]), h.abandoned(ctx, &taken[i]):
			slot.ResourceVersion = taken[i].ResourceVersion
			err = h.direct.Update(ctx, slot)
		default:
			continue
		}
		if err == nil {
			return name, nil
		}
		if !apierrors.IsAlreadyExists(err) && !apierrors.IsConflict(err) {
			return "", err
		}
	}
	return "", nil
}

// abandoned reports a slot whose host is gone, and not merely as cut off as this one was a moment ago.
func (h *Host) abandoned(ctx context.Context, slot *discoveryv1.EndpointSlice) bool {
	since := h.connectedSince.Load()
	var leases coordinationv1.LeaseList
	return !status.InService(slot) && since != 0 && time.Since(time.Unix(0, since)) > h.LeaseDuration &&
		h.direct.List(ctx, &leases, client.InNamespace(slot.Namespace), client.HasLabels{v1alpha1.LabelHost}) == nil &&
		!status.HostAlive(leases.Items, slot.Namespace, slot.Labels[v1alpha1.LabelHost])
}

// slice describes a slot. It has an endpoint only with a port.
func (h *Host) slice(
	key types.NamespacedName, name string, spec *corev1.ConfigMap, status v1alpha1.HostStatus, port int32,
) *discoveryv1.EndpointSlice {
	status.Version = v1alpha1.HostFormatVersion
	said, _ := json.Marshal(status)
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: key.Namespace, Name: name, Annotations: map[string]string{v1alpha1.AnnotationHostStatus: string(said)},
			Labels: map[string]string{
				discoveryv1.LabelServiceName: v1alpha1.ServiceName(key.Name),
				discoveryv1.LabelManagedBy:   v1alpha1.GroupVersion.Group,
				v1alpha1.LabelService:        key.Name, v1alpha1.LabelHost: h.Name,
			},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: spec.Name, UID: spec.UID}},
		},
		AddressType: discoveryv1.AddressTypeIPv6,
	}
	if h.IP.Is4() {
		slice.AddressType = discoveryv1.AddressTypeIPv4
	}
	if port != 0 {
		slice.Ports = []discoveryv1.EndpointPort{{Name: new("http"), Port: &port, Protocol: new(corev1.ProtocolTCP)}}
		ready := discoveryv1.EndpointConditions{Ready: new(true)}
		slice.Endpoints = []discoveryv1.Endpoint{{Addresses: []string{h.IP.String()}, Conditions: ready}}
	}
	return slice
}

// publish writes a service's slot, if it says something else.
func (h *Host) publish(ctx context.Context, cached client.Reader, s *service, spec *corev1.ConfigMap) error {
	name, status, port := s.published()
	// With no Lease in force, the next watch would take the endpoint out again at once.
	if h.connectedSince.Load() == 0 && port != 0 {
		return nil
	}
	var live discoveryv1.EndpointSlice
	err := cached.Get(ctx, types.NamespacedName{Namespace: s.key.Namespace, Name: name}, &live)
	if err != nil || live.Labels[v1alpha1.LabelHost] != h.Name {
		return client.IgnoreNotFound(err) // Its arrival in the cache starts another pass.
	}
	wanted := h.slice(s.key, name, spec, status, port)
	said := wanted.Annotations[v1alpha1.AnnotationHostStatus]
	sameAddress := reflect.DeepEqual(live.Endpoints, wanted.Endpoints) && reflect.DeepEqual(live.Ports, wanted.Ports)
	if sameAddress && live.Annotations[v1alpha1.AnnotationHostStatus] == said {
		return nil
	}
	live.Endpoints, live.Ports, live.OwnerReferences = wanted.Endpoints, wanted.Ports, wanted.OwnerReferences
	metav1.SetMetaDataAnnotation(&live.ObjectMeta, v1alpha1.AnnotationHostStatus, said)
	if err := h.direct.Update(ctx, &live); !apierrors.IsConflict(err) {
		return err
	}
	return nil
}

// leave takes this host's endpoints out of service at a clean stop. It keeps the slots, in case it is only a restart.
func (h *Host) leave(ctx context.Context) {
	for _, s := range h.all() {
		name, _, _ := s.published()
		slot := &discoveryv1.EndpointSlice{}
		name = cmp.Or(name, slotName(s.key.Name, 0))
		err := h.direct.Get(ctx, types.NamespacedName{Namespace: s.key.Namespace, Name: name}, slot)
		if err == nil && slot.Labels[v1alpha1.LabelHost] == h.Name {
			err = takeOutOfService(ctx, h.direct, slot)
		}
		if client.IgnoreNotFound(err) != nil {
			h.Log.Warn("cannot withdraw an endpoint; it goes when the Lease lapses", "service", s.key.String(), "error", err)
		}
	}
}
