package v1alpha1

import "fmt"

// newestRevision is not exported, since an exported constant could never change.
const newestRevision = 2

// NewestRenderRevision returns the highest `renderRevision` that this llmkube knows.
func NewestRenderRevision() int32 { return newestRevision }

func checkRevision(report Reporter, revision *int32) {
	if revision != nil && *revision > newestRevision {
		report.Error("spec.renderRevision", fmt.Sprintf("%d is newer than this llmkube", *revision),
			fmt.Sprintf("upgrade llmkube, or use %d", newestRevision))
	}
}
