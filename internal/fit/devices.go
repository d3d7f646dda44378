package fit

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/llmkube/llmkube/internal/quantities"
	"github.com/llmkube/llmkube/render"
)

// deviceMiB holds the memory that drivers report, which is less than that in a device's name.
var deviceMiB = map[string]int64{
	"T4": 15360, "L4": 23034, "A10G": 23028, "L40S": 46068, "A100-40GB": 40960, "A100-80GB": 81920, "H100": 81559, "H200": 143771,
	"RTX3090": 24576, "RTX4090": 24564, "RTX5090": 32607,
}

// Device returns the capacity of a GPU, given by its name or as an amount.
func Device(name string) (Capacity, error) {
	if mebibytes := deviceMiB[strings.ToUpper(name)]; mebibytes > 0 {
		return Capacity{mebibytes << 20, strings.ToUpper(name)}, nil
	}
	if amount, ok := quantities.Parse(name); ok && amount.CmpInt64(1<<20) >= 0 {
		return Capacity{amount.Value(), "--device"}, nil
	}
	return Capacity{}, fmt.Errorf("unknown device %q; give an amount such as 24Gi, or one of %s",
		name, strings.Join(slices.Sorted(maps.Keys(deviceMiB)), ", "))
}

// OnNodes returns the capacity of the largest node that a service selects. A GPU's memory
// is known from the label of NVIDIA's feature discovery.
func OnNodes(w render.Workload, nodes []corev1.Node) (largest Capacity) {
	for _, node := range nodes {
		bytes := node.Status.Allocatable.Memory().Value()
		if w.GPUs > 0 {
			mebibytes, _ := strconv.ParseInt(node.Labels["nvidia.com/gpu.memory"], 10, 32)
			bytes = mebibytes << 20
			if node.Status.Allocatable.Name("nvidia.com/gpu", resource.DecimalSI).Value() < int64(w.GPUs) {
				continue
			}
		}
		if bytes > largest.Bytes && labels.SelectorFromSet(w.NodeSelector).Matches(labels.Set(node.Labels)) {
			largest = Capacity{bytes, "node " + node.Name}
		}
	}
	return largest
}
