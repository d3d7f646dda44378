package manifest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestSyntaxErrorNamesTheSlip(t *testing.T) {
	const above, below = "kind: x\nspec:\n  list:\n  - a\n\n  # comment\n  deep:\n    first: \"1\"\n", "    last: 'z'\nend: 1\n"
	tests := []struct {
		name, slip   string
		line, column int
		want         string
	}{
		{"indented too far", "      a: 1\n", 1, 7, "did not find expected key"},
		{"indented too little", "   a: 1\n", 1, 4, "did not find expected key"},
		{"quoted key indented too little", "   \"a\": 1\n", 1, 4, "did not find expected key"},
		{"key below a value", "    a: b\n      c: d\n", 2, 8, "mapping values are not allowed"},
		{"item among keys", "    - a\n", 1, 5, "did not find expected key"},
		{"tab", "\ta: 1\n", 1, 1, "indent with spaces"},
		{"tab after a value", "    a: b\n\tc: d\n", 2, 1, "indent with spaces"},
		{"tab after spaces", "    a:\n     \tb: c\n", 2, 6, "indent with spaces"},
		{"open quote", "    a: \"b\n    c: d\n", 1, 8, "unexpected end of stream"},
		{"text after a quote", "    a: 'it's'\n", 1, 12, "did not find expected key"},
		{"open bracket", "    a: [b, c\n\n", 1, 12, "check the brackets"},
		{"open brace", "    a: {b: c\n", 1, 12, "check the brackets"},
		{"wrong bracket", "    a: [b, c}\n", 1, 13, "check the brackets"},
		{"missing comma", "    a: {\n      \"b\": [1],\n      \"c\": \"d\"\n      \"e\": 1\n    }\n", 4, 7, "check the brackets"},
		{"double comma", "    a: [\n      b,\n      , c]\n", 3, 7, "did not find expected node content"},
		{"missing colon", "    a b\n", 1, 5, "could not find expected ':'"},
		{"no space after a colon", "    a:b\n", 1, 5, "could not find expected ':'"},
		{"colon in a value", "    a: é: c\n", 1, 9, "mapping values are not allowed"},
		{"unknown anchor", "    a: *hunter2\n", 1, 8, "an alias names no anchor"},
		{"pattern", "    a: [x?y, *.gguf]\n", 1, 14, "quote a value that begins with *"},
		{"repeated key", "    first: 2\n", 1, 5, `the key "first" is already set`},
		{"bad escape", "    a: \"C:\\models\"\n", 1, 11, "use single quotes"},
		{"bad escape in a later line", "    a: \"b\n      \\q\"\n", 2, 7, "use single quotes"},
		{"control character", "    a: b\x1bc\n", 1, 9, "invisible character"},
		{"reserved character", "    a: @b\n", 1, 8, "cannot start any token"},
		{"no-break space", "    a:\u00a0b\n", 1, 5, "no-break space"},
		{"no-break space in a first key", "    a:\n      b:\u00a0c\n      d: e\n", 3, 8, "no-break space"},
		{"comment in slashes", "    // a\n", 1, 5, "not //"},
		{"Markdown fence", "```\n", 1, 1, "Markdown fence"},
		{"after a tab that is allowed", "\t\n   a: 1\n", 2, 4, "check the indentation"},
	}
	for _, test := range tests {
		for _, earlier := range []string{"", model + "---\n", model + "...\n%YAML 1.2\n---\n"} {
			_, got := run(t, stdin(earlier+above+test.slip+below))
			at := fmt.Sprintf("<stdin>:%d:%d: error: ", strings.Count(earlier+above, "\n")+test.line, test.column)
			if !strings.HasPrefix(got, at) || !strings.Contains(got, test.want) || strings.Contains(got, "hunter2") {
				t.Errorf("%s: want %s…%s, got %s", test.name, at, test.want, got)
			}
		}
	}
}

func TestSyntaxErrorAtADocumentsEdge(t *testing.T) {
	for text, want := range map[string]string{
		"a: \"b\nc: d\n":       "1:4",
		"a: [b\nc: d\n":        "1:5",
		"]":                    "1:1",
		"a: 1\nb: [c,\n":       "2:6",
		"  a: 1\nb: 2\n":       "2:1",
		"{a: 1}\n{b: 2}\n":     "2:1",
		`{"a": "b" "c": "d"}`:  "1:11",
		"a: 1\n<<<<<<< HEAD\n": "2:1",
	} {
		if _, got := run(t, stdin(text)); !strings.HasPrefix(got, "<stdin>:"+want+": error: invalid YAML") {
			t.Errorf("%q: want %s, got %s", text, want, got)
		}
	}
}

func TestFindingASlipCostsAFewParses(t *testing.T) {
	lines := strings.Repeat("- key: value\n", 20000)
	elapsed := func(text string) (time.Duration, *syntaxError) {
		start := time.Now()
		_, failure := document{text: []byte(text)}.parse(new(int))
		return time.Since(start), failure
	}
	parse, _ := elapsed(lines + lines)
	for _, slip := range []string{" bad: 1\n", "- \"open\n", "- [open\n"} {
		search, failure := elapsed(lines + slip + lines)
		if failure == nil || failure.at.Line != 20001 || search > 100*parse {
			t.Errorf("%q: %+v after %v, where a parse takes %v", slip, failure, search, parse)
		}
	}
}

// The values are those that the first release read.
func TestYAMLKeepsItsMeaning(t *testing.T) {
	for text, want := range map[string]string{
		"{a: https://h/m.gguf?download=true, b: [why? so, ?x]}": `{"a":"https://h/m.gguf?download=true","b":["why? so","?x"]}`,
		"? a\n: b?\nc: '? :d'":                                `{"a":"b?","c":"? :d"}`,
		`{a: [:8080, ::1], "b" :1, "c":[d]}`:                  `{"a":[":8080","::1"],"b":1,"c":["d"]}`,
		"a: {b:, c:}\nd: [e:]\nf: g:,":                        `{"a":{"b":null,"c":null},"d":[{"e":null}],"f":"g:,"}`,
		`{a: "\/\\/", b: '\/', c: x\/}`:                       `{"a":"/\\/","b":"\\/","c":"x\\/"}`,
		"a: &v3.1 x\nb: &v3/1 z\nc: [*v3.1, *v3/1, ls *.a:b]": `{"a":"x","b":"z","c":["x","z","ls *.a:b"]}`,
		"a: ! 1\nb: x ! y\nc: !!str 2\nd: !!int '3'":          `{"a":"1","b":"x ! y","c":"2","d":3}`,
		"a: b\x7f":        "{\"a\":\"b\x7f\"}",
		"a: \"\\ufdd0?\"": "{\"a\":\"\ufdd0?\"}",
		"a: 1\n\t\n\t# note\nb:\t2\t# note\nc:\n-\td\ne:\n \tf": `{"a":1,"b":2,"c":["d"],"e":"f"}`,
		"a: |\n  \tb\n  \t\n  -\tc\nd:\n- >-\n  \te\n  f\n  g":  `{"a":"\tb\n\t\n-\tc\n","d":["\te\nf g"]}`,
		"a: [010, 0o10, 0x10, 0b10, 1_000, 1e3, -0, .5, 1:30]":  `{"a":[8,8,16,2,1000,1000,0,0.5,"1:30"]}`,
		"a: [yes, 'yes', Off, ~, 2026-01-01, .inf, =]":          `{"a":[true,"yes",false,null,"2026-01-01",".inf","="]}`,
		"a: &a {b: 1, c: 1}\nd: {c: 2, <<: *a}":                 `{"a":{"b":1,"c":1},"d":{"b":1,"c":2}}`,
	} {
		root, failure := document{text: []byte(text)}.parse(new(int))
		if failure != nil {
			t.Errorf("%q: %+v", text, failure)
			continue
		}
		if got, _ := json.Marshal(untyped(root)); string(got) != want {
			t.Errorf("%q: want %s, got %s", text, want, got)
		}
	}
}
