package v1alpha1

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/llmkube/llmkube/internal/suggest"
)

// constraint is what the markers on a field allow.
// +kubebuilder:object:generate=false
type constraint struct {
	required bool
	enum     []string
	min, max *float64
}

// checkConstraints holds a spec against the generated table of its kind.
func checkConstraints(report Reporter, kind string, spec any) {
	walker := constraintWalker{report: report, table: constraints[kind]}
	walker.walk(reflect.ValueOf(spec).Elem(), "spec", "spec")
}

type constraintWalker struct {
	report Reporter
	table  map[string]constraint
}

// walk visits a value that is set. pattern is its path without list indexes.
func (w constraintWalker) walk(value reflect.Value, path, pattern string) {
	value = reflect.Indirect(value)
	switch value.Kind() {
	case reflect.Struct:
		if quantity, ok := value.Addr().Interface().(*resource.Quantity); ok {
			if quantity.Sign() < 0 {
				w.report.Error(path, "is negative", "give a positive amount")
			}
			return
		}
		w.walkFields(value, path, pattern)
	case reflect.Slice:
		for i := range value.Len() {
			w.walk(value.Index(i), path+"["+strconv.Itoa(i)+"]", pattern+"[]")
		}
	case reflect.String:
		w.checkEnum(value.String(), path, w.table[pattern])
	case reflect.Int32, reflect.Int64:
		w.checkEnum(strconv.FormatInt(value.Int(), 10), path, w.table[pattern])
		w.checkRange(float64(value.Int()), path, w.table[pattern])
	case reflect.Float64:
		w.checkRange(value.Float(), path, w.table[pattern])
	}
}

func (w constraintWalker) walkFields(value reflect.Value, path, pattern string) {
	for _, field := range fieldsOf(value.Type()) {
		member := value.FieldByIndex(field.index)
		switch {
		case !member.IsZero():
			w.walk(member, path+"."+field.name, pattern+"."+field.name)
		case !field.optional && w.table[pattern+"."+field.name].required:
			w.report.Error(path+"."+field.name, "is required", "set it")
		}
	}
}

func (w constraintWalker) checkEnum(value, path string, allowed constraint) {
	if allowed.enum == nil || slices.Contains(allowed.enum, value) {
		return
	}
	w.report.Error(path, fmt.Sprintf("unknown value %.64q", value),
		cmp.Or(suggest.DidYouMean(value, allowed.enum), "use one of "+strings.Join(allowed.enum, ", ")))
}

func (w constraintWalker) checkRange(value float64, path string, allowed constraint) {
	number := func(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
	switch {
	case allowed.min != nil && value < *allowed.min:
		w.report.Error(path, number(value)+" is too small", "use at least "+number(*allowed.min))
	case allowed.max != nil && value > *allowed.max:
		w.report.Error(path, number(value)+" is too large", "use at most "+number(*allowed.max))
	}
}

type jsonField struct {
	name     string
	index    []int
	optional bool
}

var jsonFields sync.Map // reflect.Type → []jsonField

func fieldsOf(structType reflect.Type) []jsonField {
	if cached, ok := jsonFields.Load(structType); ok {
		return cached.([]jsonField)
	}
	var fields []jsonField
	for _, field := range reflect.VisibleFields(structType) {
		if name, options, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			fields = append(fields, jsonField{name, field.Index, strings.Contains(options, "omitempty")})
		}
	}
	jsonFields.Store(structType, fields)
	return fields
}
