//go:build e2e

package serverargs

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func llamaServer(t *testing.T, env []string, arguments ...string) string {
	t.Helper()
	program, err := exec.LookPath("llama-server")
	if err != nil {
		t.Fatal("llama-server is not on PATH; docs/development.md says how to install it")
	}
	command := exec.CommandContext(t.Context(), program, arguments...)
	command.Env = append(command.Environ(), env...)
	output, _ := command.CombinedOutput() // The callers judge the text.
	return string(output)
}

var (
	// A row of the help begins with a flag's spellings and, after one space, the names of its values.
	helpRow      = regexp.MustCompile(`^((?:-[\w.-]+,\s+)*-[\w.-]+)( \S.*?)?(  |\n)`)
	helpVariable = regexp.MustCompile(`\(env: (\w+)\)`)
	twoValues    = regexp.MustCompile(`^ [A-Z]+ [A-Z]+$`)
)

// A newer build may have more flags than the table, which Parse allows for.
func TestTableAgreesWithTheHelp(t *testing.T) {
	table, seen := Llama.table(), map[string]bool{}
	for _, entry := range strings.Split(llamaServer(t, nil, "--help"), "\n-") {
		row := helpRow.FindStringSubmatch("-" + entry + "\n")
		if row == nil {
			continue
		}
		spellings := strings.Fields(strings.ReplaceAll(row[1], ",", " "))
		first := slices.IndexFunc(spellings, func(name string) bool { return table.spellings[name].flag != nil })
		if first < 0 {
			continue
		}
		listed := table.spellings[spellings[first]].flag
		for i, name := range spellings {
			seen[name] = true
			// The help lists negations last, and the short one before the long.
			rest := spellings[i:]
			short := !strings.HasPrefix(name, "--") && len(rest) > 1
			negated := i > 0 && (strings.HasPrefix(name, "--no-") || short && strings.HasPrefix(rest[1], "--no-"))
			if table.spellings[name] != (spelling{listed, negated}) {
				t.Errorf("%s should spell %s, with negated %v", name, listed.name, negated)
			}
		}
		values := min(len(row[2]), 1)
		if twoValues.MatchString(row[2]) {
			values = 2
		}
		if listed.values != values {
			t.Errorf("%s takes %d values, not %d", listed.name, values, listed.values)
		}
		if variable := helpVariable.FindStringSubmatch(entry); variable != nil && table.variables[variable[1]].flag != listed {
			t.Errorf("%s should set %s", variable[1], listed.name)
		}
	}
	for name := range table.spellings {
		if !seen[name] {
			t.Errorf("llama-server has no %s", name)
		}
	}
}

func TestServerReadsAsParseDoes(t *testing.T) {
	// The server stops at the first item that is neither a flag of its own nor a value.
	for _, items := range []string{
		"--ctx_size 5", "-c 5 -c 32k", "--alias -m", "--alias --model", "--seed -1", "-fa 0", "-nkvo --no_jinja",
		"--mlock x", "--alias -m x", "--control-vector-layer-range 1 2 3", "--ctx-size=5", "-c5", "--ctx 5", "--no-metrics", "-1",
	} {
		all := append(strings.Fields(items), "--the-end")
		arguments := Llama.Parse(all)
		stop := slices.IndexFunc(arguments, func(a Argument) bool { return a.Name == "" || a.Guessed || a.Joined })
		want := fmt.Sprintf("invalid argument: %s\n", arguments[stop].Item)
		if output := llamaServer(t, nil, all...); !strings.Contains(output, want) {
			t.Errorf("%s: want %q, got %q", items, want, output)
		}
	}
	output := llamaServer(t, []string{"LLAMA_ARG_CTX_SIZE=7"}, "-c", "5", "--version")
	if !strings.Contains(output, "will be overwritten by command line argument") {
		t.Errorf("an argument should win over a variable: %q", output)
	}
}
