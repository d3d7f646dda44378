package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/internal/testcluster"
)

func init() { parts["watch"] = benchWatch }

// changes counts what a watch sends for its specs: dry runs and writes, its Lease aside.
func (p *process) changes() float64 {
	sum := 0.0
	for _, verb := range []string{"dryrun", "patch", "create", "delete"} {
		sum += p.metric("llmkube_api_requests_total", `"`+verb+`"`)
	}
	return sum
}

func (p *process) settle() {
	for before := -1.0; before != p.changes(); time.Sleep(3 * time.Second) {
		before = p.changes()
	}
}

func benchWatch(b *bench) {
	kubectl, server := peer("kubectl"), b.cluster()
	measure(kubectl, "apply", "--server-side", "-f", b.write("crds.yaml", measure(b.llmkube, "install", "--only", "crds").output))
	measure(kubectl, "wait", "crd", "--all", "--for", "condition=Established")
	edits := map[int]float64{}
	for _, size := range []int{30, 300, 3000} {
		namespace := newNamespace(server)
		p := b.start("watch", "--from-cluster", "-n", namespace)
		await("it leads", func() bool { return p.metric("llmkube_leader", "") == 1 })
		creation := measure(kubectl, "create", "-n", namespace, "-f", b.write("fleet.yaml", fleet(size)))
		began := time.Now()
		awaitDeployments(server, namespace, size)
		if lag := time.Since(began); size == 300 {
			row(lag <= 2*time.Second, "last Deployment after the last of 300 pairs", seconds(lag), "kubectl create "+seconds(creation.took), "", "≤ 2 s")
		}
		p.settle()
		before := p.changes()
		if megabytes := map[int]float64{300: 80, 3000: 250}[size]; megabytes > 0 {
			p.rest(fmt.Sprint(size, " services"), megabytes)
			atMost(fmt.Sprint("writes at rest, ", size, " services"), p.changes()-before, "", 0)
		}
		measure(kubectl, "patch", "isvc", "model-00000", "-n", namespace, "--type", "merge", "-p", `{"spec": {"contextSize": 512}}`)
		p.settle()
		if edits[size] = p.changes() - before; size == 300 {
			atMost("drift repaired, 99th percentile", repairTime(server, namespace).Seconds(), "s", 1)
		}
		stop(p.command)
	}
	row(edits[3000] <= edits[30], "dry runs and writes for one edit", fmt.Sprint(edits[3000], " at 3,000"), fmt.Sprint(edits[30], " at 30"), "", "the same")
}

func awaitDeployments(server *testcluster.Server, namespace string, size int) {
	// One at a time from the end, since listing them all would slow what is being measured.
	for i := size - 1; i >= max(0, size-40); i-- {
		deployment := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}}
		await("the Deployments exist", func() bool {
			return server.Get(context.Background(), client.ObjectKey{Namespace: namespace, Name: fmt.Sprintf("model-%05d", i)}, deployment) == nil
		})
	}
}

func repairTime(server *testcluster.Server, namespace string) time.Duration {
	ctx, times := context.Background(), make([]time.Duration, 100)
	for i := range times {
		deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprintf("model-%05d", i)}}
		check(server.Patch(ctx, deployment, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":7}}`))))
		began := time.Now()
		await("it is repaired", func() bool {
			return server.Get(ctx, client.ObjectKeyFromObject(deployment), deployment) == nil && *deployment.Spec.Replicas == 1
		})
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return times[98]
}
