package diff

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/ownership"
)

// A set is recorded as a Kubernetes ApplySet, whose parent is a ConfigMap.
const (
	labelSetID           = "applyset.kubernetes.io/id"
	labelPartOf          = "applyset.kubernetes.io/part-of"
	annotationTooling    = "applyset.kubernetes.io/tooling"
	annotationKinds      = "applyset.kubernetes.io/contains-group-kinds"
	annotationNamespaces = "applyset.kubernetes.io/additional-namespaces"
	// annotationSet gives a member's set as NAMESPACE/NAME, which its label only hashes.
	annotationSet = "inference.llmkube.dev/set"
	// setTooling carries the version of the record's format.
	setTooling = "llmkube/v1.0"
)

// SetRecordName returns the name of the ConfigMap that records a set.
func SetRecordName(set string) string { return "llmkube-set-" + set }

type set struct {
	record v1alpha1.Ref
	id     string
	// live is nil if the set is new.
	live   *corev1.ConfigMap
	stored extent
}

// extent is where a set may have members.
type extent struct{ kinds, namespaces map[string]bool }

func newExtent(home string) extent {
	return extent{kinds: map[string]bool{}, namespaces: map[string]bool{home: true}}
}

func (e extent) add(member v1alpha1.Ref) {
	e.kinds[schema.GroupKind{Group: member.Group, Kind: member.Kind}.String()] = true
	if member.Namespace != "" {
		e.namespaces[member.Namespace] = true
	}
}

func (e extent) equal(other extent) bool {
	return maps.Equal(e.kinds, other.kinds) && maps.Equal(e.namespaces, other.namespaces)
}

func setID(record v1alpha1.Ref) string {
	sum := sha256.Sum256([]byte(record.Name + "." + record.Namespace + ".ConfigMap."))
	return "applyset-" + base64.RawURLEncoding.EncodeToString(sum[:]) + "-v1"
}

func (p *planner) readSet(ctx context.Context) error {
	if p.options.Set == "" {
		return nil
	}
	record := v1alpha1.Ref{Kind: "ConfigMap", Namespace: p.options.Namespace, Name: SetRecordName(p.options.Set)}
	p.set = &set{record: record, id: setID(record), stored: newExtent(record.Namespace)}
	var live corev1.ConfigMap
	if err := p.client.Get(ctx, client.ObjectKey{Namespace: record.Namespace, Name: record.Name}, &live); apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading the set's record: %w", err)
	}
	if tooling := live.Annotations[annotationTooling]; !strings.HasPrefix(tooling, "llmkube/v1.") {
		p.refuse(v1alpha1.ClassBlocked, record, "is not a set record that this llmkube can read (its tooling is "+cmp.Or(tooling, "not stated")+")",
			"choose another name for --set, or upgrade llmkube")
		return nil
	}
	p.set.live = &live
	for kind := range strings.FieldsFuncSeq(live.Annotations[annotationKinds], isComma) {
		p.set.stored.kinds[kind] = true
	}
	for namespace := range strings.FieldsFuncSeq(live.Annotations[annotationNamespaces], isComma) {
		p.set.stored.namespaces[namespace] = true
	}
	return nil
}

func isComma(r rune) bool { return r == ',' }

// readMembers finds the members that pruning might delete.
func (p *planner) readMembers(ctx context.Context) error {
	if !p.options.Prune || p.set == nil {
		return nil
	}
	var scopes []scope
	for kind := range p.set.stored.kinds {
		mapping, err := p.client.RESTMapper().RESTMapping(schema.ParseGroupKind(kind))
		if meta.IsNoMatchError(err) {
			continue // Its objects went with it.
		} else if err != nil {
			return err
		}
		namespaces := slices.Collect(maps.Keys(p.set.stored.namespaces))
		if mapping.Scope.Name() == meta.RESTScopeNameRoot {
			namespaces = []string{""}
		}
		for _, namespace := range namespaces {
			scopes = append(scopes, scope{mapping.GroupVersionKind, namespace, metadataOnly})
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(Parallelism)
	for _, in := range scopes {
		group.Go(func() error { return p.list(ctx, in, p.keepMember, client.MatchingLabels{labelPartOf: p.set.id}) })
	}
	return group.Wait()
}

func (p *planner) keepMember(member client.Object) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if ref := v1alpha1.RefOf(member); p.live[ref] == nil {
		p.live[ref] = member
	}
}

// joinSet marks an object as a member of the named set, or else of the one that it is in.
func (p *planner) joinSet(it *item) {
	var id, name string
	switch {
	case p.set != nil:
		id, name = p.set.id, p.options.Namespace+"/"+p.options.Set
	case it.live != nil && ownership.Applied(it.live):
		id, name = it.live.GetLabels()[labelPartOf], it.live.GetAnnotations()[annotationSet]
	}
	if id == "" || name == "" {
		return
	}
	// Only the metadata is copied, as this runs for every object of every apply.
	member := maps.Clone(it.Steps.Desired.Object)
	member["metadata"] = runtime.DeepCopyJSONValue(member["metadata"])
	_ = unstructured.SetNestedField(member, id, "metadata", "labels", labelPartOf)
	_ = unstructured.SetNestedField(member, name, "metadata", "annotations", annotationSet)
	it.Steps.Desired = &unstructured.Unstructured{Object: member}
}

// planSetRecord grows the record before the writes and shrinks it after the deletions,
// so that at any interruption it covers every member. kept are members that stay undesired.
func (p *planner) planSetRecord(kept []v1alpha1.Ref) {
	final := newExtent(p.set.record.Namespace)
	for _, member := range slices.Concat(slices.Collect(maps.Keys(p.desired)), kept) {
		final.add(member)
	}
	grown := extent{maps.Clone(final.kinds), maps.Clone(final.namespaces)}
	maps.Copy(grown.kinds, p.set.stored.kinds)
	maps.Copy(grown.namespaces, p.set.stored.namespaces)
	if p.set.live == nil || !grown.equal(p.set.stored) {
		p.plan.SetBefore = p.set.object(grown)
	}
	if p.options.Prune && !final.equal(grown) {
		p.plan.SetAfter = p.set.object(final)
	}
}

func (s *set) object(covers extent) *unstructured.Unstructured {
	record := &unstructured.Unstructured{}
	record.SetAPIVersion("v1")
	record.SetKind("ConfigMap")
	record.SetNamespace(s.record.Namespace)
	record.SetName(s.record.Name)
	if s.live != nil {
		record.SetResourceVersion(s.live.ResourceVersion) // Two applies at once must not lose each other's kinds.
	}
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(covers.namespaces)), func(namespace string) bool { return namespace == s.record.Namespace })
	record.SetLabels(map[string]string{labelSetID: s.id, v1alpha1.LabelManagedBy: v1alpha1.FieldManager})
	record.SetAnnotations(map[string]string{
		annotationTooling:    setTooling,
		annotationKinds:      strings.Join(slices.Sorted(maps.Keys(covers.kinds)), ","),
		annotationNamespaces: strings.Join(others, ","),
	})
	return record
}
