package host

import (
	"context"
	"errors"
	"runtime"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/apply"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/panics"
	"github.com/llmkube/llmkube/reconcile"
	"github.com/llmkube/llmkube/render"
)

const specSuffix = "-metal"

// pass brings one service's process and endpoint in line with its ConfigMap.
func (h *Host) pass(ctx context.Context, key types.NamespacedName) (time.Duration, error) {
	cached := h.cached.Load()
	if cached == nil {
		return 0, nil
	}
	began, configMap := time.Now(), &corev1.ConfigMap{}
	name := types.NamespacedName{Namespace: key.Namespace, Name: key.Name + specSuffix}
	if err := (*cached).Get(ctx, name, configMap); client.IgnoreNotFound(err) != nil {
		return 0, err
	}
	text := configMap.Data[v1alpha1.HostSpecKey]
	spec, refusal := v1alpha1.ParseHostSpec(text)
	replicas := int32(0)
	switch s := h.find(key); {
	case refusal == nil && labels.SelectorFromSet(spec.Service.NodeSelector).Matches(labels.Set(h.ownLabels())):
		replicas = min(spec.Replicas(), maxReplicas)
	case refusal != nil && configMap.UID != "" && s != nil:
		replicas = maxReplicas // An unreadable edit leaves what runs as it is.
	}
	s, err := h.claim(ctx, *cached, key, configMap, replicas)
	var retry error
	if s != nil && err == nil {
		if refusal == nil {
			refusal = h.accept(ctx, s, spec, text)
		}
		s.refuse(spec, refusal)
		if _, invalid := errors.AsType[v1alpha1.Problems](refusal); !invalid && spec != nil {
			retry = refusal
		}
		err = h.publish(ctx, *cached, s, configMap)
	}
	h.checkSlot(ctx, key, err)
	err = errors.Join(err, retry)
	result := "unchanged"
	if err != nil {
		result = "error"
	}
	h.Metrics.Pass("", result, began)
	return 0, err
}

// accept returns why a spec will not be run. A panic is such a reason, so that it shows in the service's status.
func (h *Host) accept(ctx context.Context, s *service, spec *v1alpha1.HostSpec, text string) (err error) {
	defer func() { h.panics.Report(s.key.String(), err) }()
	defer panics.Recover(&err)
	source := reconcile.Specs{Input: render.HostInput(s.key.Namespace, s.key.Name, spec)}
	process := &target{host: h, service: s, spec: spec, text: text}
	_, err = reconcile.Pass(ctx, source, process, reconcile.Options{Until: reconcile.Apply})
	return err
}

func (h *Host) ownLabels() map[string]string {
	builtIn := labels.Set{
		corev1.LabelHostname: h.Name, corev1.LabelOSStable: runtime.GOOS, corev1.LabelArchStable: runtime.GOARCH,
	}
	return labels.Merge(builtIn, h.Labels)
}

func (h *Host) find(key types.NamespacedName) *service {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.services[key]
}

// target is the reconcile.Target of one service on this host.
type target struct {
	host    *Host
	service *service
	spec    *v1alpha1.HostSpec
	text    string
}

func (t *target) Plan(context.Context, diff.Desired) (*diff.Plan, error) {
	server := v1alpha1.Ref{Kind: "server", Namespace: t.service.key.Namespace, Name: t.service.key.Name}
	change := diff.Change{Object: server, Action: diff.Update}
	if t.service.snapshot().Spec == t.text {
		change.Action = diff.Unchanged
	}
	return &diff.Plan{Changes: []diff.Change{change}, Problems: t.host.checkTrust(t.spec)}, nil
}

// Apply stores the new spec, and only then lets the service act on it.
func (t *target) Apply(_ context.Context, plan *diff.Plan) (apply.Result, error) {
	if !plan.HasChanges() {
		return apply.Result{}, nil
	}
	if err := t.host.store(t.service, func(state *serviceState) { state.Spec = t.text }); err != nil {
		return apply.Result{}, err
	}
	t.service.want(t.spec)
	return apply.Result{Done: []apply.Event{{Object: plan.Changes[0].Object, Action: diff.Update}}}, nil
}
