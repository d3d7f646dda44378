package diff

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/uses"
)

// addWanted adds the objects of the input to the graph.
func (r *removal) addWanted() {
	var users []uses.User
	for _, it := range r.items {
		user := uses.User{Ref: it.Object, Uses: append(uses.Of(it.Steps.Desired), it.definition)}
		// Others may have added references, as a sidecar's injector does.
		if it.after != nil {
			user.Uses = append(user.Uses, uses.Of(it.after)...)
		} else if it.live != nil {
			user.Uses = append(user.Uses, uses.Of(contentOf(it.live))...)
		}
		users = append(users, user)
	}
	if r.set != nil && len(r.items) > 0 {
		home := v1alpha1.Ref{Kind: "Namespace", Name: r.set.record.Namespace}
		users = append(users, uses.User{Ref: r.set.record, Uses: []v1alpha1.Ref{home}})
	}
	r.graph.Add(users...)

	r.wantedBy = map[v1alpha1.Ref]v1alpha1.Ref{}
	for _, user := range slices.Backward(users) {
		r.wanted.Insert(user.Ref)
		for _, used := range user.Uses {
			r.wantedBy[used] = user.Ref
		}
	}
}

// addCandidates adds the candidates to the graph, as one that stays keeps what it uses.
func (r *removal) addCandidates(ctx context.Context) error {
	if len(r.graph.Going) == 0 && len(r.replaced()) == 0 {
		return nil
	}
	if err := r.readContents(ctx); err != nil {
		return err
	}
	companions := map[owner][]v1alpha1.Ref{}
	for _, object := range r.candidates {
		if owner, rendered := ownerOf(object); rendered {
			companions[owner] = append(companions[owner], v1alpha1.RefOf(object))
		}
	}
	for _, object := range r.candidates {
		ref := v1alpha1.RefOf(object)
		user := uses.User{Ref: ref, Uses: uses.Of(r.contents[ref])}
		if owner, _ := ownerOf(object); ref.Kind == "Service" || ref.Kind == "Deployment" {
			user.Uses = append(user.Uses, companions[owner]...) // A service stays whole.
		}
		if r.isMember(object) {
			user.Uses = append(user.Uses, r.set.record)
		}
		r.graph.Add(user)
	}
	return cmp.Or(r.addLostClaims(ctx), r.addOwnedData(ctx))
}

// readContents fetches those candidates of which only the metadata is known, if the rest matters.
func (r *removal) readContents(ctx context.Context) error {
	r.contents = map[v1alpha1.Ref]*unstructured.Unstructured{}
	for _, it := range r.replaced() {
		r.contents[it.Object] = contentOf(it.live)
	}
	partial := map[scope][]string{}
	for _, object := range r.candidates {
		ref := v1alpha1.RefOf(object)
		r.contents[ref] = contentOf(object)
		if _, isPartial := object.(*metav1.PartialObjectMetadata); isPartial && uses.InContent(ref) {
			in := scope{object.GetObjectKind().GroupVersionKind(), ref.Namespace, whole}
			partial[in] = append(partial[in], ref.Name)
		}
	}
	for in, names := range partial {
		err := r.fetch(ctx, in, names, func(found client.Object) { r.contents[v1alpha1.RefOf(found)] = contentOf(found) })
		if err != nil {
			return err
		}
	}
	return nil
}

// addLostClaims adds the claims that would go with an object. One that must stay keeps that object.
func (r *removal) addLostClaims(ctx context.Context) error {
	r.lostClaims = map[v1alpha1.Ref][]v1alpha1.Ref{}
	claims := map[string][]metav1.Object{}
	for ref, object := range r.contents {
		goes := r.graph.Going.Has(ref) || r.wanted.Has(ref)
		if !goes || !mayOwnData(object) {
			continue
		}
		if _, listed := claims[ref.Namespace]; !listed && r.client != nil {
			claims[ref.Namespace] = nil
			err := r.list(ctx, scope{claimKind, ref.Namespace, metadataOnly}, func(claim client.Object) {
				claims[ref.Namespace] = append(claims[ref.Namespace], claim)
			})
			if err != nil && !apierrors.IsForbidden(err) {
				return err
			}
		}
		r.lostClaims[ref] = uses.ClaimsLostWith(object, claims[ref.Namespace])
		for _, claim := range r.lostClaims[ref] {
			r.graph.Add(uses.User{Ref: claim, Uses: []v1alpha1.Ref{ref}})
			if r.options.DeleteClaims && !r.wanted.Has(claim) {
				r.graph.Going.Insert(claim)
			}
		}
	}
	return nil
}

// addOwnedData adds the Secrets and ConfigMaps that would go with an object, as with an ExternalSecret.
// One that must stay keeps that object.
func (r *removal) addOwnedData(ctx context.Context) error {
	owners := map[types.UID]v1alpha1.Ref{}
	scopes := sets.New[scope]()
	for ref, object := range r.contents {
		if r.graph.Going.Has(ref) && mayOwnData(object) && r.client != nil {
			owners[object.GetUID()] = ref
			scopes.Insert(scope{secretKind, ref.Namespace, metadataOnly}, scope{configMapKind, ref.Namespace, metadataOnly})
		}
	}
	for in := range scopes {
		err := r.list(ctx, in, func(data client.Object) {
			ref := v1alpha1.RefOf(data)
			for _, reference := range data.GetOwnerReferences() {
				if owner, goes := owners[reference.UID]; goes && !r.wanted.Has(ref) && r.contents[ref] == nil {
					r.contents[ref] = contentOf(data)
					r.graph.Add(uses.User{Ref: ref, Uses: []v1alpha1.Ref{owner}})
					r.graph.Going.Insert(ref)
				}
			}
		})
		if ignoreForbidden(err) != nil {
			return err
		}
	}
	return nil
}

// mayOwnData spares a request for what llmkube renders, and for data, accounts and roles.
func mayOwnData(object *unstructured.Unstructured) bool {
	const workloadStage = 3
	return v1alpha1.RefOf(object).Stage() == workloadStage && !v1alpha1.IsRendered(object.GetLabels())
}
