package stage

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/internal/rollout/state"
)

var contentFields = []string{"data", "binaryData"}

// useCopies points a pod to a copy of each of Data, and returns their names.
func (s *Stage) useCopies(pod *corev1.Pod) (names []string) {
	// The copies of an earlier pod may not have been collected yet.
	nonce := strings.ToLower(rand.Text()[:5])
	for i, object := range s.Data {
		name := fmt.Sprintf("%s-%s-%d", pod.Name, nonce, i)
		for _, reference := range references(&pod.Spec)[object.GetKind()] {
			if *reference == object.GetName() {
				*reference = name
			}
		}
		names = append(names, name)
	}
	return names
}

// references returns the names of Secrets and ConfigMaps in a pod, by kind.
func references(pod *corev1.PodSpec) map[string][]*string {
	found := map[string][]*string{}
	var visit func(value reflect.Value)
	visit = func(value reflect.Value) {
		switch value.Kind() {
		case reflect.Pointer:
			if value.IsNil() {
				return
			}
			if kind, name := referenceIn(value.Interface()); name != nil {
				found[kind] = append(found[kind], name)
				return
			}
			visit(value.Elem())
		case reflect.Slice:
			for i := range value.Len() {
				visit(value.Index(i).Addr())
			}
		case reflect.Struct:
			for field, member := range value.Fields() {
				if field.IsExported() {
					visit(member)
				}
			}
		}
	}
	visit(reflect.ValueOf(pod))
	return found
}

func referenceIn(value any) (kind string, name *string) {
	switch value := value.(type) {
	case *corev1.LocalObjectReference: // On its own, it names a Secret: for a pull, or for a volume's driver.
		return "Secret", &value.Name
	case *corev1.SecretKeySelector:
		return "Secret", &value.Name
	case *corev1.SecretEnvSource:
		return "Secret", &value.Name
	case *corev1.SecretProjection:
		return "Secret", &value.Name
	case *corev1.SecretVolumeSource:
		return "Secret", &value.SecretName
	case *corev1.ConfigMapKeySelector:
		return "ConfigMap", &value.Name
	case *corev1.ConfigMapEnvSource:
		return "ConfigMap", &value.Name
	case *corev1.ConfigMapProjection:
		return "ConfigMap", &value.Name
	case *corev1.ConfigMapVolumeSource:
		return "ConfigMap", &value.Name
	}
	return "", nil
}

// createCopies follows the pod, which owns them, so that none can be left behind.
func (s *Stage) createCopies(ctx context.Context, pod *corev1.Pod) error {
	for i, name := range recordOf(pod).Copies {
		copied := s.emptyCopy(i, name)
		copied.SetLabels(map[string]string{Label: s.Service.Name})
		copied.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}})
		for _, field := range append([]string{"type"}, contentFields...) {
			if content := s.Data[i].Object[field]; content != nil {
				copied.Object[field] = content
			}
		}
		if err := s.Cluster.Create(ctx, copied, client.FieldOwner(state.Manager)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stage) emptyCopy(i int, name string) *unstructured.Unstructured {
	copied := &unstructured.Unstructured{}
	copied.SetGroupVersionKind(s.Data[i].GroupVersionKind())
	copied.SetNamespace(s.Service.Namespace)
	copied.SetName(name)
	return copied
}

// hasCopies reports whether a pod that another process made has all of Data as it is now.
func (s *Stage) hasCopies(ctx context.Context, pod *corev1.Pod) (bool, error) {
	names := recordOf(pod).Copies
	if len(names) != len(s.Data) {
		return false, nil
	}
	for i, name := range names {
		copied := s.emptyCopy(i, name)
		if err := s.Cluster.Get(ctx, client.ObjectKeyFromObject(copied), copied); err != nil {
			return false, client.IgnoreNotFound(err)
		}
		for _, field := range contentFields {
			has, _, _ := unstructured.NestedStringMap(copied.Object, field)
			wants, _, _ := unstructured.NestedStringMap(s.Data[i].Object, field)
			if !maps.Equal(has, wants) {
				return false, nil
			}
		}
	}
	return true, nil
}
