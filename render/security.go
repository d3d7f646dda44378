package render

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// The curl image's user, and the group under which the LLMKube operator wrote its caches.
const (
	cacheUser  int64 = 100
	cacheGroup int64 = 102
)

func (s *server) podSecurity() *corev1.PodSecurityContext {
	security := s.fleet.podSecurity(s.spec.PodSecurityContext)
	const firstPort = "net.ipv4.ip_unprivileged_port_start"
	stated := slices.ContainsFunc(security.Sysctls, func(sysctl corev1.Sysctl) bool { return sysctl.Name == firstPort })
	if s.port < 1024 && !stated {
		// The server has no capability to bind a low port. Pod Security allows this setting.
		security.Sysctls = append(security.Sysctls, corev1.Sysctl{Name: firstPort, Value: "0"})
	}
	return security
}

func (f *fleet) podSecurity(own *corev1.PodSecurityContext) *corev1.PodSecurityContext {
	security := cmp.Or(own.DeepCopy(), &corev1.PodSecurityContext{})
	if !f.config.RunAsAssignedUser {
		security.FSGroup = cmp.Or(security.FSGroup, new(cacheGroup))
	}
	security.FSGroupChangePolicy = cmp.Or(security.FSGroupChangePolicy, new(corev1.FSGroupChangeOnRootMismatch))
	security.SeccompProfile = cmp.Or(security.SeccompProfile, &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault})
	return security
}

func (s *server) serverSecurity() *corev1.SecurityContext {
	own := s.spec.SecurityContext
	if own != nil && s.spec.Image != "" {
		return own
	}
	security := withoutPrivileges(own)
	if s.spec.Image == "" && s.runtime.anyUser {
		s.fleet.runAsCacheUser(security, s.spec.PodSecurityContext)
	}
	return security
}

func (f *fleet) downloaderSecurity(pod *corev1.PodSecurityContext) *corev1.SecurityContext {
	security := withoutPrivileges(nil)
	security.ReadOnlyRootFilesystem = new(true)
	f.runAsCacheUser(security, pod)
	return security
}

func withoutPrivileges(own *corev1.SecurityContext) *corev1.SecurityContext {
	security := cmp.Or(own.DeepCopy(), &corev1.SecurityContext{})
	if orZero(security.Privileged) {
		return security
	}
	security.Capabilities = cmp.Or(security.Capabilities, &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}})
	// Kubernetes refuses to combine this capability with a ban on escalation.
	if !slices.Contains(security.Capabilities.Add, "CAP_SYS_ADMIN") {
		security.AllowPrivilegeEscalation = cmp.Or(security.AllowPrivilegeEscalation, new(false))
	}
	return security
}

// runAsCacheUser picks an unprivileged user, unless the spec or the cluster picks one.
func (f *fleet) runAsCacheUser(security *corev1.SecurityContext, own *corev1.PodSecurityContext) {
	pod := orZero(own)
	if security.RunAsUser == nil && pod.RunAsUser == nil && !f.config.RunAsAssignedUser {
		security.RunAsUser = new(cacheUser)
		if pod.RunAsGroup == nil {
			security.RunAsGroup = cmp.Or(security.RunAsGroup, new(cacheGroup))
		}
	}
	user := cmp.Or(security.RunAsUser, pod.RunAsUser)
	if security.RunAsNonRoot == nil && (user == nil || *user != 0) {
		security.RunAsNonRoot = new(true)
	}
}
