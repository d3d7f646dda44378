package diff

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/diff/internal/fields"
	"github.com/llmkube/llmkube/internal/ownership"
)

const (
	// OperatorManager is the name under which the LLMKube operator writes.
	OperatorManager = "manager"
	// operatorCache is the claim that the operator shares among a namespace's services.
	operatorCache = "llmkube-model-cache"
)

// owner is the service, or the prefetched Model, that rendered objects belong to.
type owner struct{ namespace, label, name string }

func ownerOf(object metav1.Object) (owner, bool) {
	labels := object.GetLabels()
	if !v1alpha1.IsRendered(labels) {
		return owner{}, false
	}
	label := v1alpha1.LabelService
	if labels[label] == "" {
		label = v1alpha1.LabelPrefetch
	}
	return owner{object.GetNamespace(), label, labels[label]}, true
}

func (o owner) service() string {
	if o.label != v1alpha1.LabelService {
		return ""
	}
	return o.name
}

func (o owner) mayHave(kind string) bool {
	if kind == "ServiceAccount" || kind == "Role" || kind == "RoleBinding" {
		return strings.HasSuffix(o.name, v1alpha1.RouterSuffix)
	}
	return kind == "PersistentVolumeClaim" || (kind == "Job") == (o.label == v1alpha1.LabelPrefetch)
}

// checkOwnership reports whether llmkube may write a live object, and plans its adoption if need be.
func (p *planner) checkOwnership(it *item) bool {
	live := it.live
	if live.GetDeletionTimestamp() != nil {
		p.refuse(v1alpha1.ClassTransient, it.Object, "is being deleted", "apply again when it is gone")
		return false
	}
	rival := rivalController(it)
	var reason string
	switch member := live.GetLabels()[labelPartOf]; {
	case rival != nil:
		reason = fmt.Sprintf("is controlled by %s %s", rival.Kind, rival.Name)
	case !ownership.Applied(live):
		reason = "exists, and llmkube has never applied it"
	case member != "" && p.set != nil && member != p.set.id:
		reason = "belongs to another set"
		if name := live.GetAnnotations()[annotationSet]; name != "" {
			reason = "belongs to the set " + name
		}
	case !p.options.Adopt || !fields.Wrote(live.GetManagedFields(), OperatorManager, it.Steps.Desired.Object):
		return true
	}
	managers := live.GetManagedFields()
	if !p.options.Adopt {
		if others := fields.Managers(managers, ""); len(others) > 0 && (rival != nil || !ownership.Applied(live)) {
			reason += " (written by " + strings.Join(others, ", ") + ")"
		}
		p.refuse(v1alpha1.ClassBlocked, it.Object, reason, "stop the other writer, then take it over with --adopt")
		return false
	}
	it.Action = Adopt
	if !ownership.Applied(live) || rival != nil && !ownership.SetOwner(live, v1alpha1.FieldManager, rival.UID) || reason == "" {
		it.Steps.Fold = fields.Creators(managers, it.Steps.Desired.Object)
	}
	if len(it.Steps.Fold) > 0 {
		it.Notes = append(it.Notes, "takes over the fields of "+strings.Join(it.Steps.Fold, " and "))
	}
	p.checkOperatorCache(it)
	return true
}

// rivalController returns a controlling owner that llmkube neither wants nor put there.
func rivalController(it *item) *metav1.OwnerReference {
	controller := metav1.GetControllerOfNoCopy(it.live)
	if controller == nil {
		return nil
	}
	wanted := metav1.GetControllerOf(it.Steps.Desired)
	switch ours := ownership.SetOwner(it.live, v1alpha1.FieldManager, controller.UID); {
	case wanted != nil && wanted.Kind == controller.Kind && wanted.Name == controller.Name && ownership.Applied(it.live):
		return nil
	case wanted == nil && ours && ptr.Deref(controller.BlockOwnerDeletion, true):
		return nil // An adoption was interrupted. The references of a watch never block deletion.
	}
	return controller
}

func (it *item) folds(manager string) bool { return slices.Contains(it.Steps.Fold, manager) }

// owns reports whether a field of the live object's spec is llmkube's, or is about to be.
func (it *item) owns(field string) bool {
	return fields.OwnsSpecField(it.live.GetManagedFields(), append([]string{v1alpha1.FieldManager}, it.Steps.Fold...), field)
}

// checkRival stops a fight with a controller, which unlike a person would undo the change at once.
func (p *planner) checkRival(it *item) {
	if slices.ContainsFunc(it.Overruled, func(o Overruled) bool { return o.Manager == OperatorManager }) {
		p.refuse(v1alpha1.ClassBlocked, it.Object, `was rewritten by the controller "`+OperatorManager+`", probably the LLMKube operator`,
			"stop that controller, then take the object back with --adopt")
	}
}

// checkOperatorCache keeps an adoption from silently leaving downloaded weights behind.
func (p *planner) checkOperatorCache(it *item) {
	live, ok := it.live.(*appsv1.Deployment)
	if ok && cacheClaim(&live.Spec.Template.Spec) == operatorCache && v1alpha1.ServingOf(it.Steps.Desired.GetAnnotations()).DefaultCache {
		p.refuse(v1alpha1.ClassBlocked, it.Object, "keeps its weights on the operator's claim "+operatorCache+", and would fetch them again",
			"keep them with `spec: {cache: {claimName: "+operatorCache+"}}` in a Config in "+v1alpha1.ConfigFileName+", or choose with the service's modelCache")
	}
}

// checkOperator refuses to adopt from an operator that still runs.
func (p *planner) checkOperator(ctx context.Context) error {
	if !slices.ContainsFunc(p.items, func(it *item) bool { return it.folds(OperatorManager) }) {
		return nil
	}
	var operators appsv1.DeploymentList
	err := p.client.List(ctx, &operators, client.MatchingLabels{"app.kubernetes.io/name": "llmkube", "control-plane": "controller-manager"})
	if apierrors.IsForbidden(err) {
		return nil // Package apply still notices an operator that answers.
	}
	for _, operator := range operators.Items {
		if operator.Status.Replicas == 0 && operator.Spec.Replicas != nil && *operator.Spec.Replicas == 0 {
			continue
		}
		ref := v1alpha1.Ref{Group: "apps", Kind: "Deployment", Namespace: operator.Namespace, Name: operator.Name}
		p.block(ref, "the LLMKube operator is still running, and would undo the adoption",
			fmt.Sprintf("stop it first: kubectl -n %s scale deployment %s --replicas 0", operator.Namespace, operator.Name))
	}
	return err
}
