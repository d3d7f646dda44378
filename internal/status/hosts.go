package status

import (
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/lease"
)

// HostAlive reports whether a Metal host's Lease, among some, is in force.
func HostAlive(leases []coordinationv1.Lease, namespace, host string) bool {
	return slices.ContainsFunc(leases, func(held coordinationv1.Lease) bool {
		return held.Namespace == namespace && held.Name == v1alpha1.HostLeaseName(host) && time.Now().Before(lease.End(&held))
	})
}

// InService reports whether a host's EndpointSlice gets requests.
func InService(slice *discoveryv1.EndpointSlice) bool {
	return slices.ContainsFunc(slice.Endpoints, func(endpoint discoveryv1.Endpoint) bool {
		return endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready
	})
}

// ofHosts sums up what the Metal hosts say of a service.
func (o *observation) ofHosts(ctx context.Context, configMap *corev1.ConfigMap) Status {
	status := Status{
		Object: v1alpha1.Ref{Kind: "ConfigMap", Namespace: configMap.Namespace, Name: configMap.Name}, Phase: PhaseProgressing,
		Service: configMap.Labels[v1alpha1.LabelService], Model: configMap.Labels[v1alpha1.LabelModel],
		Runtime: configMap.Labels[v1alpha1.LabelRuntime],
	}
	spec, err := v1alpha1.ParseHostSpec(configMap.Data[v1alpha1.HostSpecKey])
	if err != nil {
		finding{reason: "InvalidSpec", message: err.Error(), rank: hopeless}.fill(&status)
		return status
	}
	status.Desired = spec.Replicas()
	if status.Desired == 0 {
		status.Phase = PhaseStopped
		if spec.Service.Suspend {
			status.Phase = PhaseSuspended
		}
		return status
	}
	var replicas discoveryv1.EndpointSliceList
	var leases coordinationv1.LeaseList
	here, ofHosts := client.InNamespace(configMap.Namespace), client.HasLabels{v1alpha1.LabelHost}
	o.list(ctx, &replicas, here, ofHosts, client.MatchingLabels{v1alpha1.LabelService: status.Service})
	o.list(ctx, &leases, here, ofHosts)
	verdict := finding{reason: "NoHost", message: "waiting for a Mac that runs llmkube watch --metal and matches its nodeSelector"}
	for i := range replicas.Items {
		host, said := replicas.Items[i].Labels[v1alpha1.LabelHost], v1alpha1.HostStatusOf(replicas.Items[i].Annotations)
		found := finding{reason: said.Reason, message: host + ": " + said.Message, rank: working}
		switch {
		case !HostAlive(leases.Items, configMap.Namespace, host):
			found = finding{reason: "HostLost", message: "host " + host + " has stopped renewing its Lease", rank: stuck}
		case said.Server != spec.Server():
			found.reason, found.message = "Pending", host+": waiting for it to see the change"
		case said.Failed:
			// Another host may yet take its place.
			others := slices.ContainsFunc(leases.Items, func(lease coordinationv1.Lease) bool {
				other := lease.Labels[v1alpha1.LabelHost]
				return other != host && HostAlive(leases.Items, configMap.Namespace, other)
			})
			found.rank = stuck
			if !others || time.Since(lastWrite(&replicas.Items[i])) > patience {
				found.rank = hopeless
			}
		case said.Reason == "" && InService(&replicas.Items[i]):
			status.Ready++
			continue
		case said.Bytes > 0:
			found.download = &Progress{said.Bytes, said.Total}
		}
		if found.outranks(verdict) {
			verdict = found
		}
	}
	if status.Ready >= status.Desired {
		status.Phase = PhaseReady
	} else {
		verdict.fill(&status)
	}
	return status
}

func lastWrite(object client.Object) time.Time {
	last := object.GetCreationTimestamp().Time
	for _, entry := range object.GetManagedFields() {
		if entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}
