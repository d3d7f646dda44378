package podhttp

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/serverargs"
)

// keyFinder reads a pod's spec as its server would.
type keyFinder struct {
	core   corev1client.CoreV1Interface
	pod    *corev1.Pod
	server *corev1.Container
}

// findKey returns a key that a pod's server accepts, or "" if it wants none.
func findKey(ctx context.Context, core corev1client.CoreV1Interface, pod *corev1.Pod) (string, error) {
	f := keyFinder{core, pod, &pod.Spec.Containers[0]}
	syntax, variable := serverargs.Plain, "API_KEY"
	switch runtime := pod.Labels[v1alpha1.LabelRuntime]; {
	case strings.HasPrefix(runtime, "llamacpp"):
		syntax, variable = serverargs.Llama, "LLAMA_API_KEY"
	case runtime == "vllm":
		variable = "VLLM_API_KEY"
	}

	var keys string
	var err error
	switch arguments := syntax.Parse(slices.Concat(f.server.Command, f.server.Args)); {
	case arguments.Has("--api-key"):
		keys, err = f.expand(ctx, arguments.Value("--api-key"), f.server.Env)
	case arguments.Has("--api-key-file"):
		keys, err = f.file(ctx, arguments.Value("--api-key-file"))
	default:
		keys, _, err = f.variable(ctx, variable, f.server.Env)
	}
	key, _, _ := strings.Cut(strings.TrimSpace(keys), "\n")
	if syntax == serverargs.Llama {
		key, _, _ = strings.Cut(key, ",")
	}
	return strings.TrimSpace(key), err
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]+\)`)

// expand fills in $(NAME) as the kubelet does.
func (f keyFinder) expand(ctx context.Context, text string, env []corev1.EnvVar) (_ string, failure error) {
	expanded := reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		value, set, err := f.variable(ctx, match[2:len(match)-1], env)
		if err != nil {
			failure = err
		}
		if !set {
			return match
		}
		return value
	})
	return expanded, failure
}

func (f keyFinder) variable(ctx context.Context, name string, env []corev1.EnvVar) (value string, set bool, err error) {
	i := slices.IndexFunc(env, func(variable corev1.EnvVar) bool { return variable.Name == name })
	if i < 0 {
		return "", false, nil
	}
	switch from := env[i].ValueFrom; {
	case from == nil:
		value, err = f.expand(ctx, env[i].Value, env[:i])
	case from.SecretKeyRef != nil:
		value, err = f.secret(ctx, from.SecretKeyRef.Name, from.SecretKeyRef.Key)
	case from.ConfigMapKeyRef != nil:
		var found *corev1.ConfigMap
		if found, err = f.core.ConfigMaps(f.pod.Namespace).Get(ctx, from.ConfigMapKeyRef.Name, metav1.GetOptions{}); err == nil {
			value = found.Data[from.ConfigMapKeyRef.Key]
		}
	default:
		err = fmt.Errorf("%s comes from neither a Secret nor a ConfigMap; use apiKeySecretRef", name)
	}
	return value, true, err
}

func (f keyFinder) secret(ctx context.Context, name, key string) (string, error) {
	secret, err := f.core.Secrets(f.pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return string(secret.Data[key]), nil
}

// file reads one that is mounted from a Secret.
func (f keyFinder) file(ctx context.Context, name string) (string, error) {
	for _, mount := range f.server.VolumeMounts {
		below, mounted := strings.CutPrefix(path.Clean(name)+"/", path.Clean(mount.MountPath)+"/")
		i := slices.IndexFunc(f.pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name })
		if !mounted || i < 0 || f.pod.Spec.Volumes[i].Secret == nil {
			continue
		}
		source, key := f.pod.Spec.Volumes[i].Secret, path.Join(mount.SubPath, below)
		if j := slices.IndexFunc(source.Items, func(item corev1.KeyToPath) bool { return item.Path == key }); j >= 0 {
			key = source.Items[j].Key
		}
		return f.secret(ctx, source.SecretName, key)
	}
	return "", fmt.Errorf("%s is not mounted from a Secret; use apiKeySecretRef", name)
}
