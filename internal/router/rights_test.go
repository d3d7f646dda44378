package router_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/llmkube/llmkube/internal/router"
	"github.com/llmkube/llmkube/internal/router/cluster"
	"github.com/llmkube/llmkube/internal/testcluster"
)

// A commit that removes scaleToZero takes the right to scale from the routers that it replaces.
func TestRequestOutwaitsARightThatWasTakenAway(t *testing.T) {
	t.Parallel()
	w := server.Space(t)
	const role = `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r},
  rules: [{apiGroups: [apps], resources: [deployments/scale], resourceNames: [a], verbs: [get, update]}]}`
	w.ApplyAs("test", role+`
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: r},
  roleRef: {kind: Role, name: r}, subjects: [{kind: User, name: old}]}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {replicas: 0,
  selector: {matchLabels: {a: a}}, template: {metadata: {labels: {a: a}}, spec: {containers: [{name: a, image: a}]}}}}`)
	access, err := cluster.Connect(w.As("old"), w.Name)
	must(t, err)
	awaitRight := func(given bool) {
		eventually(t, "the Role is in force", func() bool {
			_, err := access.Deployments.GetScale(t.Context(), "a", metav1.GetOptions{})
			return apierrors.IsForbidden(err) != given
		})
	}
	var loads atomic.Bool
	home := newProvider(t, func(w http.ResponseWriter, r *http.Request) {
		map[bool]http.HandlerFunc{true: loading, false: healthy}[loads.Load()](w, r)
	})
	asleep := config(t, at(home)+`, "sleep": {"ttl": "1m", "awake": 1}`, home.url, "")
	asleep.Spec.Proxy.HoldTimeout = nil
	awaitRight(true)
	r := observe(t, router.Options{Config: asleep, Cluster: access}, &testcluster.Log{})
	want(t, r.ask(`{"model": "a"}`), "200 a")
	eventually(t, "it has been woken", func() bool { return r.log.Count("claiming a") > 0 })

	w.ApplyAs("test", strings.Replace(role, "[a]", "[other]", 1))
	awaitRight(false)
	loads.Store(true)
	answer := make(chan string, 1)
	go func() { answer <- r.ask(`{"model": "a"}`) }()
	eventually(t, "it is refused", func() bool { return r.log.Count("scaling a") > 0 })
	time.Sleep(300 * time.Millisecond) // for a wrong 503 to be sent
	loads.Store(false)
	want(t, <-answer, "200 a")
}
