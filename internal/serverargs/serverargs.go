// Package serverargs reads a model server's arguments as that server does.
package serverargs

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Argument is a flag with its values, or an item that belongs to no flag.
type Argument struct {
	// Index and Item are the place and the text of its first item.
	Index int
	Item  string
	// Spelling is the flag with dashes for underscores, and without a joined value.
	// Name is the same for all spellings, negations included. Both are empty if this is no flag.
	Spelling, Name string
	Negated        bool
	Values         []string
	// Joined is set for --flag=value.
	Joined bool
	// Guessed is set if no table says how many values the flag takes.
	Guessed bool
}

// Value returns the first value, or "".
func (a Argument) Value() string {
	if len(a.Values) == 0 {
		return ""
	}
	return a.Values[0]
}

// Arguments are in the order in which the server reads them. Where a flag is repeated, the last counts.
type Arguments []Argument

var negativeNumber = regexp.MustCompile(`^-(\d+|\d*\.\d+)$`)

// LooksLikeFlag reports whether an item would be taken for a flag where no value is due.
func LooksLikeFlag(item string) bool {
	return len(item) > 1 && item[0] == '-' && !negativeNumber.MatchString(item)
}

// Parse groups items into flags and their values. It refuses nothing, since the server may be newer than its table.
func (s *Syntax) Parse(items []string) Arguments {
	var arguments Arguments
	for i := 0; i < len(items); i++ {
		argument := s.next(items[i], items[i+1:])
		argument.Index = i
		if !argument.Joined {
			i += len(argument.Values)
		}
		arguments = append(arguments, argument)
	}
	return arguments
}

func (s *Syntax) next(item string, rest []string) Argument {
	argument := Argument{Item: item}
	if !LooksLikeFlag(item) {
		return argument
	}
	written, value, joined := strings.Cut(item, "=")
	argument.Spelling = strings.ReplaceAll(written, "_", "-")
	listed, isListed := s.table().spellings[argument.Spelling]
	positive, isNegation := strings.CutPrefix(argument.Spelling, "--no-")
	switch {
	case isListed:
		argument.Name, argument.Negated = listed.name, listed.negated
	case isNegation:
		argument.Name, argument.Negated = "--"+positive, true
	default:
		argument.Name = argument.Spelling
	}
	argument.Guessed = !isListed || !s.listsValues
	switch {
	case joined:
		argument.Values, argument.Joined = []string{value}, true
	case !argument.Guessed:
		argument.Values = rest[:min(listed.values, len(rest))]
	case len(rest) > 0 && !LooksLikeFlag(rest[0]):
		argument.Values = rest[:1]
	}
	return argument
}

// Name returns the Name of a flag in any spelling, or "" if the item is none.
func (s *Syntax) Name(item string) string { return s.next(item, nil).Name }

// ParseWithEnv is Parse, after the flags that the server takes from its variables.
// Those have an Index of -1, and the variable's name as their Item.
func (s *Syntax) ParseWithEnv(items []string, env map[string]string) Arguments {
	var set, negations Arguments
	for _, variable := range slices.Sorted(maps.Keys(env)) {
		listed, isListed := s.table().variables[variable]
		if !isListed {
			continue
		}
		argument := Argument{Index: -1, Item: variable, Name: listed.name}
		switch value := env[variable]; {
		case listed.negated:
			// It wins over the plain variable, whatever its value.
			argument.Negated = true
			negations = append(negations, argument)
			continue
		case listed.values > 0:
			argument.Values = []string{value}
		case !isOn(value):
			argument.Negated = true
		}
		set = append(set, argument)
	}
	return slices.Concat(set, negations, s.Parse(items))
}

// PlainValues returns the variables whose values are written out, for ParseWithEnv.
func PlainValues(variables []corev1.EnvVar) map[string]string {
	values := map[string]string{}
	for _, variable := range variables {
		if variable.ValueFrom == nil {
			values[variable.Name] = variable.Value
		}
	}
	return values
}

// Last returns the mention of a flag that counts.
func (a Arguments) Last(name string) (Argument, bool) {
	for _, argument := range slices.Backward(a) {
		if argument.Name == name && name != "" {
			return argument, true
		}
	}
	return Argument{}, false
}

// Has reports whether a flag, or its negation, is given.
func (a Arguments) Has(name string) bool {
	_, given := a.Last(name)
	return given
}

// HasPartOf is Has for a flag of vLLM's whose JSON may be given key by key, as --flag.key.
func (a Arguments) HasPartOf(name string) bool {
	return slices.ContainsFunc(a, func(argument Argument) bool { return strings.HasPrefix(argument.Name+".", name+".") })
}

// Value returns that of a flag, or "".
func (a Arguments) Value(name string) string {
	argument, _ := a.Last(name)
	return argument.Value()
}

// Switch returns the state of a flag without a value, or else the server's default.
func (a Arguments) Switch(name string, byDefault bool) bool {
	if argument, given := a.Last(name); given {
		return !argument.Negated
	}
	return byDefault
}

// With returns a copy in which a flag has another value.
func (a Arguments) With(name, value string) Arguments {
	return append(slices.Clip(a), Argument{Index: -1, Item: name, Spelling: name, Name: name, Values: []string{value}})
}
