package downloader_test

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"testing"

	"github.com/llmkube/llmkube/internal/downloader"
)

func TestScriptsSurviveKubernetesExpansion(t *testing.T) {
	rewritten := regexp.MustCompile(`\$\$|\$\([A-Za-z_]\w*[A-Z]\)`)
	if found := rewritten.FindString(downloader.Script() + downloader.FrozenScript()); found != "" {
		t.Error("the kubelet would rewrite", found)
	}
}

func TestFrozenScriptNeverChanges(t *testing.T) {
	if got := fmt.Sprintf("%.8x", sha256.Sum256([]byte(downloader.FrozenScript()))); got != "f6c74a5108a822d9" {
		t.Error("an upgrade would restart every pod of revision 1 that downloads:", got)
	}
}
