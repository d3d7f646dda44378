package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/specs"
)

const (
	routerPort = 8080
	routerDir  = "/etc/llmkube"
	routerFile = "router.json"
)

// RouterConfig resolves one of an input's routers, to run it outside a cluster.
func RouterConfig(input Input, router *v1alpha1.ModelRouter) (v1alpha1.RouterConfig, v1alpha1.Problems) {
	f := newFleet(input)
	servers := f.resolveServers()
	f.accept(router.Validate())
	config, _ := f.routerConfig(router, servers) // Its services may be processes, with no spec.
	return config, f.problems
}

// routerConfig also returns the fields that name a service which the input lacks.
func (f *fleet) routerConfig(router *v1alpha1.ModelRouter, servers []*server) (_ v1alpha1.RouterConfig, unknown []string) {
	config := v1alpha1.RouterConfig{Version: v1alpha1.RouterConfigVersion, Spec: router.Spec, Services: map[string]v1alpha1.RouterService{}}
	// What only shapes objects stays out, so that changing it restarts nothing.
	proxy := &config.Spec.Proxy
	config.Spec.Endpoint = nil
	proxy.Image, proxy.ImagePullSecrets, proxy.NodeSelector = "", nil, nil
	proxy.Replicas, proxy.Resources, proxy.RevisionHistoryLimit = nil, nil, nil
	report := f.problems.About(router.Ref())
	for i, backend := range router.Spec.Backends {
		if backend.InferenceServiceRef == nil {
			continue
		}
		name, field := backend.InferenceServiceRef.Name, fmt.Sprintf("spec.backends[%d]", i)
		service, port := v1alpha1.RouterService{HealthPath: "/health"}, servicePort(v1alpha1.Endpoint{})
		if j := slices.IndexFunc(servers, func(s *server) bool {
			return specs.KeyOf(s.service.Namespace, s.service.Name) == specs.KeyOf(router.Namespace, name)
		}); j >= 0 {
			s := servers[j]
			port, service.Sleep, service.HealthPath = servicePort(s.endpoint), s.sleep(), cmp.Or(s.runtime.healthPath, "/health")
			if s.runtime.name == "vllm" {
				service.Model = s.servedName()
			}
			idle(report, service.Sleep != nil && backend.HealthCheck != nil, field+".healthCheck", "for a service that may sleep")
		} else {
			unknown = append(unknown, field+".inferenceServiceRef.name")
		}
		// The pod's search path completes the name, wherever the router is applied.
		service.URL = fmt.Sprintf("http://%s:%d", v1alpha1.ServiceName(name), port)
		config.Services[name] = service
	}
	return config, unknown
}

func (f *fleet) routerObjects(router *v1alpha1.ModelRouter, servers []*server) []object {
	valid, image := f.accept(router.Validate()), cmp.Or(router.Spec.Proxy.Image, f.config.RouterImage)
	if image == "" || strings.Contains(image, "llmkube-router-proxy") {
		f.problems.About(router.Ref()).Error("spec.proxy.image",
			"must be an image that holds llmkube, which the operator's router image does not",
			"build one with `make image IMAGE=… PUSH=1`, and name it here or as routerImage in "+v1alpha1.ConfigFileName)
	}
	if !valid {
		return nil
	}
	name := router.Name + v1alpha1.RouterSuffix
	config, unknown := f.routerConfig(router, servers)
	if !f.input.Partial {
		for _, field := range unknown {
			f.problems.About(router.Ref()).Warn(field,
				"is not in the input, so it is taken to be always awake, on port 8080", "add the file that defines it")
		}
	}
	meta := func() metav1.ObjectMeta { return inheritMeta(&router.ObjectMeta, name, v1alpha1.Selector(name)) }
	text, _ := json.MarshalIndent(config, "", "  ") // Plain data always marshals.
	endpoint := orZero(router.Spec.Endpoint)
	objects := append(wakeRights(meta, config), kubeService(meta(), endpoint, v1alpha1.Selector(name)), &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: meta(),
		Data: map[string]string{routerFile: string(text) + "\n"},
	})
	pod := f.routerPod(router, f.pin(image))
	if _, wakes := objects[0].(*corev1.ServiceAccount); wakes {
		pod.ServiceAccountName, pod.AutomountServiceAccountToken = name, nil
	}
	if endpoint.Gateway != nil && endpoint.Gateway.Enabled {
		objects = append(objects, httpRoute(meta(), endpoint))
	}
	deployment := helperDeployment(meta(), "router", router.Spec.Proxy.Replicas, pod)
	deployment.Spec.RevisionHistoryLimit = router.Spec.Proxy.RevisionHistoryLimit
	deployment.Spec.Template.Annotations = map[string]string{v1alpha1.AnnotationConfigHash: digest(string(text), 16)}
	deployment.Spec.Strategy = appsv1.DeploymentStrategy{
		Type:          appsv1.RollingUpdateDeploymentStrategyType,
		RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0))},
	}
	return append(objects, deployment)
}

// helperDeployment runs pods that serve no model themselves.
func helperDeployment(meta metav1.ObjectMeta, role string, replicas *int32, pod corev1.PodSpec) *appsv1.Deployment {
	meta.Labels[v1alpha1.LabelRuntime] = role
	return &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: meta,
		Spec: appsv1.DeploymentSpec{
			Replicas: replicas, Selector: &metav1.LabelSelector{MatchLabels: v1alpha1.Selector(meta.Name)},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: v1alpha1.Selector(meta.Name)}, Spec: pod},
		},
	}
}

func (f *fleet) routerPod(router *v1alpha1.ModelRouter, image string) corev1.PodSpec {
	proxy := &router.Spec.Proxy
	probe := func(path string, period int32) *corev1.Probe {
		get := &corev1.HTTPGetAction{Path: path, Port: intstr.FromString(portName)}
		return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: get}, PeriodSeconds: period, TimeoutSeconds: 5}
	}
	container := corev1.Container{
		Name: "router", Image: image, ImagePullPolicy: pullPolicy(image),
		Args:           []string{"router", "--resolved", path.Join(routerDir, routerFile), "--listen", fmt.Sprint(":", routerPort)},
		Ports:          []corev1.ContainerPort{{Name: portName, ContainerPort: routerPort, Protocol: corev1.ProtocolTCP}},
		ReadinessProbe: probe("/readyz", 2), LivenessProbe: probe("/healthz", 20), SecurityContext: f.downloaderSecurity(nil),
		Resources: *cmp.Or(proxy.Resources, &corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("128Mi")},
		}),
		VolumeMounts:             []corev1.VolumeMount{{Name: "config", MountPath: routerDir, ReadOnly: true}},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	for _, backend := range router.Spec.Backends {
		if ref := orZero(backend.External).CredentialsSecretRef; ref != nil {
			container.Env = append(container.Env, corev1.EnvVar{Name: v1alpha1.RouterKeyVariable(backend.Name), ValueFrom: &corev1.EnvVarSource{
				SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: *ref, Key: backend.External.SecretKey()},
			}})
		}
	}
	volumes := []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
		LocalObjectReference: corev1.LocalObjectReference{Name: router.Name + v1alpha1.RouterSuffix},
	}}}}
	if file := router.Spec.Policy.AuditLog.FilePath; file != "" {
		volumes = append(volumes, corev1.Volume{Name: "audit", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "audit", MountPath: path.Dir(file)})
	}
	return corev1.PodSpec{
		Containers: []corev1.Container{container}, Volumes: volumes,
		NodeSelector: proxy.NodeSelector, ImagePullSecrets: proxy.ImagePullSecrets,
		SecurityContext: f.podSecurity(nil), EnableServiceLinks: new(false), AutomountServiceAccountToken: new(false),
		// No stream outlasts this.
		TerminationGracePeriodSeconds: new(int64(proxy.Timeout().Seconds()) + 30),
	}
}

// wakeRights let a router scale, and claim, exactly those of its services that may sleep.
func wakeRights(meta func() metav1.ObjectMeta, config v1alpha1.RouterConfig) []object {
	var services, claims []string
	for name, service := range config.Services {
		if service.Sleep != nil {
			services, claims = append(services, name), append(claims, v1alpha1.ClaimLeaseName(name))
		}
	}
	if services == nil {
		return nil
	}
	slices.Sort(services)
	slices.Sort(claims)
	name, version := meta().Name, rbacv1.SchemeGroupVersion.String()
	return []object{
		&corev1.ServiceAccount{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"}, ObjectMeta: meta()},
		&rbacv1.Role{TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: "Role"}, ObjectMeta: meta(), Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{"apps"}, Resources: []string{"deployments/scale"}, ResourceNames: services, Verbs: []string{"get", "update"}},
			{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, ResourceNames: claims, Verbs: []string{"create", "patch"}},
		}},
		&rbacv1.RoleBinding{
			TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: "RoleBinding"}, ObjectMeta: meta(),
			RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
			Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: name}},
		},
	}
}
