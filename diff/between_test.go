package diff_test

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/llmkube/llmkube/diff"
)

func objects(t *testing.T, documents ...string) (all []*unstructured.Unstructured) {
	t.Helper()
	for _, document := range documents {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(document), object); err != nil {
			t.Fatal(err)
		}
		all = append(all, object)
	}
	return all
}

func TestBetweenKeepsWhatIsStillUsed(t *testing.T) {
	const (
		secret  = "{apiVersion: v1, kind: Secret, metadata: {namespace: ns, name: s}}"
		account = "{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: ns, name: a}, imagePullSecrets: [{name: s}]}"
		pod     = "{apiVersion: v1, kind: Pod, metadata: {namespace: ns, name: p}, spec: {serviceAccountName: a}}"
	)
	for name, c := range map[string]struct {
		after   []string
		deleted string
	}{
		"all goes":             {nil, "[ServiceAccount ns/a Pod ns/p Secret ns/s]"},
		"used directly":        {[]string{account}, "[Pod ns/p]"},
		"used through another": {[]string{pod}, "[]"},
	} {
		plan := diff.Between(objects(t, secret, account, pod), objects(t, c.after...))
		if got := fmt.Sprint(plan.Incurs(diff.CostDelete)); got != c.deleted {
			t.Errorf("%s: deleted %s, want %s", name, got, c.deleted)
		}
	}
}
