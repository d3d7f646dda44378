package fields

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

// Apply does a forced server-side apply in memory. The result has the Go type of
// live. For a kind that is not built in, lists are taken to be atomic.
func Apply(scheme *runtime.Scheme, live client.Object, body *unstructured.Unstructured) (client.Object, error) {
	kind := body.GroupVersionKind()
	types := managedfields.NewDeducedTypeConverter()
	if scheme.Recognizes(kind) {
		types = applyconfigurations.NewTypeConverter(scheme)
	}
	var same oneVersion
	manager, err := managedfields.NewDefaultFieldManager(types, same, same, same, kind, kind.GroupVersion(), "", nil)
	if err != nil {
		return nil, err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(live)
	if err != nil {
		return nil, err
	}
	merged, err := manager.Apply(&unstructured.Unstructured{Object: content}, body.DeepCopy(), v1alpha1.FieldManager, true)
	if err != nil {
		return nil, err
	}
	if _, ok := live.(*unstructured.Unstructured); ok {
		return merged.(client.Object), nil
	}
	result, err := scheme.New(kind)
	if err != nil {
		return nil, err
	}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(merged.(*unstructured.Unstructured).Object, result)
	return result.(client.Object), err
}

// oneVersion stands in for the server's conversion and defaulting, neither of which a client has.
type oneVersion struct{ runtime.ObjectConvertor }

func (oneVersion) ConvertToVersion(object runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return object, nil
}

func (oneVersion) Default(runtime.Object) {}

func (oneVersion) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return object, nil
}
