package ui

import (
	"strings"
	"testing"
)

// The bytes are those that the first release wrote.
func TestYAMLKeepsItsBytes(t *testing.T) {
	long := strings.Repeat("word ", 40) + "end"
	for text, want := range map[string]string{
		long:           long,
		"":             `""`,
		"no":           `"no"`,
		"12:30":        `"12:30"`,
		"a: b":         `'a: b'`,
		"<<":           `"<<"`,
		"\n":           `"\n"`,
		" \t\n":        `" \t\n"`,
		"a\nb\n":       "|\n  a\n  b",
		"a \nb ":       "|-\n  a \n  b ",
		"\na\n\n":      "|+\n\n  a\n",
		"\n a":         "|2-\n\n   a",
		"\ta\n":        "|2\n  \ta",
		" \na":         "|2-\n   \n  a",
		"a \n😀":        `"a \n\U0001F600"`,
		"\ufdd0s \n\n": "|+\n  \ufdd0s \n",
	} {
		got, err := YAML(map[string]any{"list": []any{text}})
		if want = "list:\n- " + want + "\n"; err != nil || string(got) != want {
			t.Errorf("%q: want %q, got %q, %v", text, want, got, err)
		}
	}
}

func TestYAMLSortsKeysByTheirText(t *testing.T) {
	got, err := YAML(map[string]any{"a10": 1, "a9": 1, "<<": 1, "\nz": 1})
	if want := "? |-\n\n  z\n: 1\n\"<<\": 1\na9: 1\na10: 1\n"; err != nil || string(got) != want {
		t.Errorf("want %q, got %q, %v", want, got, err)
	}
}
