package render_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhatExtraArgsReplace(t *testing.T) {
	const projector = `source: "hf://org/repo", files: [m.gguf], mmproj: p.gguf`
	for _, c := range []struct {
		model, service, flag string
		generated            bool
	}{
		{file, "extraArgs: [--alias, -m]", "--model", true},
		{file, "extraArgs: [-m, /own.gguf]", "--model", false},
		{file, "extraArgs: [--no-host]", "--host", true},
		{file, "noWarmup: true, extraArgs: [--warmup]", "--no-warmup", false},
		{file, "noKvOffload: true, extraArgs: [-kvo]", "--no-kv-offload", false},
		{projector, "extraArgs: [--no-mmproj]", "--mmproj", false},
		{projector, "extraArgs: [--no-mmproj-auto]", "--mmproj", true},
		// Generating it would restart the pods that run without it.
		{file, "contextSize: 512, extraArgs: [--alias, -c]", "--ctx-size", false},
		{repo + ", " + cuda, "runtime: vllm, vllmConfig: {maxModelLen: 512}, extraArgs: [--max_model_len=9]", "--max-model-len", false},
	} {
		arguments := deployment(t, pair(c.model, c.service)).Template.Spec.Containers[0].Args
		want(t, c.service+" leaves "+c.flag, strings.Contains(" "+strings.Join(arguments, " ")+" ", " "+c.flag+" "), c.generated)
	}
}

func TestExtraArgsAreJudgedAsTheServerReadsThem(t *testing.T) {
	for service, problem := range map[string]string{
		`extraArgs: [--reverse-prompt, "--a=b c"]`:   "",
		`extraArgs: [--newer, "- a=b"]`:              "",
		`extraArgs: [-fa, "-1"]`:                     "",
		`extraArgs: [--alias, --api-key, --mlock]`:   "",
		`extraArgs: [-c=5]`:                          "make them two items",
		`extraArgs: [-fa, --mlock, -fa, "on"]`:       "needs a value",
		`cacheTypeV: q8_0, extraArgs: [-fa, "0"]`:    "which is off",
		`contextSize: 512, extraArgs: [--alias, -c]`: "spelt like --ctx-size",
	} {
		_, problems := renderText(pair(file, service))
		var messages string
		for _, found := range problems {
			messages += fmt.Sprint(found)
		}
		if !strings.Contains(messages, problem) || problem == "" && len(problems) > 0 {
			t.Errorf("%s: want %q, got %q", service, problem, messages)
		}
	}
}
