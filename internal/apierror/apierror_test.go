package apierror_test

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/apierror"
)

func TestDenialIsToldFromValidation(t *testing.T) {
	const (
		policy  = `ValidatingAdmissionPolicy 'p' with binding 'b' denied request`
		webhook = `admission webhook "w.example" denied the request`
	)
	for _, c := range []struct {
		kind, message string
		denial        bool
		explained     string
	}{
		{"Service", `services "s" is forbidden: ` + policy + ": a freeze", true, policy + ": a freeze"},
		{"Service", webhook + ": spec.size: field is\nimmutable", true, webhook + ": spec.size: field is immutable"},
		{"Secret", webhook + ": hunter2 is too short", true, webhook},
		{"Service", "spec.clusterIP: field is immutable", false, "spec.clusterIP: field is immutable"},
	} {
		err := &apierrors.StatusError{ErrStatus: metav1.Status{Reason: metav1.StatusReasonInvalid, Message: c.message}}
		if got := apierror.IsDenial(err); got != c.denial {
			t.Errorf("%q: denial is %v", c.message, got)
		}
		if got := apierror.Explain(v1alpha1.Ref{Kind: c.kind}, err); got != c.explained {
			t.Errorf("%q is explained as %q", c.message, got)
		}
	}
}
