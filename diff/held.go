package diff

import (
	"context"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/applyset"
	"github.com/llmkube/llmkube/internal/lease"
)

// checkWatches refuses to change the members of a set that a running watch would change back.
func (p *planner) checkWatches(ctx context.Context) error {
	sets := map[string]bool{}
	for _, it := range p.items {
		if it.Action == Unchanged || p.options.Looping || p.previewsForeign() {
			continue
		}
		if p.set != nil {
			sets[p.options.Namespace+"/"+p.options.Set] = true
		}
		if it.live != nil && it.live.GetAnnotations()[applyset.AnnotationSet] != "" {
			sets[it.live.GetAnnotations()[applyset.AnnotationSet]] = true
		}
	}
	for set := range sets {
		namespace, name, _ := strings.Cut(set, "/")
		var held coordinationv1.Lease
		err := p.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: SetRecordName(name)}, &held)
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return err
		}
		if time.Now().Before(lease.End(&held)) {
			p.block(v1alpha1.Ref{Kind: "set", Namespace: namespace, Name: name},
				"is held by llmkube watch on "+*held.Spec.HolderIdentity, "change the specs where it reads them, or stop it")
		}
	}
	return nil
}
