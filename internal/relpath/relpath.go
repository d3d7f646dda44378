// Package relpath checks and escapes the paths of files below a source or a cache.
package relpath

import (
	"net/url"
	"path"
	"strings"
)

// IsInner reports whether a path is clean and stays below the folder that it starts from.
func IsInner(file string) bool {
	leaves := path.IsAbs(file) || file == ".." || strings.HasPrefix(file, "../")
	return file == path.Clean(file) && file != "." && !leaves && !HasControl(file)
}

// HasControl reports whether text holds an ASCII control character.
func HasControl(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == 0x7f })
}

// Escape escapes all of a path but its slashes and unreserved characters, as S3 signatures require.
func Escape(file string) string {
	return strings.NewReplacer("%2F", "/", "+", "%20").Replace(url.QueryEscape(file))
}
