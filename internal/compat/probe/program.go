// Package probe finds out, from outside, what a build of llmkube offers to other programs.
// The same probes write a release's records, and hold the present build against them.
package probe

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/internal/compat"
	"github.com/llmkube/llmkube/internal/testcluster"
)

var must = testcluster.Must

// Program is a build of llmkube, with a release's specs and a cluster of its own.
type Program struct {
	compat.Release
	// Cluster has the namespace "default".
	Cluster *testcluster.Space
	Binary  string
}

// New starts an empty cluster for a binary.
func New(release compat.Release, binary string) Program {
	server, err := testcluster.Start()
	must(release.T, err)
	release.T.Cleanup(func() { must(release.T, server.Stop()) })
	return Program{release, &testcluster.Space{Server: server, T: release.T, Name: "default"}, binary}
}

// For returns the same program and cluster, for a subtest.
func (p Program) For(t *testing.T) Program {
	p.T, p.Cluster = t, &testcluster.Space{Server: p.Cluster.Server, T: t, Name: p.Cluster.Name}
	return p
}

// Command prepares a run in the folder of the specs.
func (p Program) Command(arguments ...string) *exec.Cmd {
	command := exec.Command(p.Binary, arguments...)
	command.Dir = p.Path("specs")
	command.Env = append(os.Environ(), "KUBECONFIG="+p.Cluster.Kubeconfig)
	return command
}

// Result is how a run ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run gives the code -1 to a run that takes over a minute, as one does that waits for what a break has hidden.
func (p Program) Run(arguments ...string) Result {
	p.T.Helper()
	var stdout, stderr bytes.Buffer
	command := p.Command(arguments...)
	command.Stdout, command.Stderr = &stdout, &stderr
	must(p.T, command.Start())
	defer time.AfterFunc(time.Minute, func() { _ = command.Process.Kill() }).Stop()
	_ = command.Wait() // Its state is read from the command.
	return Result{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// Succeed returns the output of a run that must succeed.
func (p Program) Succeed(arguments ...string) string {
	p.T.Helper()
	result := p.Run(arguments...)
	if result.Code != 0 {
		p.T.Fatalf("llmkube %s: exit %d:\n%s%s", strings.Join(arguments, " "), result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Start runs a command until the test ends. The result reads its standard output so far.
func (p Program) Start(command *exec.Cmd) (stdout func() string) {
	p.T.Helper()
	dir := p.T.TempDir()
	create := func(name string) *os.File {
		file, err := os.Create(filepath.Join(dir, name))
		must(p.T, err)
		p.T.Cleanup(func() { _ = file.Close() })
		return file
	}
	read := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(dir, name))
		return string(text)
	}
	command.Stdout, command.Stderr = create("stdout"), create("stderr")
	must(p.T, command.Start())
	p.T.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
		if p.T.Failed() {
			p.T.Logf("llmkube %s said:\n%.3000s", command.Args[1], read("stderr"))
		}
	})
	return func() string { return read("stdout") }
}

// Replay puts into the cluster what the release left in one, down to who owns which field.
func (p Program) Replay() {
	p.T.Helper()
	ctx := p.T.Context()
	for _, recorded := range p.Objects() {
		object := recorded.DeepCopy()
		must(p.T, p.Cluster.Create(ctx, object))
		// The creator has taken every field. A write that changes none takes none.
		object.SetManagedFields(recorded.GetManagedFields())
		must(p.T, p.Cluster.Update(ctx, object))
		if got, want := managers(object), managers(recorded); got != want {
			p.T.Fatalf("%s %s is managed by %s, want %s", object.GetKind(), object.GetName(), got, want)
		}
	}
	// The Metal host is to count as alive throughout.
	var leases coordinationv1.LeaseList
	must(p.T, p.Cluster.List(ctx, &leases, client.InNamespace(p.Cluster.Name)))
	for _, lease := range leases.Items {
		lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds = new(metav1.NowMicro()), new(int32(time.Hour.Seconds()))
		must(p.T, p.Cluster.Update(ctx, &lease))
	}
}

func managers(object *unstructured.Unstructured) string {
	var names []string
	for _, entry := range object.GetManagedFields() {
		names = append(names, entry.Manager+"/"+string(entry.Operation))
	}
	return strings.Join(names, " ")
}
