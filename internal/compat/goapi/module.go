package goapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
)

// Module is a compiled module.
type Module struct {
	// API is what Declare makes of it.
	API      string
	importer types.Importer
}

type listedPackage struct {
	ImportPath, Name, Dir, Export string
	GoFiles                       []string
	Module                        struct {
		Path string
		Main bool
	}
}

func list(dir string, arguments ...string) (packages []listedPackage, _ error) {
	var stderr strings.Builder
	command := exec.Command("go", append([]string{"list", "-json=ImportPath,Name,Dir,Export,GoFiles,Module"}, arguments...)...)
	command.Dir, command.Stderr = dir, &stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w: %s", err, &stderr)
	}
	for decoder := json.NewDecoder(strings.NewReader(string(output))); decoder.More(); {
		var p listedPackage
		if err := decoder.Decode(&p); err != nil {
			return nil, err
		}
		packages = append(packages, p)
	}
	return packages, nil
}

// Load compiles the public packages of the module in a folder.
func Load(dir string) (*Module, error) {
	ours, err := list(dir, "./...")
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, p := range ours {
		// go test repeats a cached verdict unless the test itself has looked at what has changed.
		if _, err := os.ReadDir(p.Dir); err != nil {
			return nil, err
		}
		if p.Name != "main" && len(p.GoFiles) > 0 && !isInternal(p.ImportPath) {
			paths = append(paths, p.ImportPath)
		}
	}
	compiled, err := list(dir, append([]string{"-export", "-deps"}, paths...)...)
	if err != nil {
		return nil, err
	}
	m := &Module{importer: importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		i := slices.IndexFunc(compiled, func(p listedPackage) bool { return p.ImportPath == path })
		if i < 0 {
			return nil, fmt.Errorf("the public packages no longer use %s", path)
		}
		return os.Open(compiled[i].Export)
	})}
	public := make([]*types.Package, len(paths))
	for i, path := range paths {
		if public[i], err = m.importer.Import(path); err != nil {
			return nil, err
		}
	}
	m.API = Declare(ours[0].Module.Path, public)
	return m, nil
}

func (m *Module) check(api string) (*types.Package, error) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "api", api, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	return (&types.Config{Importer: m.importer, IgnoreFuncBodies: true}).Check("api", files, []*ast.File{file}, nil)
}

// Breaks returns a line for each change since an earlier API that could break a program.
func (m *Module) Breaks(earlierAPI string) ([]string, error) {
	before, beforeErr := m.check(earlierAPI)
	after, afterErr := m.check(m.API)
	if err := cmp.Or(beforeErr, afterErr); err != nil {
		return nil, err
	}
	var breaks []string
	for _, change := range apidiff.Changes(before, after).Changes {
		if !change.Compatible {
			breaks = append(breaks, change.Message)
		}
	}
	for _, name := range before.Scope().Names() {
		breaks = append(breaks, keyBreaks(name, jsonTags(before, name), jsonTags(after, name))...)
	}
	slices.Sort(breaks)
	return breaks, nil
}

// jsonTags returns those of a struct's fields, which apidiff ignores.
func jsonTags(p *types.Package, name string) map[string]string {
	tags := map[string]string{}
	if object, isType := p.Scope().Lookup(name).(*types.TypeName); isType {
		structure, isStruct := object.Type().Underlying().(*types.Struct)
		for i := 0; isStruct && i < structure.NumFields(); i++ {
			tags[structure.Field(i).Name()] = reflect.StructTag(structure.Tag(i)).Get("json")
		}
	}
	return tags
}

// keyBreaks finds the keys that have another name, or that may now be left out.
func keyBreaks(name string, before, after map[string]string) (breaks []string) {
	for field, was := range before {
		is, exists := after[field]
		oldKey, oldOptions, _ := strings.Cut(was, ",")
		newKey, newOptions, _ := strings.Cut(is, ",")
		renamed := cmp.Or(oldKey, field) != cmp.Or(newKey, field)
		omitted := strings.Contains(newOptions, "omit") && !strings.Contains(oldOptions, "omit")
		if exists && oldKey != "-" && (renamed || omitted) {
			breaks = append(breaks, fmt.Sprintf("%s.%s: JSON tag changed from %q to %q", name, field, was, is))
		}
	}
	return breaks
}
