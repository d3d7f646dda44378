package diff

import (
	"context"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/downloader"
)

// readPrefetchScripts looks for the ConfigMaps of prefetch Jobs that are no longer wanted. It asks only
// where such a Job or its claim is left, so that a Model with nothing to do costs no further request.
func (p *planner) readPrefetchScripts(ctx context.Context) error {
	if !p.listsByOwner() {
		return nil
	}
	owners := sets.New[owner]()
	for ref, object := range p.live {
		found, _ := ownerOf(object)
		if found.label == v1alpha1.LabelPrefetch && p.desired[ref] == nil && mayHaveLeftAScript(object) {
			owners.Insert(found)
		}
	}
	for found := range owners {
		in := scope{corev1.SchemeGroupVersion.WithKind("ConfigMap"), found.namespace, typed}
		if err := p.list(ctx, in, p.keep, client.MatchingLabels{found.label: found.name}); err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	return nil
}

func mayHaveLeftAScript(object client.Object) bool {
	job, isJob := object.(*batchv1.Job)
	isScript := func(volume corev1.Volume) bool { return volume.Name == downloader.ScriptVolume }
	return !isJob || slices.ContainsFunc(job.Spec.Template.Spec.Volumes, isScript)
}
