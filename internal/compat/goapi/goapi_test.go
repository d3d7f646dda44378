package goapi_test

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/llmkube/llmkube/internal/compat"
	"github.com/llmkube/llmkube/internal/compat/goapi"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReleasedAPIStays(t *testing.T) {
	module, err := goapi.Load(compat.Root(t))
	must(t, err)
	compat.Each(t, func(t *testing.T, release compat.Release) {
		breaks, err := module.Breaks(release.Read(compat.APIRecord))
		must(t, err)
		release.Report(compat.APIRecord, breaks)
	})
}

func load(t *testing.T, public, internal string) *goapi.Module {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, fstest.MapFS{
		"go.mod":          {Data: []byte("module example.com/m\ngo 1.26\n")},
		"p/p.go":          {Data: []byte("package p\n" + public)},
		"internal/q/q.go": {Data: []byte("package q\n" + internal)},
	}))
	module, err := goapi.Load(dir)
	must(t, err)
	return module
}

func TestTypesMayMoveButNotChange(t *testing.T) {
	const (
		declared = "type Phase string\n" +
			"const Ready Phase = \"Ready\"\n" +
			"type Status struct { Phase Phase `json:\"phase\"`; Log detail }\n" +
			"type detail struct { Line int }\n" +
			"func (Status) Settled() bool { return true }\n"
		function = "func Observe[K comparable](K) []Status { return nil }\n"
		aliases  = "import \"example.com/m/internal/q\"\n" +
			"type Phase = q.Phase\n" +
			"const Ready = q.Ready\n" +
			"type Status = q.Status\n"
	)
	released := load(t, declared+function, "").API
	for _, c := range []struct{ from, to, want string }{
		{"", "", ""},
		{"Log detail", "Log detail; Added int", ""},
		{"Log detail", "", "P_Status.Log: removed"},
		{"Log detail", "Log detail; private []int", "P_Status: old is comparable"},
		{"Line int", "Line string", "Line: changed from int to string"},
		{"Settled", "Done", "P_Status.Settled: removed"},
		{"(Status)", "(*Status)", "P_Status.Settled: removed"},
		{`"Ready"`, `"Up"`, "P_Ready: value changed"},
		{`"phase"`, `"state"`, "P_Status.Phase: JSON tag changed"},
		{`"phase"`, `"phase,omitempty"`, "P_Status.Phase: JSON tag changed"},
	} {
		t.Run(c.to, func(t *testing.T) {
			t.Parallel()
			breaks, err := load(t, aliases+function, strings.Replace(declared, c.from, c.to, 1)).Breaks(released)
			must(t, err)
			got := strings.Join(breaks, "\n")
			if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
				t.Errorf("want %q, got %q", c.want, got)
			}
		})
	}
}
