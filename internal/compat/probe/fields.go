package probe

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/llmkube/llmkube/internal/compat"
)

// kubernetesFields have Kubernetes' own types, whose insides it keeps compatible itself.
var kubernetesFields = []string{
	"affinity", "env", "extraVolumeMounts", "extraVolumes", "liveness", "podSecurityContext", "prefetchTolerations",
	"readiness", "securityContext", "startup", "tolerations", "topologySpreadConstraints",
}

type schemaNode struct {
	Type             []string
	Enum             []any
	Minimum, Maximum *float64
	Required         []string
	Properties       map[string]schemaNode
	Items, If, Then  *schemaNode
	AllOf            []schemaNode
}

// Fields reads the specs' fields, with the values that they take, from the output of llmkube schema.
func Fields(t testing.TB, schema string) compat.Facts {
	var root schemaNode
	must(t, json.Unmarshal([]byte(schema), &root))
	facts := compat.Facts{}
	for _, kind := range root.Then.AllOf {
		addField(facts, fmt.Sprint(kind.If.Properties["kind"].Enum[0], ".spec"), kind.Then.Properties["spec"])
	}
	return facts
}

func addField(facts compat.Facts, path string, node schemaNode) {
	facts.Add(path, slices.DeleteFunc(node.Type, func(name string) bool { return name == "null" })...)
	for _, value := range node.Enum {
		if value != nil {
			facts.Add(path, fmt.Sprint("=", value))
		}
	}
	if node.Minimum != nil {
		facts.Add(path, fmt.Sprint("min=", *node.Minimum))
	}
	if node.Maximum != nil {
		facts.Add(path, fmt.Sprint("max=", *node.Maximum))
	}
	if slices.Contains(kubernetesFields, path[strings.LastIndex(path, ".")+1:]) {
		return
	}
	if node.Items != nil {
		addField(facts, path+"[]", *node.Items)
	}
	if node.Properties != nil {
		facts.Add(path, "needs="+strings.Join(node.Required, ","))
	}
	for name, property := range node.Properties {
		addField(facts, path+"."+name, property)
	}
}
