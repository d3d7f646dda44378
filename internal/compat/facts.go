package compat

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Facts holds words about things that programs rely on, such as a flag's type and default.
// A later version may add things and words, but must keep those of a release.
//
// Three words are limits on input, which may loosen or go: min=N, max=N and needs=NAME,NAME.
type Facts map[string][]string

// Add notes a thing, with some words about it.
func (f Facts) Add(thing string, words ...string) {
	known := f[thing]
	for _, word := range words {
		word = strings.ReplaceAll(word, " ", "_")
		if !slices.Contains(known, word) {
			known = append(known, word)
		}
	}
	f[thing] = known
}

// String gives each thing a line.
func (f Facts) String() string {
	var text strings.Builder
	for _, thing := range slices.Sorted(maps.Keys(f)) {
		fmt.Fprintln(&text, strings.Join(append([]string{thing + ":"}, f[thing]...), " "))
	}
	return text.String()
}

// ParseFacts reads what String wrote.
func ParseFacts(text string) Facts {
	facts := Facts{}
	for line := range strings.Lines(text) {
		thing, words, _ := strings.Cut(line, ":")
		facts.Add(thing, strings.Fields(words)...)
	}
	return facts
}

// Breaks returns a line for each fact that no longer holds.
func (f Facts) Breaks(now Facts) (breaks []string) {
	for _, thing := range slices.Sorted(maps.Keys(f)) {
		words, exists := now[thing]
		if !exists {
			breaks = append(breaks, thing+": is gone")
			continue
		}
		for _, word := range f[thing] {
			if !holds(word, words) {
				breaks = append(breaks, fmt.Sprintf("%s: had %s, and now has %v", thing, word, words))
			}
		}
	}
	return breaks
}

func holds(word string, words []string) bool {
	name, before, _ := strings.Cut(word, "=")
	if name != "min" && name != "max" && name != "needs" {
		return slices.Contains(words, word)
	}
	for _, other := range words {
		if after, found := strings.CutPrefix(other, name+"="); found {
			return !isTighter(name, before, after)
		}
	}
	return true
}

func isTighter(limit, before, after string) bool {
	if limit == "needs" {
		isNew := func(name string) bool { return name != "" && !slices.Contains(strings.Split(before, ","), name) }
		return slices.ContainsFunc(strings.Split(after, ","), isNew)
	}
	was, _ := strconv.ParseFloat(before, 64)
	is, _ := strconv.ParseFloat(after, 64)
	return limit == "min" && is > was || limit == "max" && is < was
}

// The records of a release.
const (
	APIRecord      = "api.txt"
	CommandsRecord = "commands.txt"
	FieldsRecord   = "fields.txt"
	OutputsRecord  = "outputs.txt"
	ServersRecord  = "servers.txt"
)

// Facts returns one of the release's records.
func (r Release) Facts(record string) Facts {
	r.T.Helper()
	facts := ParseFacts(r.Read(record))
	if len(facts) == 0 {
		r.T.Fatal(record, "is empty")
	}
	return facts
}

// Report fails the test with the breaks of a record, if there are any.
func (r Release) Report(record string, breaks []string) {
	r.T.Helper()
	if len(breaks) > 0 {
		r.T.Errorf("this breaks what %s promises (see docs/compatibility.md):\n%s", record, strings.Join(breaks, "\n"))
	}
}

// Hold fails the test unless all facts of a record are among the present ones.
func (r Release) Hold(record string, now Facts) {
	r.T.Helper()
	r.Report(record, r.Facts(record).Breaks(now))
}
