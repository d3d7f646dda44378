package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/llmkube/llmkube/internal/health"
	"github.com/llmkube/llmkube/internal/pause"
)

const rereadInterval = time.Second

// keys are those in a folder with a file for each team, as a Secret is mounted.
type keys struct {
	folder   string
	readable *health.Condition
	// teams are by digest, so that the time of a look-up tells nothing of a key.
	teams atomic.Pointer[map[[sha256.Size]byte]string]
}

func (k *keys) teamOf(key string) string {
	if teams := k.teams.Load(); teams != nil {
		return (*teams)[sha256.Sum256([]byte(key))]
	}
	return ""
}

func (k *keys) run(ctx context.Context) {
	for pause.For(ctx, rereadInterval) {
		k.read()
	}
}

// read lets a file that cannot be read cost only its own keys.
func (k *keys) read() {
	entries, failure := os.ReadDir(k.folder)
	teams := map[[sha256.Size]byte]string{}
	for _, entry := range entries {
		team := entry.Name()
		// The kubelet keeps its own folders there.
		if strings.HasPrefix(team, ".") {
			continue
		}
		text, err := os.ReadFile(filepath.Join(k.folder, team))
		failure = errors.Join(failure, err)
		for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
			key := strings.TrimSpace(line)
			if key == "" || strings.HasPrefix(key, "#") {
				continue
			}
			digest := sha256.Sum256([]byte(key))
			if other, taken := teams[digest]; taken && other != team {
				shared := fmt.Errorf("a key of %s is also one of %s, and is refused", team, cmp.Or(other, "two other teams"))
				teams[digest], failure = "", errors.Join(failure, shared)
			} else {
				teams[digest] = team
			}
		}
	}
	// A folder that is there but cannot be listed just now has revoked nothing.
	if len(entries) > 0 || failure == nil || errors.Is(failure, os.ErrNotExist) {
		k.teams.Store(&teams)
	}
	if failure == nil && len(teams) == 0 {
		failure = errors.New("there are none")
	}
	if failure != nil {
		k.readable.Fail(failure, "give the Secret an entry for each team, with one key a line")
	} else {
		k.readable.Succeed()
	}
}
