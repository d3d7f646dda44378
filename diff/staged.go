package diff

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/rollout/stage"
	"github.com/llmkube/llmkube/internal/rollout/state"
	"github.com/llmkube/llmkube/internal/uses"
)

// judgeRollout says what is done before and after a restart, and what that leaves of its outage.
func (p *planner) judgeRollout(it *item, c *Consequence) {
	r := it.Steps.Rollout
	if r == nil || !r.Restarts {
		return
	}
	before, template := uses.PodOf(it.before), state.Stated(it.after, nil).Pod()
	warm := c.Weights == WeightsNone || c.Weights == WeightsKept
	pulled := r.Stages || len(before.Containers) > 0 && before.Containers[0].Image == template.Spec.Containers[0].Image
	if r.Stages {
		warm = p.judgeStage(it, c, before, template) || warm
	}
	c.OnlyLoad = c.Restart && c.Outage && warm && pulled && it.Action != Replace
	if !r.RollsBack {
		return
	}
	switch downloads := v1alpha1.ServingOf(it.before.GetAnnotations()).Downloads; {
	case it.Action == Replace:
		c.note("a replacement cannot be rolled back")
	case len(downloads) > 0 && cacheClaim(before) == "":
		c.note("a failure is rolled back, which downloads the old weights again, as they are on no claim")
	case len(downloads) > 0 && !warm && !r.Stages:
		c.note("a failure is rolled back, which downloads the old weights again if a full cache had to drop them")
	default:
		c.note("a failure is rolled back")
	}
}

// judgeStage reports whether the stage is sure to fill the cache that the new pod will use.
func (p *planner) judgeStage(it *item, c *Consequence, before *corev1.PodSpec, template *corev1.PodTemplateSpec) (fills bool) {
	c.Staged = []string{"admission", "images"}
	after := &template.Spec
	claim, remote := cacheClaim(after), len(v1alpha1.ServingOf(it.after.GetAnnotations()).Downloads) > 0
	var limits []string
	switch {
	case !remote:
		c.Staged = append(c.Staged, "weights")
	case !stage.Downloads(after):
		c.Staged, limits = append(c.Staged, "source"), append(limits, "the server fetches its own weights")
	case claim == "":
		c.Staged, limits = append(c.Staged, "source"), append(limits, "each pod fetches its own weights")
	case p.takesOnePod(claimRef(it, after)):
		c.Staged, limits = append(c.Staged, "source"), append(limits, "its claim is ReadWriteOncePod, so the new pod fetches the weights")
	case claim != cacheClaim(before):
		c.Staged, limits = append(c.Staged, "weights"), append(limits, "the weights only if the claim can be mounted beside the old pod")
	default:
		c.Staged, fills = append(c.Staged, "weights"), true
	}
	if stage.ChecksArguments(template) {
		c.Staged = append(c.Staged, "arguments")
	} else {
		limits = append(limits, "the arguments are not checked")
	}
	c.note(strings.Join(append([]string{"staged first: " + strings.Join(c.Staged, ", ")}, limits...), "; "))
	return fills
}

// takesOnePod knows only the claims of the input.
func (p *planner) takesOnePod(claim v1alpha1.Ref) bool {
	modes, _ := nested(bodyOf(p.desired[claim]), "spec", "accessModes").([]any)
	return slices.Contains(modes, any(string(corev1.ReadWriteOncePod)))
}
