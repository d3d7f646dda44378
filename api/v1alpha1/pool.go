package v1alpha1

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/llmkube/llmkube/internal/suggest"
)

// ModelPool lets services take turns on the same GPUs. It acts from render revision 2.
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name=Default,type=string,JSONPath=.spec.default
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
type ModelPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ModelPoolSpec `json:"spec"`
}

// ModelPoolSpec says who takes turns, and how.
type ModelPoolSpec struct {
	// At most one of them runs, with one replica.
	Members []PoolMember `json:"members"`
	// The member that runs before any is asked for. Default: none.
	Default string `json:"default,omitempty"`
	// What an idle member does: stay (`sticky`, the default), give way to `default` (`reclaim`), or stop (`reclaim-down`).
	// +kubebuilder:validation:Enum=sticky;reclaim;reclaim-down
	SwapPolicy string `json:"swapPolicy,omitempty"`
	// The idleness after which it does so. Default `300s`.
	ReclaimAfter *metav1.Duration `json:"reclaimAfter,omitempty"`
	// Longest wait of a request for its member's turn. Default `300s`.
	SwapBudget *metav1.Duration `json:"swapBudget,omitempty"`
	// No effect: each member asks for its own.
	GPU *int32 `json:"gpu,omitempty"`
	// No effect: each member has its own.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
}

// PoolMember is one service of a pool.
type PoolMember struct {
	// An InferenceService in the same namespace.
	InferenceServiceRef corev1.LocalObjectReference `json:"inferenceServiceRef"`
}

// PoolLeaseName names the Lease in which routers agree on whose turn it is.
func PoolLeaseName(pool string) string { return pool + "-pool" }

// Ref names the ModelPool.
func (p *ModelPool) Ref() Ref { return specRef(KindModelPool, &p.ObjectMeta) }

// MemberNames lists its services.
func (p *ModelPool) MemberNames() (names []string) {
	for _, member := range p.Spec.Members {
		names = append(names, member.InferenceServiceRef.Name)
	}
	return names
}

// Validate returns what is wrong with the ModelPool on its own.
func (p *ModelPool) Validate() Problems {
	var problems Problems
	report, spec, names := problems.About(p.Ref()), &p.Spec, p.MemberNames()
	if checkMetadata(report, &p.ObjectMeta) {
		checkName(report, "metadata.name", PoolLeaseName(p.Name))
	}
	checkConstraints(report, KindModelPool, spec)
	checkDuration(report, "spec.reclaimAfter", spec.ReclaimAfter)
	checkDuration(report, "spec.swapBudget", spec.SwapBudget)
	for i, name := range names {
		field := fmt.Sprintf("spec.members[%d].inferenceServiceRef.name", i)
		if checkName(report, field, name); slices.Contains(names[:i], name) {
			report.Error(field, "is listed twice", "remove one")
		}
	}
	switch {
	case spec.Default != "" && !slices.Contains(names, spec.Default):
		report.Error("spec.default", "is no member", cmp.Or(suggest.DidYouMean(spec.Default, names), "add it to members"))
	case spec.SwapPolicy == "reclaim" && spec.Default == "":
		report.Error("spec.swapPolicy", "needs a default to go back to", "name one, or use reclaim-down")
	case spec.SwapPolicy == "reclaim-down" && spec.Default != "":
		report.Error("spec.default", "would never stay with swapPolicy reclaim-down", "remove it, or use reclaim")
	case spec.ReclaimAfter != nil && cmp.Or(spec.SwapPolicy, "sticky") == "sticky":
		report.Warn("spec.reclaimAfter", "has no effect with swapPolicy sticky", "remove it")
	}
	if spec.GPU != nil {
		report.Warn("spec.gpu", "has no effect, as each member asks for its own", "remove it")
	}
	if spec.NodeSelector != nil {
		report.Warn("spec.nodeSelector", "has no effect", "set it on the members")
	}
	return problems
}
