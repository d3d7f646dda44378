package diff

import (
	"cmp"
	"fmt"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

// noteRevision explains a restart that no edit of the service's own settings would.
func noteRevision(it *item, c *Consequence) {
	if !c.Restart {
		return
	}
	before, after := v1alpha1.ServingOf(it.before.GetAnnotations()), v1alpha1.ServingOf(it.after.GetAnnotations())
	from, to := cmp.Or(before.Revision, 1), cmp.Or(after.Revision, 1)
	// What llmkube did not render has no revision.
	if before.Version > 0 && from != to {
		c.note(fmt.Sprintf("the pods restart because renderRevision changes from %d to %d", from, to))
	}
}
