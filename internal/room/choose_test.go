package room

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestWhoGivesUpItsGPU(t *testing.T) {
	pod := func(gpus int, fields string) corev1.Pod {
		const text = `{spec: {containers: [{name: s, resources: {requests: {a.b/gpu: %d, memory: %[1]dGi}}}], %s},
  status: {conditions: [{type: PodScheduled, status: "False", message: "0/2 nodes are available: 2 Insufficient a.b/gpu."}]}}`
		return parse[corev1.Pod](t, fmt.Sprintf(text, gpus, fields))
	}
	idle := func(name string, minutes time.Duration, floor int32, pods ...corev1.Pod) Holder {
		deployment := &appsv1.Deployment{}
		deployment.Name = name
		return Holder{deployment, floor, time.Now().Add(-minutes * time.Minute), pods}
	}
	onA, onB := pod(1, "nodeName: a"), pod(1, "nodeName: b")
	x, y := idle("x", 1, 0, onA), idle("y", 2, 0, onB)
	known := parse[map[string]*corev1.Node](t, "{a: {metadata: {labels: {zone: a}}}, b: {spec: {taints: [{key: k, effect: NoSchedule}]}}}")
	inZoneB := parse[[]*corev1.NodeSelector](t, "[nodeSelectorTerms: [matchExpressions: [{key: zone, operator: In, values: [b]}]]]")
	free := func(amounts string) map[string]corev1.ResourceList {
		return parse[map[string]corev1.ResourceList](t, "a: {"+amounts+"}")
	}
	for _, c := range []struct {
		name    string
		waker   corev1.Pod
		holders []Holder
		where   surroundings
		want    string
	}{
		{"the one that has been idle longest", pod(1, ""), []Holder{x, y}, surroundings{}, "y"},
		{"but a lower priority first", pod(1, ""), []Holder{idle("x", 1, 0, pod(1, "nodeName: a, priority: -1")), y}, surroundings{}, "x"},
		{"never a higher one", pod(1, "priority: -1"), []Holder{x}, surroundings{}, ""},
		{"nor one at its minWarm", pod(1, ""), []Holder{idle("x", 1, 1, onA)}, surroundings{}, ""},
		{"nor one whose spare pod may be anywhere", pod(1, ""), []Holder{idle("x", 1, 1, onA, onB)}, surroundings{}, ""},
		{"one above it on one node", pod(1, ""), []Holder{idle("x", 1, 1, onA, onA)}, surroundings{}, "x"},
		{"two GPUs on two nodes are no use", pod(2, ""), []Holder{x, y}, surroundings{}, ""},
		{"two on one node are", pod(2, ""), []Holder{x, y, idle("z", 3, 0, onA)}, surroundings{}, "z x"},
		{"one large before two small", pod(2, ""),
			[]Holder{x, idle("z", 3, 0, onA), idle("w", 1, 0, pod(2, "nodeName: b"))}, surroundings{}, "w"},
		{"a GPU that is free counts", pod(2, ""), []Holder{x}, surroundings{free: free("a.b/gpu: 1, memory: 1Gi")}, "x"},
		{"and so does memory that is not", pod(2, ""), []Holder{x}, surroundings{free: free("a.b/gpu: 1")}, ""},
		{"a node that cannot be read may not match", pod(1, "nodeSelector: {zone: a}"), []Holder{x}, surroundings{}, ""},
		{"one that can does", pod(1, "nodeSelector: {zone: a}"), []Holder{x, y}, surroundings{nodes: known}, "x"},
		{"a taint", pod(1, ""), []Holder{y}, surroundings{nodes: known}, ""},
		{"a volume elsewhere", pod(1, ""), []Holder{x}, surroundings{nodes: known, volumes: inZoneB}, ""},
	} {
		var names []string
		for _, chosen := range c.where.choose(&c.waker, c.holders) {
			names = append(names, chosen.Deployment.Name)
		}
		if got := strings.Join(names, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
