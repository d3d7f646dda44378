package diff

import (
	"cmp"
	"context"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/diff/internal/uses"
	"github.com/llmkube/llmkube/internal/ownership"
)

var (
	podKind   = corev1.SchemeGroupVersion.WithKind("Pod")
	claimKind = corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim")
	// workloadKinds may start a pod at any time, though they have none now.
	workloadKinds = []schema.GroupVersionKind{
		appsv1.SchemeGroupVersion.WithKind("Deployment"),
		appsv1.SchemeGroupVersion.WithKind("StatefulSet"),
		appsv1.SchemeGroupVersion.WithKind("DaemonSet"),
		appsv1.SchemeGroupVersion.WithKind("ReplicaSet"),
		batchv1.SchemeGroupVersion.WithKind("CronJob"),
		batchv1.SchemeGroupVersion.WithKind("Job"),
	}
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
	return r.addLostClaims(ctx)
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
		if !goes || !mayOwnClaims(object) {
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

// mayOwnClaims spares a request for what llmkube renders, and for data, accounts and roles.
func mayOwnClaims(object *unstructured.Unstructured) bool {
	const workloadStage = 3
	return v1alpha1.RefOf(object).Stage() == workloadStage && !v1alpha1.IsRendered(object.GetLabels())
}

// userScopes lists where to look for the users of what is still going.
func (r *removal) userScopes() []scope {
	scopes := sets.New[scope]()
	for ref := range r.graph.Going {
		namespace := podNamespaceFor(ref)
		if uses.OpenToPods(ref) && !r.isRecord(ref) {
			for _, kind := range append(workloadKinds, podKind) {
				scopes.Insert(scope{kind, namespace, whole})
			}
		}
		switch ref.Kind {
		case "Namespace": // A Metal service has no pods, and weights may outlive theirs.
			scopes.Insert(scope{corev1.SchemeGroupVersion.WithKind("Service"), namespace, whole}, scope{claimKind, namespace, whole})
		case "PersistentVolume", "StorageClass":
			scopes.Insert(scope{claimKind, "", whole})
		}
	}
	return scopes.UnsortedList()
}

// podNamespaceFor returns where the pods are that could use an object, or "" for anywhere.
func podNamespaceFor(object v1alpha1.Ref) string {
	if object.Kind == "Namespace" {
		return object.Name
	}
	return object.Namespace
}

// addRunning adds the pods and workloads in the cluster that could use what is still going.
func (r *removal) addRunning(ctx context.Context) error {
	if r.client == nil {
		return nil
	}
	var mutex sync.Mutex
	var users []uses.User
	hidden := sets.New[string]()
	err := inParallel(ctx, r.userScopes(), func(ctx context.Context, in scope) error {
		var found []uses.User
		err := r.list(ctx, in, func(object client.Object) { found = append(found, usersIn(contentOf(object))...) })
		mutex.Lock()
		defer mutex.Unlock()
		users = append(users, found...)
		if !apierrors.IsForbidden(err) {
			return err
		}
		if in.kind == podKind {
			hidden.Insert(in.namespace)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, it := range r.replaced() {
		r.graph.Gone.Insert(it.Object)
	}
	// Pods come first, as they are the most telling users to name.
	slices.SortStableFunc(users, func(a, b uses.User) int {
		return cmp.Or(cmp.Compare(slices.Index(workloadKinds, gvkOf(a.Ref)), slices.Index(workloadKinds, gvkOf(b.Ref))), a.Compare(b.Ref))
	})
	for _, user := range users {
		// The plan changes a wanted workload, so what that uses now counts only in place of its pods.
		if !r.wanted.Has(user.Ref) || hidden.Has(user.Namespace) {
			r.graph.Add(user)
		}
	}
	r.keepUnseen(hidden)
	return nil
}

func gvkOf(object v1alpha1.Ref) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: object.Group, Version: "v1", Kind: object.Kind}
}

func usersIn(object *unstructured.Unstructured) []uses.User {
	user := uses.Running(object)
	if replicaSet, derived := uses.ReplicaSetOf(object); derived {
		return []uses.User{user, replicaSet}
	}
	// Whoever deletes a namespace has agreed to lose the Services and claims that llmkube does not know.
	if uses.PodPath(user.Ref) == nil && !ownership.Applied(object) {
		user.Uses = slices.DeleteFunc(user.Uses, func(used v1alpha1.Ref) bool { return used.Kind == "Namespace" })
	}
	return []uses.User{user}
}

// keepUnseen keeps what pods may use, in the namespaces where they cannot be listed.
// What llmkube renders for a service's own pods is judged by the workloads alone, unless it holds data.
func (r *removal) keepUnseen(hidden sets.Set[string]) {
	for ref := range r.graph.Going {
		if !uses.OpenToPods(ref) || r.isRecord(ref) || !hidden.Has(podNamespaceFor(ref)) {
			continue
		}
		if holdsData(ref) || !v1alpha1.IsRendered(r.contents[ref].GetLabels()) {
			r.graph.Going.Delete(ref)
			r.warn(ref, "is kept, as pods may be using it and these credentials cannot list them",
				"allow `list` on pods, or delete it with kubectl")
		}
	}
}
