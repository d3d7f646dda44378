package reconcile_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/testseeds"
	"github.com/llmkube/llmkube/reconcile"
)

// The oracle knows no field of any kind. Each thing that can be used has a name that occurs nowhere else,
// so an object uses a thing exactly if its stored JSON, apart from its own name, holds that name.

var (
	usable = []string{
		settings("used-map"),
		named("v1", "Secret", "used-secret", "stringData: {a: b}"),
		named("v1", "PersistentVolumeClaim", "used-claim", claimSpec),
		named("v1", "ServiceAccount", "used-account", "imagePullSecrets: [{name: used-secret}]"),
	}
	podReferences = []string{
		"containers: [{name: c, image: i}]",
		"containers: [{name: c, image: i}], volumes: [{name: v, configMap: {name: used-map, optional: true}}]",
		"containers: [{name: c, image: i}], volumes: [{name: v, projected: {sources: [{secret: {name: used-secret}}]}}]",
		"containers: [{name: c, image: i}], volumes: [{name: v, persistentVolumeClaim: {claimName: used-claim}}]",
		"containers: [{name: c, image: i}], volumes: [{name: v, persistentVolumeClaim: {claimName: one-model-cache}}]",
		"containers: [{name: c, image: i}], serviceAccountName: used-account",
		"containers: [{name: c, image: i, envFrom: [{configMapRef: {name: used-map}}]}]",
		"containers: [{name: c, image: i}], initContainers: [{name: i, image: i, envFrom: [{secretRef: {name: used-secret}}]}]",
	}
	serviceReferences = []string{
		"", mounting("used-map"), "modelCache: {claimName: used-claim}", "modelCache: {claimName: one-model-cache}",
		"imagePullSecrets: [{name: used-secret}]", "env: [{name: A, valueFrom: {secretKeyRef: {name: used-secret, key: a}}}]",
	}
	inspectedKinds = []string{
		"v1 Pod", "apps/v1 Deployment", "v1 Service",
		"v1 ConfigMap", "v1 Secret", "v1 PersistentVolumeClaim", "v1 ServiceAccount",
	}
)

// scene is a namespace that is itself a member of a set, and what happens in it.
type scene struct {
	*world
	random *rand.Rand
	inner  string
}

func pick[T any](s *scene, choices []T) T { return choices[s.random.IntN(len(choices))] }

func (s *scene) chance(percent int) bool { return s.random.IntN(100) < percent }

func (s *scene) service(name string) string {
	return within(s.inner, pair(name, httpModel, pick(s, serviceReferences)))
}

// input holds each possible object with some chance.
func (s *scene) input(percent int) string {
	workload := named("apps/v1", "Deployment", "plain", "spec: {selector: {matchLabels: {a: b}}, "+
		"template: {metadata: {labels: {a: b}}, spec: {"+pick(s, podReferences)+"}}}")
	documents := []string{namespace(s.inner), s.service("one"), s.service("two"), within(s.inner, workload)}
	for _, thing := range usable {
		documents = append(documents, within(s.inner, thing))
	}
	return configMap + strings.Join(slices.DeleteFunc(documents, func(string) bool { return !s.chance(percent) }), "")
}

// snapshot returns what exists, by kind and name. It plays the garbage collector for the pods of deleted Deployments.
func (s *scene) snapshot() map[string]*unstructured.Unstructured {
	objects := map[string]*unstructured.Unstructured{}
	for _, kind := range inspectedKinds {
		version, name, _ := strings.Cut(kind, " ")
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": version, "kind": name + "List"}}
		must(s.T, s.List(s.T.Context(), list, client.InNamespace(s.inner)))
		for _, object := range list.Items {
			objects[name+" "+object.GetName()] = &object
		}
	}
	for key, object := range objects {
		deployment, _, _ := strings.Cut(object.GetName(), "-h")
		if len(object.GetOwnerReferences()) > 0 && objects["Deployment "+deployment] == nil {
			must(s.T, s.Delete(s.T.Context(), object))
			delete(objects, key)
		}
	}
	return objects
}

func mentions(user *unstructured.Unstructured, name string) bool {
	content := maps.Clone(user.Object)
	delete(content, "metadata")
	text, _ := json.Marshal(content)
	return strings.Contains(string(text), `"`+name+`"`)
}

// stir starts pods, and moves a service to another set.
func (s *scene) stir() {
	var deployments appsv1.DeploymentList
	must(s.T, s.List(s.T.Context(), &deployments, client.InNamespace(s.inner)))
	for _, deployment := range deployments.Items {
		if s.chance(60) {
			s.startPod(&deployment)
		}
	}
	if s.chance(40) {
		name := fmt.Sprint("bare", s.random.Int32())
		s.CreateAs("user", within(s.inner, named("v1", "Pod", name, "spec: {"+pick(s, podReferences)+"}")))
	}
	if s.chance(20) {
		_, err := s.pass(s.service("two"), reconcile.Apply, diff.Options{Set: "other", Adopt: true})
		must(s.T, err)
	}
}

// step makes a random apply or deletion, and returns how many things it deleted and kept.
func (s *scene) step() (deleted, kept int) {
	s.stir()
	before := s.snapshot()
	options := diff.Options{Set: "s", Prune: true, Adopt: true, DeleteClaims: s.chance(70), DeleteNamespaces: s.chance(70)}
	input := s.input(pick(s, []int{0, 50, 75}))
	if s.chance(30) {
		s.target.Delete, options.Prune = true, s.chance(50)
		defer func() { s.target.Delete = false }()
		if options.Prune {
			input = ""
		}
	}
	outcome, err := s.pass(input, reconcile.Apply, options)
	if err != nil && !strings.Contains(err.Error(), "lives in it") {
		s.T.Fatal(err)
	}
	after := s.snapshot()
	for key, gone := range before {
		traceable := strings.HasPrefix(gone.GetName(), "used-") || strings.HasSuffix(gone.GetName(), "-model-cache")
		if after[key] != nil || !traceable {
			continue
		}
		deleted++
		for user, object := range after {
			if mentions(object, gone.GetName()) {
				s.T.Errorf("%s was deleted, but %s uses it; options %+v, input:\n%s", key, user, options, input)
			}
		}
	}
	if s.isTerminating(s.inner) && len(after) > 0 {
		s.T.Errorf("the namespace was deleted with %v in it; options %+v, input:\n%s",
			slices.Sorted(maps.Keys(after)), options, input)
	}
	return deleted, strings.Count(outcome.Problems.Error(), "uses it")
}

func TestNothingInUseIsDeleted(t *testing.T) {
	t.Parallel()
	deleted, kept := 0, 0
	for _, seed := range testseeds.First(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := &scene{world: worldIn(server.Space(t)), random: rand.New(rand.NewPCG(seed, 0))}
			s.inner = s.Name + "-inner"
			_, err := s.pass(s.input(100), reconcile.Apply, pruning("s"))
			must(t, err)
			for i := 0; i < 3 && !s.isTerminating(s.inner); i++ {
				gone, stayed := s.step()
				deleted, kept = deleted+gone, kept+stayed
			}
		})
	}
	if deleted < 10 || kept < 5 {
		t.Errorf("the runs show too little: %d deleted, %d kept", deleted, kept)
	}
}
