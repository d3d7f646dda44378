package watch

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/render"
)

// checkHostPaths keeps the right to create a custom resource from being the right to read a node's files.
func checkHostPaths(input render.Input, roots []string) (problems v1alpha1.Problems) {
	check := func(ref v1alpha1.Ref, field, file string) {
		allowed := slices.ContainsFunc(roots, func(root string) bool {
			return strings.HasPrefix(path.Clean(file)+"/", strings.TrimSuffix(path.Clean(root), "/")+"/")
		})
		if !allowed {
			problems.About(ref).Error(field, "is a host path outside those that this cluster allows",
				"use a claim, or ask for --allow-host-path on llmkube watch")
		}
	}
	for _, model := range input.Models {
		if source, err := v1alpha1.ParseSource(model.Spec.Source); err == nil && source.Kind == v1alpha1.SourceLocal {
			weights, _ := model.Spec.Weights()
			// A split model, or one with a projector, has its whole folder mounted.
			if len(weights.Files) > 1 {
				source.Path = weights.Dir
			}
			check(model.Ref(), "spec.source", "/"+source.Path)
		}
	}
	for _, service := range input.Services {
		for i, volume := range service.Spec.ExtraVolumes {
			if volume.HostPath != nil {
				check(service.Ref(), fmt.Sprintf("spec.extraVolumes[%d].hostPath", i), volume.HostPath.Path)
			}
		}
	}
	return problems
}
