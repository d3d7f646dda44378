// Package applyset reads and writes the record of a set: a Kubernetes ApplySet, whose parent is a ConfigMap.
package applyset

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

const (
	// LabelPartOf holds the ID of a member's set.
	LabelPartOf = "applyset.kubernetes.io/part-of"
	// AnnotationSet gives a member's set as NAMESPACE/NAME, which its label only hashes.
	AnnotationSet = "inference.llmkube.dev/set"
	// LabelID marks a set's record.
	LabelID = "applyset.kubernetes.io/id"

	annotationTooling    = "applyset.kubernetes.io/tooling"
	annotationKinds      = "applyset.kubernetes.io/contains-group-kinds"
	annotationNamespaces = "applyset.kubernetes.io/additional-namespaces"
	// tooling carries the version of the record's format.
	tooling = "llmkube/v1.0"
)

// ID returns what the members of a set have as LabelPartOf.
func ID(record v1alpha1.Ref) string {
	sum := sha256.Sum256([]byte(record.Name + "." + record.Namespace + ".ConfigMap."))
	return "applyset-" + base64.RawURLEncoding.EncodeToString(sum[:]) + "-v1"
}

// Check returns an error for a record that another tool or a later llmkube wrote.
func Check(record metav1.Object) error {
	stated := record.GetAnnotations()[annotationTooling]
	if !strings.HasPrefix(stated, "llmkube/v1.") {
		return fmt.Errorf("is not a set record that this llmkube can read (its tooling is %s)", cmp.Or(stated, "not stated"))
	}
	return nil
}

// Extent is where a set may have members: any of its kinds, in any of its namespaces.
type Extent struct{ Kinds, Namespaces sets.Set[string] }

// Covering returns the smallest extent of a set, recorded in the namespace home, with some members.
func Covering(home string, members ...v1alpha1.Ref) Extent {
	e := Extent{Kinds: sets.New[string](), Namespaces: sets.New(home)}
	for _, member := range members {
		e.Kinds.Insert(schema.GroupKind{Group: member.Group, Kind: member.Kind}.String())
		if member.Namespace != "" {
			e.Namespaces.Insert(member.Namespace)
		}
	}
	return e
}

// ExtentOf reads a record.
func ExtentOf(record metav1.Object) Extent {
	listed := func(annotation string) sets.Set[string] {
		return sets.New(strings.Split(record.GetAnnotations()[annotation], ",")...).Delete("")
	}
	return Extent{Kinds: listed(annotationKinds), Namespaces: listed(annotationNamespaces).Insert(record.GetNamespace())}
}

// Union returns an extent that covers both.
func (e Extent) Union(other Extent) Extent {
	return Extent{e.Kinds.Union(other.Kinds), e.Namespaces.Union(other.Namespaces)}
}

// Without returns the kinds and namespaces that another extent lacks.
func (e Extent) Without(other Extent) Extent {
	return Extent{e.Kinds.Difference(other.Kinds), e.Namespaces.Difference(other.Namespaces)}
}

// Equal reports whether two extents are the same.
func (e Extent) Equal(other Extent) bool {
	return e.Kinds.Equal(other.Kinds) && e.Namespaces.Equal(other.Namespaces)
}

// Scope is one kind in one namespace, or with no namespace in the cluster.
type Scope struct {
	Kind      schema.GroupVersionKind
	Namespace string
}

// Scopes lists the places in which to look for members.
func (e Extent) Scopes(mapper meta.RESTMapper) ([]Scope, error) {
	var scopes []Scope
	for kind := range e.Kinds {
		mapping, err := mapper.RESTMapping(schema.ParseGroupKind(kind))
		if meta.IsNoMatchError(err) {
			continue // Its objects went with it.
		} else if err != nil {
			return nil, err
		}
		if mapping.Scope.Name() == meta.RESTScopeNameRoot {
			scopes = append(scopes, Scope{Kind: mapping.GroupVersionKind})
			continue
		}
		for namespace := range e.Namespaces {
			scopes = append(scopes, Scope{mapping.GroupVersionKind, namespace})
		}
	}
	return scopes, nil
}

// Covers reports whether a scope lies in the extent.
func (e Extent) Covers(scope Scope) bool {
	return e.Kinds.Has(scope.Kind.GroupKind().String()) && (scope.Namespace == "" || e.Namespaces.Has(scope.Namespace))
}

// Record returns the ConfigMap that records an extent.
func (e Extent) Record(name v1alpha1.Ref) *unstructured.Unstructured {
	record := &unstructured.Unstructured{}
	record.SetAPIVersion("v1")
	record.SetKind("ConfigMap")
	record.SetNamespace(name.Namespace)
	record.SetName(name.Name)
	record.SetLabels(map[string]string{LabelID: ID(name), v1alpha1.LabelManagedBy: v1alpha1.FieldManager})
	record.SetAnnotations(map[string]string{
		annotationTooling:    tooling,
		annotationKinds:      strings.Join(sets.List(e.Kinds), ","),
		annotationNamespaces: strings.Join(sets.List(e.Namespaces.Clone().Delete(name.Namespace)), ","),
	})
	return record
}
