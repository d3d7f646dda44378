package manifest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/testseeds"
	"github.com/llmkube/llmkube/render"
)

// oddValues are YAML, to be put in any field whatever its type.
var oddValues = []string{
	"null", `""`, "[]", "{}", "[null]", "[{}]", `[""]`, "[[]]", `{"": null}`, "{a: {b: 1}}", "true", "x",
	`" "`, `"\n"`, `"\0"`, "é",
	"0", "-1", "1", "0.5", "1e-99", "2147483647", "-2147483648", "4294967296", "9223372036854775807", "-9223372036854775808",
	"18446744073709551616", "1e99", "1e999999999", `"1e999999999"`, "1e-999999999", ".inf", ".nan",
	"8Ei", "1n", "2562047h", "1ns", "-1s",
	"/", "..", ".", `"%"`, `":"`, `"@"`, `"="`, "-", "--",
	"[--]", "[-c]", "[--ctx-size, '99999999999999999999']", "[--port]", "[-np, '0']",
	`"hf://"`, `"pvc://c"`, `"s3://b/"`, `"https://h"`, `"file://"`, "[m-00001-of-99999.gguf]", "[m-00000-of-00000.gguf]",
	`"https://h/m-00001-of-99999.gguf"`, "!!binary x", "!!int x", "!!null [a]", "!!map x", "&a [*a]",
	strings.Repeat("x", 5000), "[" + strings.Repeat("x,", 500) + "]", strings.Repeat("[", 90) + strings.Repeat("]", 90),
}

// TestNoInputPanics spoils each field of each kind, in inputs that are otherwise valid and differ with the seed.
func TestNoInputPanics(t *testing.T) {
	fields := allFields()
	for _, seed := range testseeds.First(1) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { spoilAll(t, rand.New(rand.NewPCG(seed, 0)), fields) })
	}
}

func spoilAll(t *testing.T, random *rand.Rand, fields []field) {
	inputs := validInputs(t, random, fields)
	rendered := 0
	for _, field := range fields {
		for _, spoil := range spoilers(random, field) {
			in := pick(random, inputs).around(field)
			spoil(in)
			if check(t, field.String(), in, random.IntN(4) == 0) {
				rendered++
			}
		}
	}
	if rendered < len(fields)/4 {
		t.Errorf("only %d inputs got as far as objects", rendered)
	}
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

// spoilers misspell the field, and give it odd values. Those of llmkube's own get more, as more code reads them.
func spoilers(random *rand.Rand, f field) []func(input) {
	var spoilers []func(input)
	if f.own || f.first {
		spoilers = append(spoilers, func(in input) { in.set(f.misspelt(), "1") })
	}
	values := []string{pick(random, oddValues)}
	if f.own {
		values = append(values, pick(random, oddValues), pick(random, oddValues), pick(random, oddValuesOf(f.kind)))
	}
	for _, value := range values {
		spoilers = append(spoilers, func(in input) { in.set(f, value) })
	}
	return spoilers
}

// oddValuesOf returns those that a field of the kind may let through to rendering.
func oddValuesOf(kind reflect.Kind) []string {
	return slices.DeleteFunc(slices.Clone(oddValues), func(value string) bool {
		switch kind {
		case reflect.Int, reflect.Int32, reflect.Int64, reflect.Float64:
			return !json.Valid([]byte(value)) || !strings.ContainsAny(value[:1], "-0123456789")
		case reflect.Slice:
			return value[0] != '['
		case reflect.Map, reflect.Struct:
			return value[0] != '{'
		}
		return value[0] == '[' || value[0] == '{'
	})
}

// validInputs grows one input for each runtime, by every random edit that leaves it valid.
func validInputs(t *testing.T, random *rand.Rand, fields []field) []input {
	fields = slices.DeleteFunc(slices.Clone(fields), func(f field) bool { return !f.own || len(f.samples) == 0 })
	var inputs []input
	for _, in := range plainInputs(t) {
		if !check(t, "a plain input", in, false) {
			_, problems := in.render(false)
			t.Fatal(problems)
		}
		for range 40 {
			grown, field := in.clone(), pick(random, fields)
			grown.set(field, pick(random, field.samples))
			if check(t, field.String(), grown, false) {
				in = grown
			}
		}
		inputs = append(inputs, in)
	}
	return inputs
}

// check holds an input to the rule, and reports whether it gave objects.
func check(t *testing.T, name string, in input, stored bool) bool {
	defer func() {
		if cause := recover(); cause != nil {
			t.Fatalf("%s: panic: %v\n%.4000s\n%s", name, cause, in.specs(stored), debug.Stack())
		}
	}()
	start := time.Now()
	count, problems := in.render(stored)
	if elapsed := time.Since(start); elapsed > 5*time.Second {
		t.Errorf("%s: took %v\n%.4000s", name, elapsed, in.specs(stored))
	}
	for _, problem := range problems {
		if problem.Severity == v1alpha1.SeverityError && (problem.File == "" || problem.Line == 0) {
			t.Errorf("%s: no position: %.300s", name, problem)
		}
	}
	if count == 0 && !problems.HasErrors() && !stored {
		t.Errorf("%s: neither objects nor an error", name)
	}
	return !problems.HasErrors()
}

// render takes the way of files, or that of custom resources which were read from a cluster.
func (in input) render(stored bool) (objects int, problems v1alpha1.Problems) {
	options := Options{Files: []string{"/specs.yaml"}, FS: filesys.MakeFsInMemory()}
	_ = options.FS.WriteFile("/specs.yaml", []byte(in.specs(false)))
	_ = options.FS.WriteFile("/"+v1alpha1.LockFileName, []byte(flow(in[lockDocument])))
	if stored {
		options = stdin(in.specs(true))
		options.Lenient = true
	}
	bundle := Load(options)
	if stored && len(bundle.Input.Services) > 0 {
		bundle.Input.Looping, bundle.Input.Only = true, new(bundle.Input.Services[0].Ref())
	}
	specs := bundle.Specs()
	rendered, problems := render.Render(specs.Input)
	return len(rendered), specs.Resolve(problems)
}
