package uses

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

// Need is something that a pod refers to.
type Need struct {
	v1alpha1.Ref
	// Optional is set if the pod starts without it.
	Optional bool
}

var (
	priorityClass         = schema.GroupKind{Group: "scheduling.k8s.io", Kind: "PriorityClass"}
	runtimeClass          = schema.GroupKind{Group: "node.k8s.io", Kind: "RuntimeClass"}
	resourceClaim         = schema.GroupKind{Group: "resource.k8s.io", Kind: "ResourceClaim"}
	resourceClaimTemplate = schema.GroupKind{Group: "resource.k8s.io", Kind: "ResourceClaimTemplate"}
	namespaceKind         = schema.GroupKind{Kind: "Namespace"}
	serviceAccount        = schema.GroupKind{Kind: "ServiceAccount"}
	secret                = schema.GroupKind{Kind: "Secret"}
	configMap             = schema.GroupKind{Kind: "ConfigMap"}
	claim                 = schema.GroupKind{Kind: "PersistentVolumeClaim"}
)

// OpenToPods reports whether a pod could refer to an object, or live in it.
func OpenToPods(object v1alpha1.Ref) bool {
	return slices.Contains([]schema.GroupKind{
		priorityClass, runtimeClass, resourceClaim, resourceClaimTemplate,
		namespaceKind, serviceAccount, secret, configMap, claim,
	}, kindOf(object))
}

// PodPath returns the path to the pod spec in an object, or nil for a kind that has none.
func PodPath(object v1alpha1.Ref) []string {
	switch kindOf(object).String() {
	case "Pod":
		return []string{"spec"}
	case "Deployment.apps", "ReplicaSet.apps", "StatefulSet.apps", "DaemonSet.apps", "Job.batch", "ReplicationController":
		return []string{"spec", "template", "spec"}
	case "CronJob.batch":
		return []string{"spec", "jobTemplate", "spec", "template", "spec"}
	}
	return nil
}

// PodOf returns the pod spec in an object. It is empty if there is none, or no object.
func PodOf(object *unstructured.Unstructured) *corev1.PodSpec {
	var pod corev1.PodSpec
	if object == nil {
		return &pod
	}
	if path := PodPath(v1alpha1.RefOf(object)); path != nil {
		for _, content := range mappingsAt(object.Object, path...) {
			// What fails to convert has failed its dry run too.
			_ = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &pod)
		}
	}
	return &pod
}

// OfPod lists all that a pod in a namespace refers to.
func OfPod(pod *corev1.PodSpec, namespace string) []Need {
	n := needs{namespace: namespace}
	n.add(priorityClass, pod.PriorityClassName, nil)
	n.add(runtimeClass, ptr.Deref(pod.RuntimeClassName, ""), nil)
	n.add(serviceAccount, cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount), nil)
	for _, pull := range pod.ImagePullSecrets {
		n.add(secret, pull.Name, nil)
	}
	for _, device := range pod.ResourceClaims {
		n.add(resourceClaim, ptr.Deref(device.ResourceClaimName, ""), nil)
		n.add(resourceClaimTemplate, ptr.Deref(device.ResourceClaimTemplateName, ""), nil)
	}
	for _, volume := range pod.Volumes {
		n.addVolume(volume.VolumeSource)
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		n.addEnvironment(container.EnvFrom, container.Env)
	}
	for _, container := range pod.EphemeralContainers {
		n.addEnvironment(container.EnvFrom, container.Env)
	}
	return n.all
}

type needs struct {
	namespace string
	all       []Need
}

func (n *needs) add(kind schema.GroupKind, name string, optional *bool) {
	if name != "" {
		n.all = append(n.all, Need{refTo(kind, n.namespace, name), ptr.Deref(optional, false)})
	}
}

func (n *needs) addVolume(volume corev1.VolumeSource) {
	switch {
	case volume.PersistentVolumeClaim != nil:
		n.add(claim, volume.PersistentVolumeClaim.ClaimName, nil)
	case volume.Secret != nil:
		n.add(secret, volume.Secret.SecretName, volume.Secret.Optional)
	case volume.ConfigMap != nil:
		n.add(configMap, volume.ConfigMap.Name, volume.ConfigMap.Optional)
	case volume.AzureFile != nil:
		n.add(secret, volume.AzureFile.SecretName, nil)
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				n.add(secret, source.Secret.Name, source.Secret.Optional)
			}
			if source.ConfigMap != nil {
				n.add(configMap, source.ConfigMap.Name, source.ConfigMap.Optional)
			}
		}
	default:
		if credentials := driverSecret(volume); credentials != nil {
			n.add(secret, credentials.Name, nil)
		}
	}
}

func driverSecret(volume corev1.VolumeSource) *corev1.LocalObjectReference {
	switch {
	case volume.CSI != nil:
		return volume.CSI.NodePublishSecretRef
	case volume.ISCSI != nil:
		return volume.ISCSI.SecretRef
	case volume.FlexVolume != nil:
		return volume.FlexVolume.SecretRef
	}
	return nil
}

func (n *needs) addEnvironment(sources []corev1.EnvFromSource, variables []corev1.EnvVar) {
	for _, source := range sources {
		if source.SecretRef != nil {
			n.add(secret, source.SecretRef.Name, source.SecretRef.Optional)
		}
		if source.ConfigMapRef != nil {
			n.add(configMap, source.ConfigMapRef.Name, source.ConfigMapRef.Optional)
		}
	}
	for _, variable := range variables {
		from := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
		if from.SecretKeyRef != nil {
			n.add(secret, from.SecretKeyRef.Name, from.SecretKeyRef.Optional)
		}
		if from.ConfigMapKeyRef != nil {
			n.add(configMap, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional)
		}
	}
}
