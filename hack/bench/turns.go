package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/status"
	"github.com/llmkube/llmkube/internal/testcluster"
)

func init() { parts["turns"] = benchTurns }

const (
	turnsImage   = "localhost/llmkube:bench"
	turnsService = `{apiVersion: inference.llmkube.dev/v1alpha1, kind: Model, metadata: {name: %[1]s},
  spec: {source: "%[2]s/first.gguf", hardware: {accelerator: %[3]s}}}
---
{apiVersion: inference.llmkube.dev/v1alpha1, kind: InferenceService, metadata: {name: %[1]s},
  spec: {modelRef: %[1]s, renderRevision: 2, contextSize: 512, %[4]s}}
---
`
	turnsRouter = `{apiVersion: inference.llmkube.dev/v1alpha1, kind: ModelPool, metadata: {name: p},
  spec: {default: a, members: [{inferenceServiceRef: {name: a}}, {inferenceServiceRef: {name: b}}]}}
---
{apiVersion: inference.llmkube.dev/v1alpha1, kind: ModelRouter, metadata: {name: r}, spec: {defaultRouteStrategy: BackendNameMatch,
  backends: [{name: a, inferenceServiceRef: {name: a}}, {name: b, inferenceServiceRef: {name: b}},
    {name: sleeper, inferenceServiceRef: {name: sleeper}}], proxy: {image: "` + turnsImage + `"}}}`
)

func benchTurns(b *bench) {
	server, source := must(testcluster.Existing()), b.slowSource()
	namespace, core := newNamespace(server), must(coreclient.NewForConfig(server.Config))
	measure("make", "-s", "image", "IMAGE="+turnsImage)
	measure(peer("ctr"), "-n", "k8s.io", "images", "import", "dist/llmkube-image.tar")
	for i := range 3 {
		b.addVolume(fmt.Sprint(namespace, "-", i))
	}
	specs := fmt.Sprintf(turnsService, "a", source, "cuda", "") + fmt.Sprintf(turnsService, "b", source, "cuda", "") +
		fmt.Sprintf(turnsService, "sleeper", source, "cpu", "scaleToZero: {}") + turnsRouter
	measure(b.llmkube, "apply", "-f", b.write("turns.yaml", specs), "-n", namespace, "--wait", "--timeout", "5m")
	service := must(core.Services(namespace).Get(context.Background(), "r"+v1alpha1.RouterSuffix, metav1.GetOptions{}))
	router := "http://" + service.Spec.ClusterIP + ":8080"
	await("the router answers", func() bool { _, ok := get(router + "/readyz"); return ok })

	compare := func(what string, next func(run int) (model string)) {
		var whole, stops, starts, added []float64
		for run := range 7 {
			model := next(run)
			took, share := podsShare(core.Pods(namespace), func() {
				body := strings.NewReader(`{"model": "` + model + `", "prompt": "hi", "max_tokens": 1}`)
				check(drain(http.Post(router+"/v1/completions", "application/json", body)))
			})
			whole, added = append(whole, took.Seconds()), append(added, (took-share.stopping-share.starting).Seconds())
			stops, starts = append(stops, share.stopping.Seconds()), append(starts, share.starting.Seconds())
		}
		row(middle(added) < 0.5, what, fmt.Sprintf("%.2f s", middle(whole)),
			fmt.Sprintf("the old pod's stop %.2f s, the new one's start %.2f s", middle(stops), middle(starts)),
			fmt.Sprintf("%.2f s added", middle(added)), "< 0.5 s")
	}
	compare("a wake", func(int) string {
		measure(peer("kubectl"), "-n", namespace, "scale", "deployment/sleeper", "--replicas=0")
		await("it sleeps", func() bool {
			its := metav1.ListOptions{LabelSelector: v1alpha1.LabelService + "=sleeper"}
			return len(must(core.Pods(namespace).List(context.Background(), its)).Items) == 0
		})
		return "sleeper"
	})
	compare("a swap", func(run int) string {
		time.Sleep(3 * time.Second)
		return []string{"b", "a"}[run%2]
	})
}

type podTimes struct{ stopping, starting time.Duration }

// podsShare times some work, and the part of it in which a pod was stopping or starting.
func podsShare(pods coreclient.PodInterface, work func()) (took time.Duration, share podTimes) {
	now := must(pods.List(context.Background(), metav1.ListOptions{}))
	changes := must(pods.Watch(context.Background(), metav1.ListOptions{ResourceVersion: now.ResourceVersion}))
	defer changes.Stop()
	result := make(chan podTimes, 1)
	go func() {
		var total podTimes
		since := map[string]time.Time{}
		for change := range changes.ResultChan() {
			pod, isPod := change.Object.(*corev1.Pod)
			if !isPod {
				continue
			}
			settled := change.Type == watch.Deleted || status.HasEnded(pod) || pod.DeletionTimestamp == nil && status.IsReady(pod)
			if began, moving := since[pod.Name]; settled && moving {
				if pod.DeletionTimestamp != nil {
					total.stopping += time.Since(began)
				} else {
					total.starting += time.Since(began)
				}
				delete(since, pod.Name)
			} else if !settled && !moving {
				since[pod.Name] = time.Now()
			}
		}
		result <- total
	}()
	began := time.Now()
	work()
	took = time.Since(began)
	changes.Stop()
	return took, <-result
}
