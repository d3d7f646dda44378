package watch_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/watch"
)

func sleeper(t *testing.T, fields string) *world {
	return withFiles(t, map[string]string{"a.yaml": pair("chat", fields)})
}

func (w *world) replicas() int32 { return *w.Deployment("chat").Spec.Replicas }

func (w *world) awaitReplicas(count int32) {
	w.T.Helper()
	eventually(w.T, fmt.Sprint("it has ", count), func() bool { return w.exists("chat") && w.replicas() == count })
}

func stuckAfter(limit time.Duration) func(*watch.Options) {
	return func(options *watch.Options) { options.Timing.Stuck = limit }
}

func TestSlowWakeStaysAndFailedWakeIsFreed(t *testing.T) {
	w := sleeper(t, "scaleToZero: {ttl: 1s}")
	w.start(stuckAfter(4 * time.Second))
	w.runPod("chat", `{phase: Running, containerStatuses: [{name: server, image: i, imageID: i, ready: false, restartCount: 0, state: {running: {}}}]}`, 0)
	time.Sleep(6 * time.Second)
	want(t, "replicas while it loads", w.replicas(), 1)
	w.runPod("chat", `{phase: Pending, containerStatuses: [{name: server, image: i, imageID: i, ready: false, restartCount: 0, state: {running: null, waiting: {reason: InvalidImageName}}}]}`, 0)
	w.awaitReplicas(0)
}

func TestStuckWakeIsReapedWithNoLeaderDownToTheFloor(t *testing.T) {
	w := sleeper(t, "scaleToZero: {ttl: 1s, minWarm: 2}")
	first := w.start()
	w.awaitReplicas(2)
	first.stop()
	w.ApplyAs("test", "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: held}, spec: {holderIdentity: gone, leaseDurationSeconds: 3600}}")
	w.PatchAs("llmkube-router", w.Deployment("chat"), "spec: {replicas: 4}")
	r := w.start(stuckAfter(time.Second), func(options *watch.Options) { options.LeaseName = "held" })
	w.awaitReplicas(2)
	want(t, "it leads", r.leads(), false)
	for _, write := range testcluster.Writes(r.proxy.Take()) {
		want(t, "a write without the Lease is to scale", strings.HasSuffix(write.Path, "/scale"), true)
	}
}

func TestRetriesOfARefusedChangeKeepNothingAwake(t *testing.T) {
	w := sleeper(t, "scaleToZero: {ttl: 1s}")
	first := w.start()
	w.awaitReplicas(1)
	first.stop()
	w.ApplyAs("test",
		"{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: held}, spec: {holderIdentity: gone, leaseDurationSeconds: 3600}}")
	w.start(stuckAfter(2*time.Second), func(options *watch.Options) { options.LeaseName = "held" })
	refusals := 0
	eventually(t, "it sleeps", func() bool {
		refusals++
		const refused = `metadata: {annotations: {inference.llmkube.dev/rollout: '{"pending": {"phase": "Refused", "refusals": %d}}'}}`
		w.PatchAs("llmkube-rollout", w.Deployment("chat"), fmt.Sprintf(refused, refusals))
		time.Sleep(500 * time.Millisecond)
		return w.replicas() == 0
	})
}

func TestFailedReapIsCountedAndDoesNotMoveTheTime(t *testing.T) {
	w := sleeper(t, "scaleToZero: {ttl: 1s}")
	r := w.start(stuckAfter(2 * time.Second))
	r.proxy.Admit(func(request testcluster.Request) bool {
		return request.Method != http.MethodPut || !strings.HasSuffix(request.Path, "/scale")
	})
	eventually(t, "it fails", func() bool { return testutil.ToFloat64(r.Metrics.Failures.WithLabelValues("", "ReapFailed")) > 1 })
	lastReap := func() float64 { return testutil.ToFloat64(r.Metrics.LastReap.WithLabelValues("")) }
	before := lastReap()
	time.Sleep(time.Second)
	want(t, "the time of the last reap", lastReap(), before)
	r.proxy.Admit(nil)
	w.awaitReplicas(0)
	eventually(t, "the time moves", func() bool { return lastReap() > before })
	r.settle()
	want(t, "replicas after another pass", w.replicas(), 0)
}

func TestRouterResourceFollowsItsServices(t *testing.T) {
	w := withResources(t)
	w.start()
	w.CreateAs("test", spec("ModelRouter", "front", "backends: [{name: b, inferenceServiceRef: {name: chat}}], defaultRoute: b, proxy: {image: own}"))
	eventually(t, "the router runs", func() bool { return w.exists("front-router-proxy") })
	w.CreateAs("test", pair("chat", "scaleToZero: {}"))
	eventually(t, "it may wake the service", func() bool { return w.Deployment("front-router-proxy").Spec.Template.Spec.ServiceAccountName != "" })
}
