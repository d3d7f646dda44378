package diff

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/apierror"
	"github.com/llmkube/llmkube/internal/lease"
	"github.com/llmkube/llmkube/internal/ownership"
)

// Lapses returns when a Lease ends unless it is renewed. It is the zero time for one that nobody holds.
//
// Deprecated: It has no part in planning. Add the Lease's duration to its renewal time.
func Lapses(held *coordinationv1.Lease) time.Time { return lease.End(held) }

// Fold makes the fields of some managers llmkube's, in the object's managedFields.
//
// Deprecated: It is a step of adoption, which apply.Run takes for each Steps.Fold.
func Fold(object client.Object, managers []string) error { return ownership.Fold(object, managers) }

// Explain shortens the API server's error about an object, and keeps a Secret's values out of it.
//
// Deprecated: A plan's problems and the errors of apply.Run are explained already.
func Explain(object v1alpha1.Ref, err error) string { return apierror.Explain(object, err) }

// OperatorManager is the name under which the LLMKube operator writes.
//
// Deprecated: Many controllers write under this name. The operator is known by its owner reference.
const OperatorManager = ownership.OperatorManager
