package uses

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Key is one entry of a Secret or ConfigMap in a pod's namespace.
type Key struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	Key  string `json:"key"`
}

// KeysOf lists the entries that a pod names, and cannot start without.
func KeysOf(pod *corev1.PodSpec) (keys []Key) {
	add := func(kind, name string, optional *bool, items ...corev1.KeyToPath) {
		for _, item := range items {
			if !ptr.Deref(optional, false) {
				keys = append(keys, Key{kind, name, item.Key})
			}
		}
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, variable := range container.Env {
			from := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
			if ref := from.SecretKeyRef; ref != nil {
				add(secret.Kind, ref.Name, ref.Optional, corev1.KeyToPath{Key: ref.Key})
			}
			if ref := from.ConfigMapKeyRef; ref != nil {
				add(configMap.Kind, ref.Name, ref.Optional, corev1.KeyToPath{Key: ref.Key})
			}
		}
	}
	for _, volume := range pod.Volumes {
		if source := volume.Secret; source != nil {
			add(secret.Kind, source.SecretName, source.Optional, source.Items...)
		}
		if source := volume.ConfigMap; source != nil {
			add(configMap.Kind, source.Name, source.Optional, source.Items...)
		}
	}
	return keys
}
