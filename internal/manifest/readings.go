package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/llmkube/llmkube/internal/quantities"
)

// A reading is a note on a valid value that may not mean what it seems to.

// byteFields are the names under which a quantity counts bytes.
var byteFields = []string{
	"memory", "hostMemory", "gpuMemory", "memoryBudget", "size", "sizeLimit", "storage", "ephemeralStorage", "ephemeral-storage",
}

// quantityReading returns a note for a quantity whose unit is missing, or is another resource's.
func quantityReading(node *yaml.Node, field, name string, quantity resource.Quantity) []finding {
	const manyCores, fewBytes, tooManyBytes = 1000, 1 << 20, 1 << 59
	digits := strings.TrimRight(node.Value, "numkKMGTPEi")
	unit, amount := node.Value[len(digits):], quantity.AsApproximateFloat64()
	inBytes := slices.Contains(byteFields, name)
	noun, remedy := "bytes", ""
	switch {
	case amount <= 0:
	case name == "cpu" && (amount >= manyCores || unit == "" && amount >= 250 && quantity.Value()%50 == 0):
		noun, remedy = "cores", "write it like 2, or 500m for half a core"
	case inBytes && unit == "m" && amount < fewBytes:
		remedy = "m means thousandths; did you mean " + digits + "Mi?"
	case inBytes && unit == "" && amount < fewBytes:
		remedy = "add a unit, as in " + digits + "Mi or " + digits + "Gi"
	case inBytes && amount < fewBytes && (unit == "n" || unit == "u"), inBytes && amount >= tooManyBytes:
		remedy = "write it like 512Mi or 8Gi"
	}
	if remedy == "" {
		return nil
	}
	format := byte('f')
	if amount >= tooManyBytes {
		format = 'g'
	}
	message := fmt.Sprintf("%s is read as %s %s", node.Value, strconv.FormatFloat(roughly(amount), format, -1, 64), noun)
	return []finding{{node: node, field: field, message: message, remedy: remedy}}
}

// roughly drops the error that scaling by a power of ten leaves in the last digits.
func roughly(amount float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(amount, 'g', 14, 64), 64)
	return rounded
}

var (
	// plainNumber is spelt as it is read, but for zeros that say nothing.
	plainNumber = regexp.MustCompile(`^[-+]?(0*[0-7]|0+[0-9]*[89][0-9]*|[1-9][0-9]*)(\.0{0,2})?$`)
	octalNumber = regexp.MustCompile(`^[-+]?0[0-7]+$`)
	// likeOctalMode are the permissions that people write, which nobody means as decimal numbers.
	likeOctalMode = regexp.MustCompile(`^(4[04]0|444|5[05]0|555|6[046]0|6[46]4|666|7[057]0|7[57]5|777)$`)
)

// numberReading returns a note for a whole number that is not spelt in plain decimal digits, or should not be.
// Where the number may be a secret, the note does not show it.
func numberReading(node *yaml.Node, name string, show bool) (message, remedy string) {
	isMode := name == "mode" || name == "defaultMode"
	if node.Tag != "!!int" && node.Tag != "!!float" || !isMode && plainNumber.MatchString(node.Value) {
		return "", ""
	}
	value, whole := number(node).(int64)
	switch {
	case !whole:
		return "", ""
	case isMode && likeOctalMode.MatchString(node.Value):
		message = fmt.Sprintf("%s is read as a decimal number, which is the mode %#o", node.Value, value)
		return message, "did you mean 0" + node.Value + "?"
	case isMode:
		return "", ""
	case octalNumber.MatchString(node.Value) && show:
		return fmt.Sprintf("%.32s is read as %d, since a leading 0 means octal", node.Value, value), "write it without the 0"
	case octalNumber.MatchString(node.Value):
		return "is read as an octal number, since it begins with 0", "write it without the 0, or in quotes if it is text"
	case show:
		return fmt.Sprintf("%.32s is read as %d", node.Value, value), "write it in plain digits"
	}
	return "is read as a number, though not spelt in plain digits", "write it so, or in quotes if it is text"
}

// addReadings gives an entry the notes that do not need its type.
func (b *Bundle) addReadings(e *entry, object *yaml.Node) {
	_, other := e.object.(*unstructured.Unstructured)
	readings, refusals := readingsIn(object, !other)
	e.readings, e.findings = append(e.readings, readings...), append(e.findings, refusals...)
	if !e.kustomized {
		return
	}
	// Kustomize spells numbers anew, so the files behind the object are read too, for the values that no patch replaced.
	for _, origin := range e.places {
		objects := b.parsed().objects(origin.document)
		if origin.index >= len(objects) {
			continue
		}
		written, _ := readingsIn(objects[origin.index], !other)
		for _, reading := range written {
			_, built, _, exact := descend(object, reading.field)
			known := slices.ContainsFunc(e.readings, func(earlier finding) bool { return earlier.field == reading.field })
			if exact && !known && scalar(built) == scalar(reading.node) {
				e.readings = append(e.readings, reading)
			}
		}
	}
}

// maxReadings bounds the notes on one object.
const maxReadings = 100

// reader finds the readings in an object as it was written.
type reader struct {
	// spec is unset for other kinds, where it is not known which fields hold quantities or secrets.
	spec     bool
	path     []step
	readings []finding
	refusals []finding
}

// step is a key, or else an index.
type step struct {
	key   string
	index int
}

func readingsIn(object *yaml.Node, spec bool) (readings, refusals []finding) {
	r := reader{spec: spec}
	for key, value := range pairs(object) {
		if key.Value != "metadata" && !ignoredAtTop(key.Value) {
			r.walk(value, step{key: key.Value})
		}
	}
	return r.readings[:min(len(r.readings), maxReadings)], r.refusals[:min(len(r.refusals), maxReadings)]
}

func (r *reader) walk(node *yaml.Node, last step) {
	r.path = append(r.path, last)
	switch node.Kind {
	case yaml.MappingNode:
		for key, value := range pairs(node) {
			r.walk(value, step{key: key.Value})
		}
	case yaml.SequenceNode:
		for i, item := range node.Content {
			r.walk(item, step{index: i})
		}
	default:
		r.read(node, last.key)
	}
	r.path = r.path[:len(r.path)-1]
}

func (r *reader) read(node *yaml.Node, name string) {
	parent := r.path[max(len(r.path)-2, 0)].key
	if !r.spec && (parent == "requests" || parent == "limits" || parent == "hard" || name == "sizeLimit") {
		r.readQuantity(node, name)
	}
	if r.spec && (name == "cpu" || name == "targetAverageValue" || slices.Contains(byteFields, name)) {
		return // A spec's quantity is read from its digits, and has its own notes.
	}
	if message, remedy := numberReading(node, name, r.spec || name == "replicas"); message != "" {
		r.readings = append(r.readings, finding{node: node, field: r.field(), message: message, remedy: remedy})
	}
}

// endlessQuantity would keep a plan, and the API server, busy for minutes.
var endlessQuantity = regexp.MustCompile(`^\s*[-+]?[\d.]+[eE][-+]?0*[1-9]\d{4,}\s*$`)

func (r *reader) readQuantity(node *yaml.Node, name string) {
	if quantity, ok := quantities.Parse(node.Value); ok {
		r.readings = append(r.readings, quantityReading(node, r.field(), name, quantity)...)
	}
	if endlessQuantity.MatchString(node.Value) {
		r.refusals = append(r.refusals, finding{node: node, field: r.field(), message: "is out of range", remedy: quantityRemedy})
	}
}

func (r *reader) field() string {
	var field strings.Builder
	for _, step := range r.path {
		if step.key == "" {
			fmt.Fprintf(&field, "[%d]", step.index)
		} else {
			field.WriteString("." + step.key)
		}
	}
	return strings.TrimPrefix(field.String(), ".")
}
