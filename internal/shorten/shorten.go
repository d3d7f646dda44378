// Package shorten fits names into the limits of Kubernetes and of file systems.
package shorten

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// Name fits a name into a limit, keeping different names different.
func Name(name string, limit int) string {
	if len(name) <= limit {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := "-" + hex.EncodeToString(sum[:4])
	return strings.TrimRight(name[:limit-len(suffix)], ".-") + suffix
}
