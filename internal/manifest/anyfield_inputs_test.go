package manifest

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/schema"
)

// The documents of an input.
const (
	modelDocument = iota
	serviceDocument
	routerDocument
	headroomDocument
	configDocument
	claimDocument
	autoscalerDocument
	definitionDocument
	lockDocument
)

var documentTypes = []reflect.Type{
	modelDocument:      reflect.TypeFor[v1alpha1.Model](),
	serviceDocument:    reflect.TypeFor[v1alpha1.InferenceService](),
	routerDocument:     reflect.TypeFor[v1alpha1.ModelRouter](),
	headroomDocument:   reflect.TypeFor[v1alpha1.Headroom](),
	configDocument:     reflect.TypeFor[v1alpha1.Config](),
	claimDocument:      reflect.TypeFor[corev1.PersistentVolumeClaim](),
	autoscalerDocument: reflect.TypeFor[autoscalingv2.HorizontalPodAutoscaler](),
	definitionDocument: reflect.TypeFor[apiextensionsv1.CustomResourceDefinition](),
	lockDocument:       reflect.TypeFor[v1alpha1.Lock](),
}

// plainInput lacks the Model's source, the rest of its spec and the service's, and the lock's key.
const plainInput = `
- {apiVersion: inference.llmkube.dev/v1alpha1, kind: Model, metadata: {name: m}, spec: {source: %q, %s}}
- {apiVersion: inference.llmkube.dev/v1alpha1, kind: InferenceService, metadata: {name: s}, spec: {modelRef: m, %s}}
- apiVersion: inference.llmkube.dev/v1alpha1
  kind: ModelRouter
  metadata: {name: r}
  spec:
    proxy: {image: i}
    backends: [{name: b, inferenceServiceRef: {name: s}}]
    rules: [{name: all, route: {backends: [b]}}]
    policy: {budgets: [{name: day, scope: router, maxTokens: 1000}]}
- {apiVersion: inference.llmkube.dev/v1alpha1, kind: Headroom, metadata: {name: h}, spec: {replicas: 1, resources: {cpu: 1}}}
- {apiVersion: inference.llmkube.dev/v1alpha1, kind: Config}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: c}, spec: {accessModes: [ReadWriteOnce]}}
- {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: a}, spec: {scaleTargetRef: {name: other}}}
- {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: d}, spec: {scope: Cluster}}
- version: 1
  models:
  - key: %q
    files: [{path: m.gguf, size: 1000000}]
    architecture: {name: llama, layers: 2, width: 64, hidden: 128, heads: 4, kvHeads: 2, keyLength: 16, valueLength: 16,
      context: 4096, vocabulary: 1000, bytes: 1000000}
`

func plainInputs(t *testing.T) []input {
	const gpus = "hardware: {accelerator: cuda, gpu: {enabled: true, count: 2, memory: 24Gi}}"
	var inputs []input
	for _, variant := range [][3]string{
		{"https://models.example/m.gguf", "", "scaleToZero: {ttl: 10m}"},
		{"hf://org/repo/m.gguf", gpus, "speculativeDecoding: {type: draft, draftModelRef: m}"},
		{"s3://bucket/m.gguf", "prefetch: true", "autoscaling: {maxReplicas: 2}"},
		{"https://models.example/m.gguf", "hardware: {accelerator: metal, memoryBudget: 16Gi}", ""},
		{"hf://org/repo", gpus, "runtime: vllm"},
		{"pvc://c/repo", gpus, "runtime: sglang"},
		{"hf://org/repo", gpus, "runtime: tgi"},
		{"hf://org/repo", gpus, "runtime: personaplex, image: i"},
		{"/models/m.gguf", "", "runtime: generic, image: i"},
	} {
		var in input
		key := (&v1alpha1.ModelSpec{Source: variant[0]}).LockKey()
		if err := yaml.Unmarshal(fmt.Appendf(nil, plainInput, variant[0], variant[1], variant[2], key), &in); err != nil {
			t.Fatal(err)
		}
		inputs = append(inputs, in)
	}
	return inputs
}

// input holds a tree for each document. A string that begins with verbatim is YAML, and not to be quoted.
type input []any

const verbatim = "\x00"

func (in input) clone() input { return runtime.DeepCopyJSONValue([]any(in)).([]any) }

// around returns a copy without the documents that have no bearing on a field, which saves time.
func (in input) around(f field) input {
	in = in.clone()
	for _, document := range []int{routerDocument, headroomDocument, claimDocument, autoscalerDocument, definitionDocument} {
		if document != f.document && f.document != configDocument {
			in[document] = nil
		}
	}
	return in
}

func (in input) set(f field, value string) {
	in[f.document] = with(in[f.document], f.path, verbatim+value)
}

func with(tree any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	if path[0] == firstItem {
		list, _ := tree.([]any)
		if len(list) == 0 {
			list = []any{nil}
		}
		list[0] = with(list[0], path[1:], value)
		return list
	}
	object, ok := tree.(map[string]any)
	if !ok {
		object = map[string]any{}
	}
	object[path[0]] = with(object[path[0]], path[1:], value)
	return object
}

// specs returns a file of all but the lock, or one list of the custom resources.
func (in input) specs(stored bool) string {
	if stored {
		return flow(slices.DeleteFunc(slices.Clone([]any(in[:configDocument])), func(tree any) bool { return tree == nil }))
	}
	var text strings.Builder
	for _, tree := range in[:lockDocument] {
		if tree != nil {
			text.WriteString("---\n" + flow(tree) + "\n")
		}
	}
	return text.String()
}

func flow(tree any) string {
	var parts []string
	switch tree := tree.(type) {
	case map[string]any:
		for _, key := range sortedKeys(tree) {
			parts = append(parts, strconv.Quote(key)+": "+flow(tree[key]))
		}
		return "{" + strings.Join(parts, ", ") + " }"
	case []any:
		for _, item := range tree {
			parts = append(parts, flow(item))
		}
		return "[" + strings.Join(parts, ", ") + " ]"
	case string:
		if text, ok := strings.CutPrefix(tree, verbatim); ok {
			return text
		}
	}
	text, _ := json.Marshal(tree)
	return string(text)
}

const firstItem = "[0]"

type field struct {
	document int
	path     []string
	kind     reflect.Kind
	// own fields are declared by llmkube, and not by Kubernetes.
	own bool
	// first is set for one field of each struct.
	first bool
	// samples are values that may well be valid.
	samples []string
}

func (f field) String() string {
	return documentTypes[f.document].Name() + " " + strings.Join(f.path, ".")
}

func (f field) misspelt() field {
	f.path = slices.Clone(f.path)
	f.path[len(f.path)-1] += "x"
	return f
}

func allFields() []field {
	var fields []field
	for document, root := range documentTypes {
		var properties apiextensionsv1.JSONSchemaProps
		if document < configDocument {
			properties = *schema.CRD(root.Name()).Spec.Versions[0].Schema.OpenAPIV3Schema
		}
		fields = append(fields, fieldsBelow(field{document: document}, root, properties)...)
	}
	return fields
}

func fieldsBelow(parent field, parentType reflect.Type, properties apiextensionsv1.JSONSchemaProps) (fields []field) {
	add := func(step string, goType reflect.Type, properties apiextensionsv1.JSONSchemaProps, own bool) {
		if goType.Kind() == reflect.Pointer {
			goType = goType.Elem()
		}
		f := field{
			document: parent.document, path: append(slices.Clone(parent.path), step), kind: goType.Kind(),
			own: own, first: len(fields) == 0, samples: samplesOf(goType, properties),
		}
		if reflect.PointerTo(goType).Implements(reflect.TypeFor[json.Unmarshaler]()) {
			f.kind = reflect.String
		}
		fields = append(fields, f)
		// Of other kinds nothing deeper is looked at, and a CRD's schema has no end.
		if parent.document <= configDocument || parent.document == lockDocument || len(f.path) < 3 {
			fields = append(fields, fieldsBelow(f, goType, properties)...)
		}
	}
	switch parentType.Kind() {
	case reflect.Struct:
		own := parentType.PkgPath() == documentTypes[modelDocument].PkgPath()
		indexes := fieldsOf(parentType)
		for _, name := range sortedKeys(indexes) {
			add(name, parentType.FieldByIndex(indexes[name]).Type, properties.Properties[name], own)
		}
	case reflect.Slice:
		if properties.Items != nil {
			properties = *properties.Items.Schema
		}
		add(firstItem, parentType.Elem(), properties, parent.own)
	case reflect.Map:
		add("cpu", parentType.Elem(), apiextensionsv1.JSONSchemaProps{}, parent.own)
	}
	return fields
}

func samplesOf(goType reflect.Type, properties apiextensionsv1.JSONSchemaProps) (samples []string) {
	for _, value := range properties.Enum {
		samples = append(samples, string(value.Raw))
	}
	if samples != nil {
		return samples
	}
	return map[string][]string{
		"Quantity": {"1", "8Gi"},
		"Duration": {"1m"},
		"bool":     {"true", "false"},
		"string":   {"m", "/m", "m.gguf"},
		"int32":    {"0", "1", "2", "1024"},
		"int64":    {"1", "1024"},
		"float64":  {"0.5"},
	}[goType.Name()]
}
