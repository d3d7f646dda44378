package watch_test

import (
	"strings"
	"testing"

	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/watch"
)

func TestCommitThatCannotBeAppliedStopsNoRollback(t *testing.T) {
	w := withFiles(t, map[string]string{"a.yaml": pair("chat", "contextSize: 512")})
	r := w.start(func(options *watch.Options) { options.Plan.Rollback, options.Plan.Stage = true, diff.StageNone })
	w.runPod("chat", readyPod, 1)
	w.save("a.yaml", pair("chat", "contextSize: 1024"))
	w.awaitArgument("chat", "1024")
	w.save("a.yaml", pair("chat", "contextSize: 2048, podLabels: {a: b}, tolerations: [{key: a, operator: Exists, value: b}]"))
	r.awaitLog("tolerations")

	w.runPod("chat", `{conditions: null, containerStatuses: [{name: server, image: i, state: {terminated: {exitCode: 1}}}]}`, 0)
	w.PatchAs("test", w.Deployment("chat"), "status: {observedGeneration: 1000}")
	eventually(t, "it is rolled back", func() bool { return strings.Contains(w.arguments("chat"), "512") })
	r.awaitLog("the change is held back")
}
