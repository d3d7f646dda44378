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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/applyset"
	"github.com/llmkube/llmkube/internal/ownership"
	"github.com/llmkube/llmkube/internal/uses"
)

var (
	podKind       = corev1.SchemeGroupVersion.WithKind("Pod")
	serviceKind   = corev1.SchemeGroupVersion.WithKind("Service")
	claimKind     = corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim")
	secretKind    = corev1.SchemeGroupVersion.WithKind("Secret")
	configMapKind = corev1.SchemeGroupVersion.WithKind("ConfigMap")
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
		case "Namespace": // A Metal service has no pods, weights may outlive theirs, and another set may have its record here.
			scopes.Insert(scope{configMapKind, namespace, metadataOnly})
			scopes.Insert(scope{serviceKind, namespace, whole}, scope{claimKind, namespace, whole})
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
	found := &census{hidden: sets.New[string]()}
	err := inParallel(ctx, r.userScopes(), func(ctx context.Context, in scope) error {
		err := r.list(ctx, in, func(object client.Object) { found.add(contentOf(object)) })
		if apierrors.IsForbidden(err) {
			found.hide(in)
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, it := range r.replaced() {
		r.graph.Gone.Insert(it.Object)
	}
	for _, user := range found.sorted() {
		// The plan changes a wanted workload, so what that uses now counts only in place of its pods.
		if !r.wanted.Has(user.Ref) || found.hidden.Has(user.Namespace) {
			r.graph.Add(user)
		}
	}
	r.keepUnseen(found.hidden)
	return nil
}

// census collects users from several lists at once.
type census struct {
	mutex sync.Mutex
	users []uses.User
	// inferred holds the ReplicaSets that pods tell of.
	inferred []uses.User
	// hidden holds the namespaces whose pods may not be listed, or "" for the cluster.
	hidden sets.Set[string]
}

func (c *census) add(object *unstructured.Unstructured) {
	user := uses.Running(object)
	isRecord := object.GetLabels()[applyset.LabelID] != ""
	if uses.PodPath(user.Ref) == nil && !ownership.Applied(object) && !isRecord {
		// Whoever deletes a namespace has agreed to lose the objects that llmkube does not know.
		user.Uses = slices.DeleteFunc(user.Uses, func(used v1alpha1.Ref) bool { return used.Kind == "Namespace" })
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.users = append(c.users, user)
	if replicaSet, inferred := uses.ReplicaSetOf(object); inferred {
		c.inferred = append(c.inferred, replicaSet)
	}
}

func (c *census) hide(in scope) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if in.kind == podKind {
		c.hidden.Insert(in.namespace)
	}
}

// sorted puts pods first, as they are the most telling users to name, and what was only inferred last.
func (c *census) sorted() []uses.User {
	rank := func(user uses.User) int {
		if user.Kind == podKind.Kind {
			return 0
		}
		return 1
	}
	slices.SortFunc(c.users, func(a, b uses.User) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Compare(b.Ref)) })
	return append(c.users, c.inferred...)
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
