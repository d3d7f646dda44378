package state

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/ownership"
)

// Version is what a rollback restores. It holds only fields that llmkube states.
type Version struct {
	Template *corev1ac.PodTemplateSpecApplyConfiguration    `json:"template"`
	Strategy *appsv1ac.DeploymentStrategyApplyConfiguration `json:"strategy,omitempty"`
	Serving  v1alpha1.Serving                               `json:"serving"`
	// ServiceType goes with Ports, since it says whether they may be node ports.
	ServiceType *corev1.ServiceType                      `json:"serviceType,omitempty"`
	Ports       []corev1ac.ServicePortApplyConfiguration `json:"ports,omitempty"`
}

// Stated returns the Version in a rendered Deployment and Service.
func Stated(deployment, service *unstructured.Unstructured) Version {
	var workload appsv1ac.DeploymentApplyConfiguration
	var endpoint corev1ac.ServiceApplyConfiguration
	// They were made from these types.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(deployment.Object, &workload)
	if service != nil {
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(service.Object, &endpoint)
	}
	return versionOf(deployment.GetAnnotations(), workload.Spec, endpoint.Spec)
}

// Running returns the Version in live objects, of which the Service may be nil.
// The fields of some other managers count as llmkube's, as those are about to be taken over.
func Running(deployment *appsv1.Deployment, service *corev1.Service, others []string) (Version, error) {
	deployment = deployment.DeepCopy()
	deployment.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("Deployment"))
	if err := ownership.Fold(deployment, others); err != nil {
		return Version{}, err
	}
	workload, err := appsv1ac.ExtractDeployment(deployment, v1alpha1.FieldManager)
	if err != nil {
		return Version{}, err
	}
	endpoint := &corev1ac.ServiceApplyConfiguration{}
	if service != nil {
		if endpoint, err = corev1ac.ExtractService(service, v1alpha1.FieldManager); err != nil {
			return Version{}, err
		}
	}
	return versionOf(deployment.Annotations, workload.Spec, endpoint.Spec), nil
}

func versionOf(
	annotations map[string]string, workload *appsv1ac.DeploymentSpecApplyConfiguration, endpoint *corev1ac.ServiceSpecApplyConfiguration,
) Version {
	v := Version{Serving: v1alpha1.ServingOf(annotations)}
	v.Serving.Suspended = false // That belongs to the replica count.
	if workload != nil {
		v.Template, v.Strategy = workload.Template, workload.Strategy
	}
	if endpoint != nil {
		v.ServiceType, v.Ports = endpoint.Type, endpoint.Ports
	}
	return v
}

func hashOf(value any) string {
	text, _ := json.Marshal(value) // Plain data always marshals.
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:5])
}

// Hash tells one spec from another.
func (v Version) Hash() string { return hashOf(v) }

// TemplateHash is the same for Versions that have the same pods.
func (v Version) TemplateHash() string { return hashOf(v.Template) }

// Pod returns the template with the usual types.
func (v Version) Pod() *corev1.PodTemplateSpec {
	var template corev1.PodTemplateSpec
	text, _ := json.Marshal(v.Template)
	_ = json.Unmarshal(text, &template) // The two types have the same JSON.
	return &template
}

// Image is that of the server, or "".
func (v Version) Image() string {
	if containers := v.Pod().Spec.Containers; len(containers) > 0 {
		return containers[0].Image
	}
	return ""
}

// PutDeployment makes a Deployment's body state this Version.
func (v Version) PutDeployment(deployment *unstructured.Unstructured) {
	put(deployment, v.Template, "spec", "template")
	put(deployment, v.Strategy, "spec", "strategy")
	for _, label := range []string{v1alpha1.LabelModel, v1alpha1.LabelRuntime} {
		if value := v.Pod().Labels[label]; value != "" {
			put(deployment, value, "metadata", "labels", label)
		}
	}
	unstructured.RemoveNestedField(deployment.Object, "metadata", "labels", v1alpha1.LabelSleeps)
	if v.Serving.Sleep != nil {
		put(deployment, "true", "metadata", "labels", v1alpha1.LabelSleeps)
	}
	v.Serving.Suspended = v1alpha1.ServingOf(deployment.GetAnnotations()).Suspended
	serving, _ := json.Marshal(v.Serving) // Plain data always marshals.
	put(deployment, string(serving), "metadata", "annotations", v1alpha1.AnnotationServing)
}

// PutService makes a Service's body state this Version, if that has ports.
func (v Version) PutService(service *unstructured.Unstructured) {
	if len(v.Ports) > 0 {
		put(service, v.ServiceType, "spec", "type")
		put(service, v.Ports, "spec", "ports")
	}
}

// put sets a field to a typed value, and removes it for nil.
func put[T any](object *unstructured.Unstructured, value T, path ...string) {
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&struct {
		Value T `json:"value"`
	}{value}) // API types always convert.
	if content["value"] == nil {
		unstructured.RemoveNestedField(object.Object, path...)
		return
	}
	_ = unstructured.SetNestedField(object.Object, content["value"], path...) // The way there is all mappings.
}
