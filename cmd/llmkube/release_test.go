package main

import (
	"context"
	"encoding/json"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/llmkube/llmkube/apply"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/compat"
	"github.com/llmkube/llmkube/internal/compat/probe"
	"github.com/llmkube/llmkube/internal/testcluster"
)

// unhide puts into the help what is deprecated or hidden, as that still works.
func unhide(command *cobra.Command) {
	command.Hidden, command.Deprecated = false, ""
	for _, flags := range []*pflag.FlagSet{command.Flags(), command.PersistentFlags()} {
		flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden, flag.ShorthandDeprecated = false, "" })
	}
	for _, child := range command.Commands() {
		unhide(child)
	}
}

func TestReleasedCommandsAndFieldsStay(t *testing.T) {
	t.Parallel()
	commands := probe.Commands(func(arguments ...string) string {
		var output strings.Builder
		root := (&app{stdout: &output, stderr: io.Discard}).rootCommand()
		unhide(root)
		root.SetArgs(arguments)
		must(t, root.Execute())
		return output.String()
	})
	schema, _ := llmkube(t, "", "schema")
	fields := probe.Fields(t, schema)
	compat.Each(t, func(_ *testing.T, release compat.Release) {
		release.Hold(compat.CommandsRecord, commands)
		release.Hold(compat.FieldsRecord, fields)
	})
}

// Each release gets a cluster as it left one. The steps that change it come last.
func TestUpgrade(t *testing.T) {
	t.Parallel()
	compat.Each(t, func(t *testing.T, release compat.Release) {
		program := probe.New(release, "llmkube")
		program.Replay()
		step := func(name string, test func(*testing.T, probe.Program)) {
			t.Run(name, func(t *testing.T) { test(t, program.For(t)) })
		}
		step("status reads the hosts' slices", statusReadsHosts)
		step("a set is found whole", setIsFoundWhole)
		step("apply writes nothing", applyWritesNothing)
		step("watch writes nothing", watchWritesNothing)
		step("JSON keys and exit codes stay", func(_ *testing.T, p probe.Program) { p.Hold(compat.OutputsRecord, p.Outputs()) })
		step("routes and metrics stay", func(_ *testing.T, p probe.Program) {
			recorded := p.Facts(compat.ServersRecord)
			p.Hold(compat.ServersRecord, p.Servers(func(seen compat.Facts) bool { return recorded.Breaks(seen) == nil }))
		})
	})
}

func statusReadsHosts(t *testing.T, p probe.Program) {
	var report struct{ Services []apply.Status }
	must(t, json.Unmarshal([]byte(p.Succeed("status", "-o", "json")), &report))
	statuses := map[string]apply.Status{}
	for _, status := range report.Services {
		statuses[status.Service] = status
	}
	if served := statuses["studio"]; served.Phase != apply.PhaseReady || served.Ready != 1 {
		t.Errorf("the host's replica does not count as ready: %+v", served)
	}
	if refused := statuses["mlx"]; refused.Phase != apply.PhaseFailed || !strings.HasPrefix(refused.Message, "mac: ") {
		t.Errorf("the host's refusal is lost: %+v", refused)
	}
	if suspended := statuses["embeddings"]; suspended.Phase != apply.PhaseSuspended {
		t.Errorf("the service does not count as suspended: %+v", suspended)
	}
}

// With no input, only the set's record says which kinds and namespaces to look in.
func setIsFoundWhole(t *testing.T, p probe.Program) {
	output := p.Succeed("delete", "--set", "fleet", "--delete-claims", "--delete-namespaces", "--dry-run")
	members := 0
	for _, object := range p.Objects() {
		if object.GetAnnotations()["inference.llmkube.dev/set"] != "default/fleet" {
			continue
		}
		members++
		listed := regexp.MustCompile(`\b` + object.GetKind() + ` (\w+/)?` + regexp.QuoteMeta(object.GetName()) + `\s`)
		if !listed.MatchString(output) {
			t.Errorf("%s %s would be left behind", object.GetKind(), object.GetName())
		}
	}
	if members == 0 || strings.Contains(output, "pinned") {
		t.Errorf("want the %d members of this set, and no other's:\n%s", members, output)
	}
}

func applyWritesNothing(t *testing.T, p probe.Program) {
	proxy := p.Cluster.Proxy()
	for _, set := range compat.Sets() {
		arguments := []string{"-f", set, "--set", set, "--prune", "--kubeconfig", p.Cluster.KubeconfigFor(proxy.Config)}
		if plan := p.Run(append([]string{"diff"}, arguments...)...); plan.Code != 0 {
			t.Fatalf("an upgrade changes the set %s:\n%s%s", set, plan.Stdout, plan.Stderr)
		}
		p.Succeed(append([]string{"apply", "--fail-on", string(diff.CostRestart)}, arguments...)...)
	}
	wantNoWrites(t, proxy)
}

func wantNoWrites(t *testing.T, proxy *testcluster.Proxy) {
	t.Helper()
	for _, write := range testcluster.Writes(proxy.Take()) {
		if !strings.HasSuffix(write.Path, "/events") {
			t.Errorf("an upgrade wrote: %+v", write)
		}
	}
}

var reconciled = regexp.MustCompile(`(?m)^llmkube_last_success_timestamp_seconds\S* [1-9]`)

func watchWritesNothing(t *testing.T, p probe.Program) {
	proxy := p.Cluster.Proxy()
	var watches []probe.Server
	for _, set := range compat.Sets() {
		// A watch that was killed still holds its Lease, which would keep the next steps from applying.
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: p.Cluster.Name, Name: diff.SetRecordName(set)}}
		t.Cleanup(func() { must(t, p.Cluster.Delete(context.Background(), lease)) })
		kubeconfig := p.Cluster.KubeconfigFor(proxy.Config)
		watches = append(watches, p.Serve(kubeconfig, "--metrics-addr", "watch", "-f", set, "--set", set, "--prune"))
	}
	for _, watch := range watches {
		testcluster.Eventually(t, "all is reconciled", func() bool {
			return reconciled.MatchString(watch.Ask("GET /metrics", "").Body)
		})
	}
	wantNoWrites(t, proxy)
}
