package manifest

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/llmkube/llmkube/internal/specs"
)

func TestPanicInOneDocumentSparesTheOthers(t *testing.T) {
	original := readDocument
	defer func() { readDocument = original }()
	readDocument = func(b *Bundle, doc document, origins []place) {
		if strings.Contains(string(doc.text), "cursed") {
			panic("a bug")
		}
		original(b, doc, origins)
	}
	const input = "{apiVersion: v1, kind: ConfigMap, metadata: {name: cursed}}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: fine}}"
	bundle := Load(Options{Files: []string{"-"}, Stdin: strings.NewReader(input)})
	if problems := bundle.Resolve(nil); len(problems) != 1 || problems[0].File == "" || !strings.Contains(problems[0].Message, "a bug") {
		t.Errorf("the problems are %+v", problems)
	}
	if len(bundle.Input.Objects) != 1 || len(bundle.Gaps()) == 0 {
		t.Errorf("it read %d objects, with the gaps %v", len(bundle.Input.Objects), bundle.Gaps())
	}
}

func TestNullAndALinkToNowhereAreGaps(t *testing.T) {
	dir := t.TempDir()
	null, link := filepath.Join(dir, "a.yaml"), filepath.Join(dir, "team")
	if err := errors.Join(os.WriteFile(null, []byte("null\n"), 0o644), os.Symlink("../gone", link)); err != nil {
		t.Fatal(err)
	}
	if gaps := specs.Files(Load(Options{Files: []string{dir}}).Gaps()); !slices.Equal(gaps, []string{null, link}) {
		t.Error("the gaps are", gaps)
	}
}
