// Package goapi writes down a module's exported API as Go declarations, and compares two such texts with apidiff.
//
// apidiff looks at one package at a time, and takes a type that has moved to another for a different type.
// So all packages are declared in one: apply.Status becomes Apply_Status. A type of an internal package
// is declared under the name of its public alias, or with none, under a name that is not exported.
package goapi

import (
	"fmt"
	"go/constant"
	"go/types"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

type declarer struct {
	module string
	// packages holds all that were mentioned, by path.
	packages map[string]*types.Package
	// imports holds the local name of each package of another module.
	imports map[string]string
	// aliases holds the public name of each internal type that has one.
	aliases map[*types.TypeName]*types.TypeName
	// declarations holds the text for each name.
	declarations map[string]string
}

// Declare returns the exported API of a module's public packages.
func Declare(module string, public []*types.Package) string {
	d := &declarer{
		module:       module,
		packages:     map[string]*types.Package{},
		imports:      map[string]string{},
		aliases:      map[*types.TypeName]*types.TypeName{},
		declarations: map[string]string{},
	}
	var exported []types.Object
	for _, p := range public {
		for _, name := range p.Scope().Names() {
			if object := p.Scope().Lookup(name); object.Exported() {
				exported = append(exported, object)
				d.noteAlias(object)
			}
		}
	}
	for _, object := range exported {
		d.declare(object)
	}

	var text strings.Builder
	text.WriteString("package api\n\n")
	for _, imported := range slices.Sorted(maps.Keys(d.imports)) {
		fmt.Fprintf(&text, "import %s %q\n", d.imports[imported], imported)
	}
	text.WriteString("\n")
	for _, name := range slices.Sorted(maps.Keys(d.declarations)) {
		text.WriteString(d.declarations[name])
	}
	return text.String()
}

func isInternal(packagePath string) bool { return strings.Contains(packagePath+"/", "/internal/") }

func (d *declarer) isOurs(p *types.Package) bool {
	return p != nil && strings.HasPrefix(p.Path()+"/", d.module+"/")
}

func (d *declarer) noteAlias(object types.Object) {
	alias, isType := object.(*types.TypeName)
	target, isNamed := types.Unalias(object.Type()).(*types.Named)
	if !isType || !isNamed || !alias.IsAlias() || target.TypeArgs() != nil {
		return
	}
	home := target.Obj().Pkg()
	if d.isOurs(home) && isInternal(home.Path()) && d.aliases[target.Obj()] == nil {
		d.aliases[target.Obj()] = alias
	}
}

var notInName = regexp.MustCompile(`\W`)

func (d *declarer) nameOf(object types.Object) string {
	if typeName, isType := object.(*types.TypeName); isType && d.aliases[typeName] != nil {
		object = d.aliases[typeName]
	}
	folder := strings.TrimPrefix(object.Pkg().Path(), d.module+"/")
	name := []rune(notInName.ReplaceAllString(folder, "_") + "_" + object.Name())
	if object.Exported() && !isInternal(object.Pkg().Path()) {
		name[0] = unicode.ToUpper(name[0])
	}
	return string(name)
}

// declare adds an object and all that it mentions, and returns its name.
func (d *declarer) declare(object types.Object) string {
	name := d.nameOf(object)
	if _, known := d.declarations[name]; known {
		return name
	}
	d.declarations[name] = "" // It may mention itself.
	var text string
	switch object := object.(type) {
	case *types.Const:
		text = d.constant(name, object)
	case *types.Var:
		text = fmt.Sprintf("var %s %s\n", name, d.spell(object.Type()))
	case *types.Func:
		text = "func " + name + d.signature(object)
		if object.Signature().TypeParams() != nil {
			text += " {}" // Only a generic function must have a body.
		}
		text += "\n"
	case *types.TypeName:
		text = d.typeDeclaration(name, object)
	}
	d.declarations[name] = text
	return name
}

func (d *declarer) constant(name string, object *types.Const) string {
	value := object.Val().ExactString()
	if object.Val().Kind() == constant.Float {
		value = "1.0 * " + value // ExactString gives a fraction of integers.
	}
	if basic, isBasic := object.Type().(*types.Basic); isBasic && basic.Info()&types.IsUntyped != 0 {
		return fmt.Sprintf("const %s = %s\n", name, value)
	}
	return fmt.Sprintf("const %s %s = %s\n", name, d.spell(object.Type()), value)
}

func (d *declarer) signature(function *types.Func) string {
	return strings.TrimPrefix(d.spell(function.Type()), "func")
}

func (d *declarer) typeDeclaration(name string, object *types.TypeName) string {
	named, isNamed := types.Unalias(object.Type()).(*types.Named)
	if object.IsAlias() && (!isNamed || d.aliases[named.Obj()] != object) {
		return fmt.Sprintf("type %s = %s\n", name, d.spell(types.Unalias(object.Type())))
	}
	var parameters []string
	for parameter := range named.TypeParams().TypeParams() {
		parameters = append(parameters, parameter.Obj().Name()+" "+d.spell(parameter.Constraint()))
	}
	text := fmt.Sprintf("type %s%s %s\n", name, inBrackets(parameters), d.body(named.Underlying()))

	var methods []string
	for method := range named.Methods() {
		if method.Exported() {
			methods = append(methods, fmt.Sprintf("func (%s) %s%s\n", receiver(name, method), method.Name(), d.signature(method)))
		}
	}
	slices.Sort(methods)
	return text + strings.Join(methods, "")
}

func inBrackets(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return "[" + strings.Join(list, ", ") + "]"
}

func receiver(name string, method *types.Func) string {
	var parameters []string
	for parameter := range method.Signature().RecvTypeParams().TypeParams() {
		parameters = append(parameters, parameter.Obj().Name())
	}
	if _, isPointer := method.Signature().Recv().Type().(*types.Pointer); isPointer {
		name = "*" + name
	}
	return name + inBrackets(parameters)
}

// body keeps of a struct's private fields only what shows: whether they forbid ==.
func (d *declarer) body(underlying types.Type) string {
	structure, isStruct := underlying.(*types.Struct)
	if !isStruct {
		return d.spell(underlying)
	}
	var fields, private string
	for i := range structure.NumFields() {
		field := structure.Field(i)
		switch {
		case field.Embedded():
			fields += "\t" + d.spell(field.Type())
		case field.Exported():
			fields += "\t" + field.Name() + " " + d.spell(field.Type())
		default:
			if !types.Comparable(field.Type()) {
				private = "\t_ func()\n"
			}
			continue
		}
		if tag := structure.Tag(i); tag != "" {
			fields += " `" + tag + "`"
		}
		fields += "\n"
	}
	return "struct {\n" + fields + private + "}"
}

var ourName = regexp.MustCompile(`«([^»]+)»\.(\w+)`)

// spell writes a type with the names that this text has for it.
func (d *declarer) spell(t types.Type) string {
	text := types.TypeString(t, func(p *types.Package) string {
		d.packages[p.Path()] = p
		if d.isOurs(p) {
			return "«" + p.Path() + "»"
		}
		return d.importName(p)
	})
	return ourName.ReplaceAllStringFunc(text, func(mention string) string {
		parts := ourName.FindStringSubmatch(mention)
		return d.declare(d.packages[parts[1]].Scope().Lookup(parts[2]))
	})
}

// importName tells packages of one name apart by their folders, as in corev1 and metav1.
func (d *declarer) importName(p *types.Package) string {
	if d.imports[p.Path()] == "" {
		name, folder := p.Name(), path.Dir(p.Path())
		for name == "v1" || slices.Contains(slices.Collect(maps.Values(d.imports)), name) {
			name, folder = notInName.ReplaceAllString(path.Base(folder), "_")+name, path.Dir(folder)
		}
		d.imports[p.Path()] = name
	}
	return d.imports[p.Path()]
}
