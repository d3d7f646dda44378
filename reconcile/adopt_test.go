package reconcile_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/reconcile"
)

const operatorOwner = `ownerReferences: [{apiVersion: inference.llmkube.dev/v1alpha1, kind: InferenceService, name: chat, uid: "1234", controller: true}]`

// existing is the service as another tool wrote it.
func existing(metadata, claim string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: chat, %[1]s}
spec:
  replicas: 2
  selector: {matchLabels: &labels {app: chat, inference.llmkube.dev/service: chat}}
  template:
    metadata: {labels: *labels}
    spec:
      priorityClassName: llmkube-normal
      initContainers: [{name: model-cache-prep, image: busybox}]
      containers:
        - name: llama-server
          image: ghcr.io/ggml-org/llama.cpp:server
          args: [--model, /models/%[3]s/chat.gguf]
          ports: [{name: http, containerPort: 8080}]
          env: [{name: STALE, value: "1"}]
          livenessProbe: {tcpSocket: {port: 8080}}
      volumes: [{name: model-cache, persistentVolumeClaim: {claimName: %[2]s}}]
---
apiVersion: v1
kind: Service
metadata: {name: chat, %[1]s}
spec:
  selector: {app: chat, inference.llmkube.dev/service: chat}
  ports: [{name: http, port: 8080, targetPort: 8080}]
`, metadata, claim, v1alpha1.CacheKey("https://models.example/a.gguf"))
}

var adopt = diff.Options{Adopt: true}

func TestAdoptionRemovesStaleFieldsInOneRollout(t *testing.T) {
	for name, create := range map[string]func(*world){
		"operator":          func(w *world) { w.CreateAs("manager", existing(operatorOwner, "old")) },
		"client-side apply": func(w *world) { w.CreateAs("kubectl-client-side-apply", existing("", "old")) },
		"server-side apply": func(w *world) { w.ApplyAs("argocd-controller", existing("", "old")) },
		"unknown tool":      func(w *world) { w.CreateAs("terraform", existing("", "old")) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			create(w)
			w.PatchAs("kubectl-rollout", w.Deployment("chat"), "spec: {template: {metadata: {annotations: {restartedAt: now}}}}")
			before, address := w.Deployment("chat"), testcluster.Find[corev1.Service](w.Space, "chat").Spec.ClusterIP
			specs := chat("modelCache: {claimName: old}")
			_ = w.wantRefused(specs, diff.Options{}, "--adopt")

			preview := w.plan(specs, adopt)
			wantText(t, fmt.Sprint(preview.Changes), "containers[llama-server].env [map[name:STALE value:1]] <nil>")
			want(t, "restart", preview.Services[0].Restart, true)
			want(t, "weights", preview.Services[0].Weights, diff.WeightsKept)

			var templates []corev1.PodTemplateSpec
			w.proxy.Admit(func(testcluster.Request) bool {
				if seen := w.Deployment("chat").Spec.Template; len(templates) == 0 || !reflect.DeepEqual(templates[len(templates)-1], seen) {
					templates = append(templates, seen)
				}
				return true
			})
			w.apply(specs, adopt)
			w.wantNoWrites(specs)
			after := w.Deployment("chat")
			want(t, "pod templates seen", len(templates), 2)
			want(t, "UID", after.UID, before.UID)
			want(t, "replicas", *after.Spec.Replicas, 2)
			want(t, "owners", len(after.OwnerReferences)+len(testcluster.Find[corev1.Service](w.Space, "chat").OwnerReferences), 0)
			want(t, "stale variables", len(after.Spec.Template.Spec.Containers[0].Env), 0)
			want(t, "restartedAt", after.Spec.Template.Annotations["restartedAt"], "now")
			want(t, "address", testcluster.Find[corev1.Service](w.Space, "chat").Spec.ClusterIP, address)
		})
	}
}

func TestOtherSelectorNeedsReplace(t *testing.T) {
	w := newWorld(t)
	w.CreateAs("helm", strings.Replace(existing("", "old"), "&labels {", "&labels {release: r, ", 1))
	uid := w.Deployment("chat").UID
	want(t, "action", actionOf(w.plan(chat(""), adopt), "Deployment", "chat"), diff.Replace)
	_ = w.wantRefused(chat(""), adopt, "spec.selector", "immutable", "helm", "--replace")
	w.apply(chat(""), diff.Options{Adopt: true, Replace: true})
	want(t, "the Deployment is new", w.Deployment("chat").UID != uid, true)
}

func TestSecondWriterIsNamedAndNotFought(t *testing.T) {
	w := newWorld(t)
	w.apply(chat(""))
	w.PatchAs("manager", w.Deployment("chat"), `{metadata: {`+operatorOwner+`},
		spec: {template: {spec: {containers: [{name: llama-server, image: theirs}]}}}}`)
	_ = w.wantRefused(chat(""), diff.Options{}, "InferenceService chat", "LLMKube operator")
	w.apply(chat(""), adopt)

	w.PatchAs("flagger", w.Deployment("chat"), `metadata: {ownerReferences: [{apiVersion: a/v1, kind: Canary, name: c, uid: "9", controller: true}]}`)
	_ = w.wantRefused(chat(""), diff.Options{}, "controlled by Canary c", "flagger")
}

func TestAdoptionAsksAboutTheOperatorsCache(t *testing.T) {
	w := newWorld(t)
	w.CreateAs("helm", existing("", "llmkube-model-cache"))
	_ = w.wantRefused(chat(""), adopt, "claimName: llmkube-model-cache")
	want(t, "weights", w.apply(chat("")+spec("Config", "c", "cache: {claimName: llmkube-model-cache}"), adopt).Services[0].Weights, diff.WeightsKept)
}

// Not parallel: an operator is looked for in all namespaces.
func TestAdoptionStopsWhileTheOperatorRuns(t *testing.T) {
	w := worldIn(server.Space(t))
	w.CreateAs("manager", existing(operatorOwner, "old"))
	w.CreateAs("helm", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: operator, labels: &l {app.kubernetes.io/name: llmkube, control-plane: controller-manager}},
		spec: {selector: {matchLabels: *l}, template: {metadata: {labels: *l}, spec: {containers: [{name: manager, image: operator}]}}}}`)
	_ = w.wantRefused(chat(""), adopt, "still running", "scale deployment operator --replicas 0")
	w.PatchAs("kubectl", w.Deployment("operator"), "spec: {replicas: 0}")

	// One that is started again in mid-apply shows only by answering.
	w.proxy.Admit(func(testcluster.Request) bool {
		if live := w.Deployment("chat"); len(live.OwnerReferences) == 0 {
			w.PatchAs("manager", live, "metadata: {"+operatorOwner+"}")
		}
		return true
	})
	_, err := w.pass(chat(""), reconcile.Apply, adopt)
	wantText(t, fmt.Sprint(err), "Deployment", "operator is still writing")
}

func TestAnyControllerMayBeCalledManager(t *testing.T) {
	w := newWorld(t)
	const edit = "spec: {template: {spec: {containers: [{name: llama-server, image: theirs}, {name: sidecar, image: proxy}]}}}"
	w.CreateAs("helm", existing("", "old"))
	for _, options := range []diff.Options{adopt, {}, adopt} {
		w.PatchAs("manager", w.Deployment("chat"), edit)
		want(t, "overruled", fmt.Sprint(w.apply(chat(""), options).Services[0].Overruled), "[manager]")
		want(t, "containers", len(w.Deployment("chat").Spec.Template.Spec.Containers), 2)
	}
}

// The operator answers a change of its Deployment by writing the whole spec again.
func TestHiddenOperatorIsFoundBeforeAnyPodIsTouched(t *testing.T) {
	for name, objects := range map[string]string{
		"adoption":    existing(operatorOwner, "old"),
		"replacement": strings.Replace(existing(operatorOwner, "old"), "&labels {", "&labels {release: r, ", 1),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.CreateAs("manager", objects)
			before, touched := w.Deployment("chat"), false
			w.proxy.Admit(func(testcluster.Request) bool {
				live := testcluster.Find[appsv1.Deployment](w.Space, "chat")
				touched = touched || live == nil || !reflect.DeepEqual(live.Spec.Template, before.Spec.Template)
				if !touched && !reflect.DeepEqual(live.Spec, before.Spec) {
					live.Spec = before.Spec
					must(t, w.Update(t.Context(), live, client.FieldOwner("manager")))
				}
				return true
			})
			_, err := w.pass(chat(""), reconcile.Apply, diff.Options{Adopt: true, Replace: true})
			wantText(t, fmt.Sprint(err), "operator is still running", "nothing was adopted")
			want(t, "pods were touched", touched, false)
			want(t, "claims", w.names(&corev1.PersistentVolumeClaimList{}), "[]")
		})
	}
}

func TestResourceTakesNoMemberOfASetWithoutAdoption(t *testing.T) {
	w := newWorld(t)
	w.apply(chat("")+pair("stays", httpModel, ""), pruning("prod"))
	resource := diff.Options{Looping: true, Controller: &metav1.OwnerReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: "InferenceService", Name: "chat", UID: "1234",
		Controller: new(true), BlockOwnerDeletion: new(false),
	}}
	_ = w.wantRefused(chat(""), resource, "Deployment "+w.Name+"/chat: belongs to the set "+w.Name+"/prod",
		"chat-model-cache: belongs to the set", "--adopt")

	adopting := resource
	adopting.Adopt = true
	w.apply(chat(""), adopting)
	w.wantNoWrites(chat(""), resource)
	w.wantNoWrites(pair("stays", httpModel, ""), diff.Options{Set: "prod", Prune: true, DeleteClaims: true})
}

// An operator that finds nothing to mend still writes the status of its resource.
func TestHiddenOperatorIsFoundByTheStatusThatItWrites(t *testing.T) {
	w := newWorld(t)
	const name = "inferenceservices.inference.llmkube.dev"
	w.CreateAs("helm", named("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, `spec: {
  group: inference.llmkube.dev, scope: Namespaced, names: {kind: InferenceService, plural: inferenceservices},
  versions: [{name: v1alpha1, served: true, storage: true, subresources: {status: {}},
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`))
	owner := w.Objects(spec("InferenceService", "chat", "modelRef: chat"))[0]
	testcluster.Eventually(t, "the kind is served", func() bool { return w.Create(t.Context(), owner) == nil })
	w.CreateAs("manager", existing(operatorOwner, "old"))
	before := w.Deployment("chat")
	w.proxy.Admit(func(testcluster.Request) bool {
		if w.Deployment("chat").Generation > before.Generation {
			w.PatchAs("manager", owner, "status: {lastUpdated: now}")
		}
		return true
	})
	_, err := w.pass(chat(""), reconcile.Apply, adopt)
	wantText(t, fmt.Sprint(err), "operator is still running")
	want(t, "the spec is as it was", reflect.DeepEqual(w.Deployment("chat").Spec, before.Spec), true)
}
