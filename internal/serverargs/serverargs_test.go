package serverargs_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/llmkube/llmkube/internal/serverargs"
)

// describe writes "name=value", "!name" for a negation, and an item that is no flag in brackets.
func describe(arguments serverargs.Arguments) string {
	var parts []string
	for _, argument := range arguments {
		part := strings.Join(append([]string{argument.Name}, argument.Values...), "=")
		switch {
		case argument.Name == "":
			part = "[" + argument.Item + "]"
		case argument.Negated:
			part = "!" + part
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}

func TestParse(t *testing.T) {
	for _, c := range []struct {
		syntax      *serverargs.Syntax
		items, want string
	}{
		{serverargs.Llama, "-c 5 --ctx_size 6 --gpu-layers all", "--ctx-size=5 --ctx-size=6 --n-gpu-layers=all"},
		{serverargs.Llama, "--alias -m --alias --model", "--alias=-m --alias=--model"},
		{serverargs.Llama, "--seed -1 --mlock x", "--seed=-1 --mlock [x]"},
		{serverargs.Llama, "-nkvo --no_jinja -no-kvu --no-host", "!--kv-offload !--jinja !--kv-unified --no-host"},
		{serverargs.Llama, "--control-vector-layer-range 1 2 -c", "--control-vector-layer-range=1=2 --ctx-size"},
		{serverargs.Llama, "--newer -0.5 --newest -c 5 --no-newer", "--newer=-0.5 --newest --ctx-size=5 !--newer"},
		{serverargs.Llama, "--ctx-size=5 6", "--ctx-size=5 [6]"},
		{serverargs.VLLM, "model -tp=4 --max_model_len -1", "[model] --tensor-parallel-size=4 --max-model-len=-1"},
		{serverargs.VLLM, "-q a_b", "--quantization=a_b"},
		{serverargs.VLLM, "-ep --no-enable-prefix-caching --x=a=b", "--enable-expert-parallel !--enable-prefix-caching --x=a=b"},
		{serverargs.SGLang, "--tp 2 --lora-paths a=b c=d", "--tp-size=2 --lora-paths=a=b [c=d]"},
		{serverargs.TGI, "-p 81 --max-input-length 9", "--port=81 --max-input-tokens=9"},
		{serverargs.Plain, "-p 81 --in - --temp --trust-remote-code", "-p=81 --in=- --temp --trust-remote-code"},
	} {
		if got := describe(c.syntax.Parse(strings.Fields(c.items))); got != c.want {
			t.Errorf("%s: got %s, want %s", c.items, got, c.want)
		}
	}
}

func TestArgumentsWinOverVariables(t *testing.T) {
	arguments := serverargs.Llama.ParseWithEnv([]string{"-b", "2", "-kvu", "-no-kvu"}, map[string]string{
		"LLAMA_ARG_BATCH": "1", "LLAMA_ARG_CTX_SIZE": "7", "LLAMA_ARG_KV_UNIFIED": "1", "LLAMA_ARG_SWA_FULL": "0",
		"LLAMA_ARG_CPU_MOE": "true", "LLAMA_ARG_NO_REPACK": "0", "LLAMA_ARG_REPACK": "1", "HOME": "/",
	})
	for name, want := range map[string]string{"--batch-size": "2", "--ctx-size": "7", "--parallel": ""} {
		if got := arguments.Value(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	for name, want := range map[string]bool{"--kv-unified": false, "--swa-full": false, "--cpu-moe": true, "--repack": false} {
		if arguments.Switch(name, !want) != want {
			t.Errorf("%s is not %v", name, want)
		}
	}
}

func TestNumbers(t *testing.T) {
	for value, want := range map[string]int64{"5": 5, "\t +5": 5, "-1": -1, "32k": 32, "1e6": 1, "010": 10} {
		if got, ok := serverargs.LlamaInt(value); !ok || got != want {
			t.Errorf("llama-server: %q is %d, want %d", value, got, want)
		}
	}
	for _, value := range []string{"", "all", "4294967296"} {
		if _, ok := serverargs.LlamaInt(value); ok {
			t.Errorf("llama-server: %q is a number", value)
		}
	}
	for value, want := range map[string]int64{"5": 5, "32k": 32000, "1.5k": 1500, "32K": 32768, "auto": 0, "-1": 0, "NaN": 0} {
		if got := serverargs.VLLMTokens(value); got != want {
			t.Errorf("vLLM: %q is %d, want %d", value, got, want)
		}
	}
}

func TestEveryItemIsReadOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	words := []string{"", "-", "--", "=", "-=", "--no-", "-c", "-1", "x", "--mlock",
		"--new", "-c=1", "--control-vector-layer-range"}
	for range 2000 {
		var items []string
		for range random.IntN(6) {
			items = append(items, words[random.IntN(len(words))])
		}
		for _, syntax := range []*serverargs.Syntax{serverargs.Llama, serverargs.VLLM} {
			var read []string
			for _, argument := range syntax.Parse(items) {
				if argument.Index != len(read) {
					t.Fatalf("%q: %q is placed at %d", items, argument.Item, argument.Index)
				}
				read = append(read, argument.Item)
				if !argument.Joined {
					read = append(read, argument.Values...)
				}
			}
			if !slices.Equal(read, items) {
				t.Fatalf("%q is read as %q", items, read)
			}
		}
	}
}
