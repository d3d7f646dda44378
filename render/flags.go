package render

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/llmkube/llmkube/internal/serverargs"
)

// flags collects a server's generated arguments, one group for each flag.
type flags [][]string

// add appends a flag with its values. A positional argument is a flag without any.
func (f *flags) add(name string, values ...string) {
	*f = append(*f, append([]string{name}, values...))
}

func (f *flags) on(name string, condition bool) {
	if condition {
		f.add(name)
	}
}

// toggle passes --name or --no-name for a setting that is stated.
func (f *flags) toggle(name string, setting *bool) {
	if setting != nil {
		f.on(name, *setting)
		f.on("--no-"+name[2:], !*setting)
	}
}

func (f *flags) text(name, value string) {
	if value != "" {
		f.add(name, value)
	}
}

func (f *flags) list(name string, values []string) {
	if len(values) > 0 {
		f.add(name, values...)
	}
}

func (f *flags) int(name string, value *int32) {
	if value != nil {
		f.add(name, strconv.Itoa(int(*value)))
	}
}

func (f *flags) float(name string, value *float64) {
	if value != nil {
		f.add(name, strconv.FormatFloat(*value, 'f', -1, 64))
	}
}

// arguments returns the generated flags that extraArgs does not replace, and then extraArgs.
func (s *server) arguments() []string {
	var generated flags
	s.runtime.flags(s, &generated)
	var arguments []string
	for _, group := range generated {
		if s.replaces(group[0]) {
			continue
		}
		for _, argument := range group {
			if !s.metal {
				argument = literal(argument)
			}
			arguments = append(arguments, argument)
		}
	}
	if s.runtime.reads("args") {
		arguments = append(arguments, s.spec.Args...)
	}
	return slices.Concat(arguments, s.keyArguments(), s.spec.ExtraArgs)
}

// replaces reports whether extraArgs takes the place of a generated flag.
func (s *server) replaces(flag string) bool {
	name := s.runtime.parser().Name(flag)
	given := slices.ContainsFunc(s.extra, func(argument serverargs.Argument) bool { return s.spells(argument.Item, name) })
	return given || s.replacedByValue(name)
}

// spells also takes --no-mmproj for the negation of --mmproj, which to llama-server is another flag to the same effect.
func (s *server) spells(item, name string) bool {
	argument := s.runtime.parser().Parse([]string{item})[0]
	return name != "" && argument.Name == name || name == "--mmproj" && argument.Spelling == "--no-mmproj"
}

// weightFlags tell llama-server what to serve. A pod that lacks its own cannot work.
var weightFlags = []string{"--model", "--model-url", "--hf-repo", "--models-dir"}

// replacedByValue keeps a slip in running pods, which mending it would restart: there a
// value that is spelt like a generated flag, as in "--alias -c", removes that flag.
func (s *server) replacedByValue(name string) bool {
	if s.metal || slices.Contains(weightFlags, name) {
		return false
	}
	for _, argument := range s.extra {
		for i, value := range argument.Values {
			if !argument.Joined && s.spells(value, name) {
				s.report.Note(fmt.Sprintf("spec.extraArgs[%d]", argument.Index+1+i),
					"is a value that is spelt like "+name+", so that flag is not generated; add it to extraArgs")
				return true
			}
		}
	}
	return false
}

// effectiveInt returns a number as the server will see it: from extraArgs, else the fallback.
func (s *server) effectiveInt(flag string, fallback int32) int32 {
	if number, err := strconv.ParseInt(s.extra.Value(flag), 10, 32); err == nil {
		return int32(number)
	}
	return fallback
}
