// Package glob matches model names, in which a slash is an ordinary character, so that path.Match will not do.
package glob

import (
	"regexp"
	"strings"
)

var toPattern = strings.NewReplacer(`\\`, `\\`, `\*`, ".*", `\?`, ".")

// Compile returns what matches any of some patterns with * and ?, or nil if there are none.
func Compile(globs []string) *regexp.Regexp {
	if len(globs) == 0 {
		return nil
	}
	var patterns []string
	for _, glob := range globs {
		patterns = append(patterns, toPattern.Replace(regexp.QuoteMeta(glob)))
	}
	return regexp.MustCompile("^(?s:" + strings.Join(patterns, "|") + ")$")
}

// IsLiteral reports whether a pattern matches only itself.
func IsLiteral(glob string) bool { return !strings.ContainsAny(glob, "*?") }
