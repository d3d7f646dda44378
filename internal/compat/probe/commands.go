package probe

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/llmkube/llmkube/internal/compat"
)

var (
	commandsSection = regexp.MustCompile(`(?s)\nAvailable Commands:\n(.*?)\n\n`)
	// flagLine has a shorthand, a name, a type and a default.
	flagLine = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)(?: (\S+))?  .*?(?: \(default (\S+)\))?(?: \(DEPRECATED.*)?$`)
)

// Commands reads commands and flags from the help, and the values of flags from the shell completion.
// run returns what llmkube prints for some arguments.
func Commands(run func(arguments ...string) string) compat.Facts {
	facts := compat.Facts{}
	var visit func(path []string)
	visit = func(path []string) {
		command := strings.Join(append([]string{"llmkube"}, path...), " ")
		facts.Add(command)
		help := run(append(slices.Clone(path), "--help")...)
		_, flags, _ := strings.Cut(help, "\nFlags:\n")
		for _, match := range flagLine.FindAllStringSubmatch(flags, -1) {
			short, name, kind, byDefault := match[1], match[2], cmp.Or(match[3], "bool"), match[4]
			flag := command + " " + name
			facts.Add(flag, kind, "default="+strings.Trim(byDefault, `"`))
			facts.Add(flag, strings.Fields(short)...)
			facts.Add(flag, choices(run, path, name, kind)...)
		}
		if section := commandsSection.FindStringSubmatch(help); section != nil {
			for line := range strings.Lines(section[1]) {
				visit(append(slices.Clone(path), strings.Fields(line)[0]))
			}
		}
	}
	visit(nil)
	return facts
}

func choices(run func(...string) string, path []string, flag, kind string) (values []string) {
	// Contexts are the user's.
	if kind == "bool" || strings.HasPrefix(flag, "--context") {
		return nil
	}
	// Cobra's directive 4 ends a list of values that are not files.
	list, _, isList := strings.Cut(run(slices.Concat([]string{"__complete"}, path, []string{flag, ""})...), ":4\n")
	if !isList {
		return nil
	}
	for line := range strings.Lines(list) {
		values = append(values, "="+strings.Fields(line)[0])
	}
	return values
}
