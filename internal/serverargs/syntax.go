package serverargs

import (
	_ "embed"
	"strings"
	"sync"
)

//go:embed llama-server.txt
var llamaFlags string

// The servers whose arguments can be read.
var (
	// Llama is llama-server. Its table is whole, since only the table tells a value such as -m from a flag.
	Llama = &Syntax{table: tableOf(llamaFlags), listsValues: true}
	// VLLM, SGLang and TGI take no value that looks like a flag, so their tables hold only the aliases that matter here.
	VLLM = &Syntax{table: tableOf(`
		--tensor-parallel-size -tp
		--pipeline-parallel-size -pp
		--data-parallel-size -dp
		--quantization -q
		--enable-expert-parallel -ep
		--speculative-config -sc`)}
	SGLang = &Syntax{table: tableOf(`
		--model-path --model
		--tp-size --tp --tensor-parallel-size
		--dp-size --dp --data-parallel-size
		--ep-size --ep --expert-parallel-size
		--pp-size --pipeline-parallel-size`)}
	TGI = &Syntax{table: tableOf(`
		--port -p
		--max-input-tokens --max-input-length`)}
	// Plain is any other program: it is taken to follow the usual conventions.
	Plain = &Syntax{table: tableOf("")}
)

// Syntax is how one server reads its arguments.
type Syntax struct {
	// table is read on first use, as most commands need at most one.
	table func() table
	// listsValues is set if the table says how many values each of its flags takes.
	listsValues bool
}

// table finds a flag by any of its spellings, and by its variable.
type table struct{ spellings, variables map[string]spelling }

type spelling struct {
	*flag
	negated bool
}

type flag struct {
	name      string
	values    int
	negatable bool
}

// tableOf takes one flag a line: its name, its aliases, its negations after a "!",
// the word VALUE for each value that it takes, and its variable after a "$".
func tableOf(lines string) func() table {
	return sync.OnceValue(func() table {
		t := table{spellings: map[string]spelling{}, variables: map[string]spelling{}}
		for line := range strings.Lines(lines) {
			if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
				t.add(words)
			}
		}
		return t
	})
}

func (t table) add(words []string) {
	f := &flag{name: words[0]}
	for _, word := range words {
		switch word[0] {
		case '-':
			t.spellings[word] = spelling{flag: f}
		case '!':
			t.spellings[word[1:]] = spelling{flag: f, negated: true}
			f.negatable = true
		case '$':
			t.variables[word[1:]] = spelling{flag: f}
			if rest, ok := strings.CutPrefix(word, "$LLAMA_ARG_"); ok && f.negatable {
				t.variables["LLAMA_ARG_NO_"+rest] = spelling{flag: f, negated: true}
			}
		default:
			f.values++
		}
	}
}
