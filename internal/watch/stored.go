package watch

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/manifest"
	"github.com/llmkube/llmkube/internal/specs"
	"github.com/llmkube/llmkube/render"
)

// usesIndex finds the resources that refer to another, by its namespace, kind and name.
const usesIndex = "uses"

// storedSpecs are a cluster's custom resources. They are read untyped, so that
// one that cannot be decoded does not hide the rest.
type storedSpecs struct {
	*controller
	// stores holds an indexer for each kind whose CRD has been seen.
	stores sync.Map
	warned bool
}

// watch begins to follow each kind once its CRD exists.
func (s *storedSpecs) watch(ctx context.Context) error {
	for _, kind := range specs.Kinds {
		if _, watched := s.stores.Load(kind); watched {
			continue
		}
		store, err := s.cache.FollowResources(ctx, v1alpha1.GroupVersion.WithKind(kind), toolscache.Indexers{usesIndex: indexUses}, s.onResource)
		switch {
		case err != nil:
			return err
		case store != nil:
			s.stores.Store(kind, store)
			s.passAll(ctx)
		case !s.warned && kind == v1alpha1.KindModel:
			s.warned = true
			s.log.Warn("waiting for the CRDs; `llmkube install --only crds` prints them")
		}
	}
	return nil
}

func indexUses(object any) (keys []string, _ error) {
	for _, used := range specs.Uses(object.(*unstructured.Unstructured)) {
		keys = append(keys, used.String())
	}
	return keys, nil
}

func (s *storedSpecs) onResource(object client.Object, changed bool) {
	key := v1alpha1.RefOf(object)
	if s.reports.Add(key, reportDelay); !changed {
		return
	}
	s.passes.Add(key, 0)
	for _, user := range s.usersOf(key) {
		s.passes.Add(v1alpha1.RefOf(user), 0)
		for _, router := range s.usersOf(v1alpha1.RefOf(user)) {
			s.passes.Add(v1alpha1.RefOf(router), 0)
		}
	}
	for _, used := range specs.Uses(object.(*unstructured.Unstructured)) {
		s.passes.Add(used, 0)
	}
}

func (s *storedSpecs) each(visit func(toolscache.Indexer) []any) (resources []*unstructured.Unstructured) {
	for _, store := range s.stores.Range {
		for _, object := range visit(store.(toolscache.Indexer)) {
			resources = append(resources, object.(*unstructured.Unstructured))
		}
	}
	slices.SortFunc(resources, func(a, b *unstructured.Unstructured) int { return v1alpha1.RefOf(a).Compare(v1alpha1.RefOf(b)) })
	return resources
}

func (s *storedSpecs) usersOf(key v1alpha1.Ref) []*unstructured.Unstructured {
	return s.each(func(store toolscache.Indexer) []any {
		users, _ := store.ByIndex(usesIndex, key.String())
		return users
	})
}

// get returns nil for a resource that is absent or being deleted. The result must not be changed.
func (s *storedSpecs) get(key v1alpha1.Ref) *unstructured.Unstructured {
	if store, watched := s.stores.Load(key.Kind); watched {
		if object, exists, _ := store.(toolscache.Indexer).GetByKey(key.Namespace + "/" + key.Name); exists && object.(client.Object).GetDeletionTimestamp() == nil {
			return object.(*unstructured.Unstructured)
		}
	}
	return nil
}

func (s *storedSpecs) keys(context.Context) (keys []v1alpha1.Ref) {
	for _, resource := range s.each(toolscache.Indexer.List) {
		keys = append(keys, v1alpha1.RefOf(resource))
	}
	return keys
}

func (s *storedSpecs) healthy() bool {
	_, watched := s.stores.Load(v1alpha1.KindInferenceService)
	return watched
}

func (s *storedSpecs) load(_ context.Context, key v1alpha1.Ref) (unit, bool) {
	resource := s.get(key)
	if resource == nil {
		return unit{}, false
	}
	// Resources arrive one at a time, so a Model without a service is not taken to want one.
	served := resource.GetAnnotations()[v1alpha1.AnnotationServe] == "true"
	related := []*unstructured.Unstructured{resource}
	if prefetch, _, _ := unstructured.NestedBool(resource.Object, "spec", "prefetch"); prefetch || served {
		related = append(related, s.usersOf(key)...)
	}
	for i := 0; i < len(related); i++ {
		for _, used := range specs.Uses(related[i]) {
			if other := s.get(used); other != nil && !slices.Contains(related, other) {
				related = append(related, other)
			}
		}
	}
	text, _ := json.Marshal(related) // They came as JSON.
	bundle := manifest.Load(manifest.Options{Files: []string{"-"}, Stdin: bytes.NewReader(text), Lenient: true})
	bundle.Input.Config, bundle.Input.Looping, bundle.Input.Only = s.Config, true, &key
	specs.ServeOnlyOnRequest(bundle.Input.Models)
	u := unit{Specs: bundle.Specs(), resource: resource}
	u.Resolve = func(later v1alpha1.Problems) v1alpha1.Problems {
		problems := bundle.Resolve(append(s.checkHostPaths(bundle.Input), later...))
		for i := range problems {
			problems[i].Position = v1alpha1.Position{}
		}
		return slices.DeleteFunc(problems, func(p v1alpha1.Problem) bool {
			return p.Object.Group == v1alpha1.GroupVersion.Group && !bundle.Input.Concerns(p.Object)
		})
	}
	return u, true
}

// checkHostPaths keeps the right to create a custom resource from being the right to read a node's files.
func (s *storedSpecs) checkHostPaths(input render.Input) (problems v1alpha1.Problems) {
	check := func(ref v1alpha1.Ref, field, file string) {
		if !slices.ContainsFunc(s.HostPathRoots, func(root string) bool {
			return strings.HasPrefix(path.Clean(file)+"/", strings.TrimSuffix(path.Clean(root), "/")+"/")
		}) {
			problems.About(ref).Error(field, "is a host path outside those that this cluster allows", "use a claim, or ask for --allow-host-path on llmkube watch")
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
