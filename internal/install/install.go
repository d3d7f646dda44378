// Package install makes the objects that run llmkube in a cluster.
package install

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/schema"
)

// The parts that can be printed.
const (
	CRDs            = "crds"
	PriorityClasses = "priority-classes"
	RBAC            = "rbac"
	Controller      = "controller"
)

// Parts lists them in the order of printing.
func Parts() []string { return []string{CRDs, PriorityClasses, RBAC, Controller} }

const (
	name        = "llmkube"
	metricsPort = 8080
)

// Options say what to install.
type Options struct {
	Parts []string
	// Namespace is where the controller runs, and without AllNamespaces the one that it serves.
	Namespace     string
	AllNamespaces bool
	Image         string
	// KeySecrets name the Secrets with API keys, which checks must send.
	KeySecrets []string
	// Config is the content of a config file, or nil.
	Config []byte
	// Arguments go to llmkube watch. Unless they name a repository, it serves custom resources.
	Arguments []string
}

// Objects returns the chosen parts.
func Objects(options Options) ([]*unstructured.Unstructured, error) {
	var typed []any
	for _, part := range Parts() {
		if slices.Contains(options.Parts, part) {
			typed = append(typed, map[string]func() []any{CRDs: crds, PriorityClasses: priorityClasses, RBAC: options.rbac, Controller: options.controller}[part]()...)
		}
	}
	return untyped(typed)
}

func untyped(typed []any) ([]*unstructured.Unstructured, error) {
	objects := make([]*unstructured.Unstructured, len(typed))
	for i, object := range typed {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err != nil {
			return nil, err
		}
		delete(content, "status")
		objects[i] = &unstructured.Unstructured{Object: content}
	}
	return objects, nil
}

func crds() (objects []any) {
	for _, kind := range schema.Kinds() {
		if kind != v1alpha1.KindConfig {
			objects = append(objects, schema.CRD(kind))
		}
	}
	return objects
}

func priorityClasses() (objects []any) {
	for _, class := range v1alpha1.PriorityClasses() {
		policy := map[bool]corev1.PreemptionPolicy{true: corev1.PreemptLowerPriority, false: corev1.PreemptNever}[class.Preempts]
		objects = append(objects, &schedulingv1.PriorityClass{
			TypeMeta: metav1.TypeMeta{APIVersion: "scheduling.k8s.io/v1", Kind: "PriorityClass"}, ObjectMeta: metav1.ObjectMeta{Name: class.Name},
			Value: class.Value, PreemptionPolicy: &policy,
		})
	}
	return objects
}

func (o Options) fromCluster() bool {
	return !slices.ContainsFunc(o.Arguments, func(argument string) bool { return argument == "--git" || strings.HasPrefix(argument, "--git=") })
}

func (o Options) controller() (objects []any) {
	labels := map[string]string{"app.kubernetes.io/name": name, "app.kubernetes.io/component": "watch"}
	probe := func(path string) *corev1.Probe {
		return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString("metrics")}}, TimeoutSeconds: 5}
	}
	container := corev1.Container{
		Name: name, Image: o.Image, Args: []string{"watch", fmt.Sprint("--metrics-addr=:", metricsPort)},
		Ports:         []corev1.ContainerPort{{Name: "metrics", ContainerPort: metricsPort, Protocol: corev1.ProtocolTCP}},
		LivenessProbe: probe("/healthz"), ReadinessProbe: probe("/readyz"),
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("128Mi")}},
		SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(true), ReadOnlyRootFilesystem: new(true), AllowPrivilegeEscalation: new(false),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}, SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{ServiceAccountName: name}}
	mount := func(volume string, source corev1.VolumeSource) {
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: "/etc/llmkube/" + volume, ReadOnly: true})
		template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: volume, VolumeSource: source})
	}
	if o.fromCluster() {
		container.Args = append(container.Args, "--from-cluster")
	} else {
		mount("git", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name + "-git", Optional: new(true)}})
	}
	if !o.AllNamespaces {
		container.Args = append(container.Args, "--namespace="+o.Namespace)
	}
	if o.Config != nil {
		objects = append(objects, &corev1.ConfigMap{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: name + "-config"},
			BinaryData: map[string][]byte{v1alpha1.ConfigFileName: o.Config},
		})
		mount("config", corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name + "-config"}}})
		container.Args = append(container.Args, "--config=/etc/llmkube/config/"+v1alpha1.ConfigFileName)
		template.Annotations = map[string]string{v1alpha1.AnnotationConfigHash: fmt.Sprintf("%.8x", sha256.Sum256(o.Config))}
	}
	container.Args = append(container.Args, o.Arguments...)
	template.Spec.Containers = []corev1.Container{container}
	return append(objects, &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: name, Labels: labels},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: template,
			Strategy: appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType},
		},
	})
}
