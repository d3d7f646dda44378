package probe

import (
	"os/exec"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

// FillsVolume reports whether an object is one of those whose downloads are in compat.VolumeCache.
func FillsVolume(object *unstructured.Unstructured) bool {
	name := object.GetKind() + " " + object.GetName()
	return name == "Deployment pinned" || strings.HasPrefix(name, "Job whole-prefetch-")
}

// Downloader prepares a run of a workload's first container on this machine, with a folder for its volume.
func Downloader(t testing.TB, workload *unstructured.Unstructured, shell, volume string) *exec.Cmd {
	var pod corev1.PodSpec
	content, _, _ := unstructured.NestedMap(workload.Object, "spec", "template", "spec")
	must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(content, &pod))
	container := append(pod.InitContainers, pod.Containers...)[0]

	command := exec.Command(shell, container.Command[1:]...)
	command.Env = []string{"FETCH_ATTEMPTS=2", "FETCH_REPORT=/dev/null"}
	for _, variable := range container.Env {
		value := strings.ReplaceAll(variable.Value, "$$", "$") // as the kubelet does
		if rest, inVolume := strings.CutPrefix(value, v1alpha1.CacheMountPath); inVolume {
			value = volume + rest
		}
		command.Env = append(command.Env, variable.Name+"="+value)
	}
	return command
}
