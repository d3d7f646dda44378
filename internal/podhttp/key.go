package podhttp

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/serverargs"
)

// findKey returns a key that a pod's server accepts, or "" if it wants none.
func findKey(ctx context.Context, core corev1client.CoreV1Interface, pod *corev1.Pod) (string, error) {
	return serverargs.Key(pod.Labels[v1alpha1.LabelRuntime], &pod.Spec, func(from *corev1.EnvVarSource) (string, error) {
		if ref := from.SecretKeyRef; ref != nil {
			secret, err := core.Secrets(pod.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
			if err != nil {
				return "", err
			}
			return string(secret.Data[ref.Key]), nil
		}
		settings, err := core.ConfigMaps(pod.Namespace).Get(ctx, from.ConfigMapKeyRef.Name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		return settings.Data[from.ConfigMapKeyRef.Key], nil
	})
}
