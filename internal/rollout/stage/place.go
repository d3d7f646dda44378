package stage

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

// placement says where the pod runs, and which claims it must not mount.
type placement struct {
	// node is empty for any.
	node string
	// leftAlone holds a reason for each such claim.
	leftAlone map[string]string
	// missing names a claim without which the real pod could not start.
	missing string
}

func (s *Stage) place(ctx context.Context, pods []corev1.Pod) (placement, error) {
	place := placement{leftAlone: map[string]string{}}
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		return pod.Spec.NodeName == "" || hasEnded(&pod) || pod.Name == podName(s.Service.Name, s.ID)
	})
	for _, volume := range s.Version.Pod().Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		name := volume.PersistentVolumeClaim.ClaimName
		var claim corev1.PersistentVolumeClaim
		err := s.Cluster.Get(ctx, client.ObjectKey{Namespace: s.Service.Namespace, Name: name}, &claim)
		switch {
		case slices.Contains(s.Absent, v1alpha1.Ref{Kind: "PersistentVolumeClaim", Namespace: s.Service.Namespace, Name: name}):
			place.leftAlone[name] = "does not exist yet"
		case apierrors.IsNotFound(err):
			place.missing = name
		case apierrors.IsForbidden(err):
			place.leftAlone[name] = "may not be read"
		case err != nil:
			return place, err
		default:
			s.placeClaim(&place, &claim, pods)
		}
	}
	return place, nil
}

func (s *Stage) placeClaim(place *placement, claim *corev1.PersistentVolumeClaim, pods []corev1.Pod) {
	has := func(mode corev1.PersistentVolumeAccessMode) bool {
		return slices.Contains(claim.Spec.AccessModes, mode)
	}
	follow := func(pod corev1.Pod) {
		if s.unpinned || place.node != "" && place.node != pod.Spec.NodeName {
			place.leftAlone[claim.Name] = "is tied to a node that does not take the stage"
		} else {
			place.node = pod.Spec.NodeName
		}
	}
	user := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return mounts(&pod.Spec, claim.Name) })
	switch {
	case has(corev1.ReadWriteMany), has(corev1.ReadOnlyMany) && claim.Spec.VolumeName != "":
	case user >= 0 && has(corev1.ReadWriteOncePod):
		place.leftAlone[claim.Name] = "is ReadWriteOncePod, and in use"
	case user >= 0:
		follow(pods[user])
	case claim.Spec.VolumeName == "":
		// Its first pod decides where it is made, and only an old pod's node is known to have room for the new one.
		old := s.ownPods(pods)
		if len(old) > 0 && asksNoMore(&s.Version.Pod().Spec, &old[0].Spec) {
			follow(old[0])
		} else {
			place.leftAlone[claim.Name] = "is not bound yet, which the real pod must do"
		}
	}
}

func mounts(pod *corev1.PodSpec, claim string) bool {
	return slices.ContainsFunc(pod.Volumes, func(volume corev1.Volume) bool {
		return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim
	})
}

func asksNoMore(pod, old *corev1.PodSpec) bool {
	asked := pod.Containers[0].Resources
	for _, list := range []corev1.ResourceList{asked.Requests, asked.Limits} {
		for name, amount := range list {
			if amount.Cmp(charged(old, string(name))) > 0 {
				return false
			}
		}
	}
	return len(pod.ResourceClaims) <= len(old.ResourceClaims)
}
