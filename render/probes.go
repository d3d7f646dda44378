package render

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	// loadAllowanceSeconds is how long a server may take from its start to its first healthy answer.
	loadAllowanceSeconds = 60 * 60
	// gracePeriodSeconds bounds how long a stopping pod serves the requests that it has.
	gracePeriodSeconds = 600
	// unregisterSeconds lets proxies learn that a pod is stopping.
	unregisterSeconds = 3
)

func (s *server) probes() (startup, liveness, readiness *corev1.Probe) {
	port := intstr.FromString(portName)
	handler := corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: port}}
	if s.runtime.healthPath != "" {
		handler = corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: s.runtime.healthPath, Port: port}}
	}
	// A busy server answers late, and SGLang generates a token for every probe.
	probe := func(period, failures int32) corev1.Probe {
		return corev1.Probe{ProbeHandler: handler, TimeoutSeconds: 10, PeriodSeconds: period, FailureThreshold: failures}
	}
	overrides := orZero(s.spec.ProbeOverrides)
	return override(probe(2, allowance(lockedSize(s.allWeights()...), loadAllowanceSeconds)/2), overrides.Startup),
		override(probe(15, 6), overrides.Liveness),
		override(probe(10, 3), overrides.Readiness)
}

// override takes a complete probe as written, and lays an incomplete one over the default.
func override(base corev1.Probe, own *corev1.Probe) *corev1.Probe {
	if own == nil {
		return &base
	}
	probe := *own
	if own.ProbeHandler == (corev1.ProbeHandler{}) {
		probe.ProbeHandler = base.ProbeHandler
		probe.TimeoutSeconds = cmp.Or(own.TimeoutSeconds, base.TimeoutSeconds)
		probe.PeriodSeconds = cmp.Or(own.PeriodSeconds, base.PeriodSeconds)
		probe.FailureThreshold = cmp.Or(own.FailureThreshold, base.FailureThreshold)
	}
	return &probe
}

// lifecycle delays SIGTERM, on which model servers drop their requests, until the
// last connection has closed, or from revision 2 until the last request has ended.
func (s *server) lifecycle() *corev1.Lifecycle {
	if s.runtime.drainsItself {
		return sleepBeforeStop()
	}
	script := fmt.Sprintf("sleep %d; while grep -qsE ':%04X [0-9A-F]+:[0-9A-F]{4} 01 ' /proc/net/tcp /proc/net/tcp6; do sleep 1; done",
		unregisterSeconds, s.port)
	if s.revision >= revision2 && len(s.runtime.gauges) > 0 {
		script = s.drainRequests()
	}
	return &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sh", "-c", script}}}}
}

func sleepBeforeStop() *corev1.Lifecycle {
	return &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: unregisterSeconds}}}
}
