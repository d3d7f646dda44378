package watch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/apply"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/clusters"
	"github.com/llmkube/llmkube/internal/kubecache"
	"github.com/llmkube/llmkube/internal/pause"
	"github.com/llmkube/llmkube/internal/scaling"
	"github.com/llmkube/llmkube/internal/specs"
	"github.com/llmkube/llmkube/internal/status"
	"github.com/llmkube/llmkube/reconcile"
)

const (
	// reportDelay gathers the many small changes of a rollout into one status.
	reportDelay = 500 * time.Millisecond
	// stuckPoll is how often a pod that is not ready is looked at, as its events wake nobody.
	stuckPoll = 15 * time.Second

	phasePending     apply.Phase = "Pending"
	reasonCopyFailed string      = "CopyFailed"
)

func hashOf(value any) string {
	text, _ := json.Marshal(value) // It came as JSON, or is meant to go as JSON.
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

// report describes one spec: in the log, in metrics and, for a custom resource, in its status.
func (c *controller) report(ctx context.Context, key v1alpha1.Ref) (time.Duration, error) {
	r, unusable := c.recordOf(key)
	if unusable != nil || !specs.IsSpec(key) || r.version == "" && r.err == nil {
		c.phases.Delete(key)
		return 0, nil //nolint:nilerr // Its pass has yet to run, or it is gone.
	}
	// Getting servers started matters more than saying so, for a while.
	for patience := time.Now().Add(time.Second); !c.passes.Idle() && time.Now().Before(patience) && pause.For(ctx, 50*time.Millisecond); {
		continue
	}
	seen, err := c.observe(ctx, key, r)
	if err != nil {
		return 0, err
	}
	state := string(seen.Phase) + " " + seen.Reason
	if before, _ := c.phases.Swap(key, state); before != state && r.err == nil && seen.Object.Name != "" {
		c.log.Info("service is "+string(seen.Phase), "spec", key.String(), "reason", seen.Reason, "detail", seen.Message)
		if seen.Phase == apply.PhaseFailed && (r.serves != "" || seen.Object.Kind == "Job") { // A Model only echoes its services.
			c.Metrics.Failures.WithLabelValues(c.cluster, seen.Reason).Inc()
		}
	}
	if stored, ok := c.source.(*storedSpecs); ok {
		err = stored.writeStatus(ctx, key, r, seen)
	}
	var due time.Duration
	var tendErr error
	if r.serves != "" {
		due, tendErr = scaling.Pods{Cluster: status.Observer(c.access), BudgetRetry: c.Timing.Incomplete, Log: c.log}.Tend(ctx, seen)
	}
	switch {
	case seen.Phase == apply.PhaseFailed:
		due = reconcile.SourceRetry
	case seen.Phase == apply.PhaseProgressing && seen.Reason != "Pending":
		due = min(cmp.Or(due, stuckPoll), stuckPoll)
	}
	return due, errors.Join(err, tendErr)
}

// observe returns the state of what a spec runs, or of the Model's weights.
func (c *controller) observe(ctx context.Context, key v1alpha1.Ref, r record) (apply.Status, error) {
	// Without pods' logs, since a status that counted bytes would be written all the time.
	quiet := apply.Cluster{Client: c.cache}
	var statuses []apply.Status
	var err error
	if r.serves != "" {
		statuses, err = quiet.Observe(ctx, key.Namespace, r.serves)
	} else if key.Kind == v1alpha1.KindModel {
		statuses, err = quiet.ObservePrefetch(ctx, key.Namespace, key.Name)
	}
	if stored, ok := c.source.(*storedSpecs); ok && key.Kind == v1alpha1.KindModel {
		for _, user := range stored.usersOf(key) {
			served, _ := quiet.Observe(ctx, key.Namespace, user.GetName())
			statuses = append(slices.DeleteFunc(served, func(s apply.Status) bool { return !s.SourceFailed() }), statuses...)
		}
	}
	seen := append(apply.Masked(statuses, diff.NewMask(nil)), apply.Status{Phase: apply.PhaseReady})[0]
	if seen.SourceFailed() {
		seen.Reason = reasonCopyFailed
	}
	switch reason := reasonOf(r.err); {
	case reason == string(v1alpha1.ClassTransient) && seen.Object.Name != "":
	case r.err != nil:
		seen.Phase, seen.Reason, seen.Message = apply.PhaseFailed, reason, r.said
		if reason == string(v1alpha1.ClassIncomplete) || reason == string(v1alpha1.ClassTransient) {
			seen.Phase = phasePending
		}
	case r.waiting != "":
		seen.Reason, seen.Message = r.waitingReason, r.waiting
		if r.waitingReason != reasonContested {
			seen.Phase = apply.PhaseProgressing
		}
	}
	return seen, err
}

// writeStatus writes only a status that differs, and an Event only for a new phase.
func (s *storedSpecs) writeStatus(ctx context.Context, key v1alpha1.Ref, r record, seen apply.Status) error {
	resource := s.get(key)
	if resource == nil || resource.GetGeneration() != r.generation {
		return nil // The pass for this generation will ask for another report.
	}
	var before v1alpha1.Status
	if content, ok := resource.Object["status"].(map[string]any); ok {
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &before) // What does not fit is overwritten.
	}
	status := v1alpha1.Status{
		Phase: string(seen.Phase), ObservedGeneration: r.generation, SpecHash: hashOf(resource.Object["spec"]), Conditions: slices.Clone(before.Conditions),
	}
	if r.serves != "" {
		status.Endpoint, status.Replicas, status.ReadyReplicas = seen.Endpoint, seen.Desired, seen.Ready
		status.Selector = labels.Set(v1alpha1.Selector(r.serves)).String()
	}
	degraded := seen.Phase == apply.PhaseFailed || seen.Reason == reasonContested
	for _, condition := range []metav1.Condition{
		{Type: "Ready", Status: truth(seen.Phase == apply.PhaseReady), Reason: cmp.Or(seen.Reason, status.Phase), Message: seen.Message},
		{Type: "Degraded", Status: truth(degraded), Reason: map[bool]string{true: seen.Reason, false: "AsExpected"}[degraded], Message: map[bool]string{true: seen.Message}[degraded]},
	} {
		condition.ObservedGeneration, condition.Message = r.generation, condition.Message[:min(len(condition.Message), 2000)]
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	if reflect.DeepEqual(status, before) {
		return nil
	}
	patch, err := json.Marshal([]map[string]any{{"op": "add", "path": "/status", "value": status}})
	if err != nil {
		return err
	}
	written := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	written.SetGroupVersionKind(resource.GroupVersionKind())
	if err := s.cache.Status().Patch(ctx, written, client.RawPatch(types.JSONPatchType, patch), client.FieldOwner(v1alpha1.FieldManager)); err != nil {
		return client.IgnoreNotFound(err)
	}
	store, _ := s.stores.Load(key.Kind)
	store.(*kubecache.Store).Await(ctx, written)
	for _, used := range specs.Uses(resource) {
		s.reports.Add(used, 0)
	}
	if wasDegraded := meta.IsStatusConditionTrue(before.Conditions, "Degraded"); degraded != wasDegraded || status.Phase != before.Phase && r.serves != "" {
		s.announce(ctx, resource, seen, degraded)
	}
	return nil
}

func truth(holds bool) metav1.ConditionStatus {
	return map[bool]metav1.ConditionStatus{true: metav1.ConditionTrue, false: metav1.ConditionFalse}[holds]
}

func (s *storedSpecs) announce(ctx context.Context, resource *unstructured.Unstructured, seen apply.Status, degraded bool) {
	kind, reason := corev1.EventTypeNormal, string(seen.Phase)
	if degraded {
		kind, reason = corev1.EventTypeWarning, seen.Reason
	}
	if err := clusters.Announce(ctx, s.cache, resource, kind, reason, cmp.Or(seen.Message, seen.Endpoint, reason)); err != nil {
		s.log.Warn("cannot record an Event", "error", err)
	}
}
