// Package krm runs render as a KRM function, as kustomize and kpt call one.
package krm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/manifest"
	"github.com/llmkube/llmkube/reconcile"
)

const (
	listVersion  = "config.kubernetes.io/v1"
	maxListBytes = 64 << 20
)

// ResourceList is a function's input and output.
type ResourceList struct {
	APIVersion     string           `json:"apiVersion"`
	Kind           string           `json:"kind"`
	Items          []map[string]any `json:"items"`
	FunctionConfig map[string]any   `json:"functionConfig,omitempty"`
	Results        []Result         `json:"results,omitempty"`
}

// Result is a Problem in the function specification's terms.
type Result struct {
	Message     string            `json:"message"`
	Severity    string            `json:"severity"`
	ResourceRef map[string]string `json:"resourceRef,omitempty"`
	Field       map[string]string `json:"field,omitempty"`
}

// Run replaces the specs in a list by their objects. After an error the items are as they came.
func Run(ctx context.Context, input io.Reader, lenient bool) (*ResourceList, v1alpha1.Problems, error) {
	list, err := read(input)
	if err != nil {
		return nil, nil, err
	}
	specs, others := split(list)
	text, err := json.Marshal(specs)
	if err != nil {
		return nil, nil, err
	}
	bundle := manifest.Load(manifest.Options{Files: []string{"-"}, Stdin: bytes.NewReader(text), Home: ".", Lenient: lenient})
	bundle.Input.Objects = append(bundle.Input.Objects, others...)
	followRenames(bundle)
	outcome, err := reconcile.Pass(ctx, bundle.Specs(), nil, reconcile.Options{Until: reconcile.Render})
	for i, problem := range outcome.Problems {
		if problem.File == manifest.StdinName {
			outcome.Problems[i].Position = v1alpha1.Position{} // It is one in our own copy of the list.
		}
		list.Results = append(list.Results, resultOf(problem))
	}
	if list.FunctionConfig = nil; err == nil {
		list.Items = []map[string]any{}
		for _, object := range outcome.Objects {
			list.Items = append(list.Items, object.Object)
		}
	}
	return list, outcome.Problems, nil
}

func read(input io.Reader) (*ResourceList, error) {
	text, err := io.ReadAll(io.LimitReader(input, maxListBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxListBytes {
		return nil, fmt.Errorf("the input is larger than %d MiB", maxListBytes>>20)
	}
	list := &ResourceList{}
	exactNumbers := func(decoder *json.Decoder) *json.Decoder { decoder.UseNumber(); return decoder }
	err = yaml.Unmarshal(text, list, exactNumbers)
	if err != nil && json.Valid(text) { // YAML lacks some of JSON's escapes.
		err = exactNumbers(json.NewDecoder(bytes.NewReader(text))).Decode(list)
	}
	// The parser's own message may quote a Secret.
	if err != nil || list.Kind != "ResourceList" {
		return nil, errors.New("standard input is not a ResourceList; this command is for kustomize to run, and `llmkube render` for people")
	}
	list.APIVersion = listVersion
	return list, nil
}

// split sets the specs apart, so that all other items come back exactly as they were.
// The function's own config is a spec too: a Config, or for a generator a Model.
func split(list *ResourceList) (specs []map[string]any, others []*unstructured.Unstructured) {
	specs = []map[string]any{}
	isSpec := func(object *unstructured.Unstructured) bool {
		return object.GroupVersionKind().Group == v1alpha1.GroupVersion.Group
	}
	config := &unstructured.Unstructured{Object: list.FunctionConfig}
	configListed := false
	for _, item := range list.Items {
		object := &unstructured.Unstructured{Object: item}
		switch {
		case v1alpha1.RefOf(object) == v1alpha1.RefOf(config) && isSpec(object):
			specs, configListed = append(specs, item), true
		case isSpec(object):
			specs = append(specs, item)
		default:
			others = append(others, object)
		}
	}
	// A Config with no settings only names the function, and leaves them to the config file.
	if isSpec(config) && !configListed && config.Object["spec"] != nil {
		specs = append(specs, config.Object)
	}
	return specs, others
}

// followRenames does for the specs what kustomize does for other references only after its last transformer.
func followRenames(bundle *manifest.Bundle) {
	follow := func(service *v1alpha1.InferenceService, name *string) {
		var renamed []string
		for _, model := range bundle.Input.Models {
			if model.Namespace == service.Namespace && model.Name == *name {
				return
			}
			if model.Namespace == service.Namespace && wasNamed(model.Annotations, *name) {
				// Of several bases' Models, the service's own has gone through the same prefixes and suffixes.
				if affixes(model.Annotations) == affixes(service.Annotations) {
					renamed = append([]string{model.Name}, renamed...)
				} else {
					renamed = append(renamed, model.Name)
				}
			}
		}
		if len(renamed) > 0 {
			*name = renamed[0]
		}
	}
	for _, router := range bundle.Input.Routers {
		for _, backend := range router.Spec.Backends {
			for _, service := range bundle.Input.Services {
				ref := backend.InferenceServiceRef
				sameBase := service.Namespace == router.Namespace && affixes(service.Annotations) == affixes(router.Annotations)
				if ref != nil && sameBase && wasNamed(service.Annotations, ref.Name) {
					ref.Name = service.Name
				}
			}
		}
	}
	for _, service := range bundle.Input.Services {
		follow(service, &service.Spec.ModelRef)
		if decoding := service.Spec.SpeculativeDecoding; decoding != nil && decoding.DraftModelRef != "" {
			follow(service, &decoding.DraftModelRef)
		}
	}
}

const history = "internal.config.kubernetes.io/"

func wasNamed(annotations map[string]string, name string) bool {
	return slices.Contains(strings.Split(annotations[history+"previousNames"], ","), name)
}

func affixes(annotations map[string]string) string {
	return annotations[history+"prefixes"] + " " + annotations[history+"suffixes"]
}

func resultOf(problem v1alpha1.Problem) Result {
	result := Result{Message: problem.Text(), Severity: strings.Replace(string(problem.Severity), "note", "info", 1)}
	if ref := problem.Object; ref.Group == v1alpha1.GroupVersion.Group && ref.Name != "" {
		result.ResourceRef = map[string]string{
			"apiVersion": v1alpha1.GroupVersion.String(), "kind": ref.Kind, "name": ref.Name, "namespace": ref.Namespace,
		}
	}
	if problem.Field != "" {
		result.Field = map[string]string{"path": problem.Field}
	}
	return result
}
