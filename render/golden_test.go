package render_test

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/llmkube/llmkube/internal/downloader"
	"github.com/llmkube/llmkube/internal/ui"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var (
	frozenScript = regexp.MustCompile(`(?s)\|\n +set -u\n.*?wait "\$!"`)
	// newestScript is in no template, and so may change.
	newestScript = regexp.MustCompile(`(?s)download\.sh: \|\n.*?\n    wait "\$!"`)
)

// A change to a golden file restarts users' pods when they upgrade.
func TestGolden(t *testing.T) {
	inputs, _ := filepath.Glob("testdata/*.yaml")
	want(t, "there are inputs", len(inputs) > 0, true)
	for _, input := range inputs {
		specs, err := os.ReadFile(input)
		if err != nil {
			t.Fatal(err)
		}
		objects, problems := renderText(string(specs))
		var output bytes.Buffer
		if err := ui.WriteYAML(&output, objects); err != nil || problems.HasErrors() {
			t.Fatal(input, err, problems)
		}
		frozen := fmt.Sprintf("download.sh %.8x", sha256.Sum256([]byte(downloader.FrozenScript())))
		got := frozenScript.ReplaceAllString(output.String(), frozen)
		got = newestScript.ReplaceAllString(got, "download.sh: the newest")
		golden := strings.TrimSuffix(input, ".yaml") + ".golden"
		if *update {
			if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if expected, _ := os.ReadFile(golden); got != string(expected) {
			t.Errorf("%s (-want +got):\n%s", golden, cmp.Diff(string(expected), got))
		}
	}
}
