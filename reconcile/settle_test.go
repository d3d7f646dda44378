package reconcile_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/testcluster"
)

// denyUpdates makes an admission policy refuse to update the Deployments of the test's namespace.
func (w *world) denyUpdates(reason string) {
	w.deny("{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}", "false", reason, func() error {
		return w.Update(w.T.Context(), w.Deployment("chat"), client.DryRunAll)
	})
}

// deny makes a policy for the test's namespace, and waits until it refuses a probe.
func (w *world) deny(rule, unless, reason string, probe func() error) {
	const version = "admissionregistration.k8s.io/v1"
	w.CreateAs("admin", named(version, "ValidatingAdmissionPolicy", w.Name, `spec: {
  matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: `+w.Name+`}},
    resourceRules: [`+rule+`]},
  validations: [{expression: "`+unless+`", message: there is a freeze, reason: `+reason+`}]}`)+
		named(version, "ValidatingAdmissionPolicyBinding", w.Name, "spec: {policyName: "+w.Name+", validationActions: [Deny]}"))
	testcluster.Eventually(w.T, "the policy holds", func() bool { return probe() != nil })
}

func TestDenialIsNoReasonToReplace(t *testing.T) {
	otherSelector := strings.Replace(existing("", "old"), "&labels {", "&labels {release: r, ", 1)
	for name, c := range map[string]struct{ live, reason string }{
		"a valid update":      {existing("", "old"), "Invalid"},
		"with another status": {existing("", "old"), "Forbidden"},
		"an invalid update":   {otherSelector, "Invalid"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.CreateAs("helm", c.live)
			w.denyUpdates(c.reason)
			for _, options := range []diff.Options{adopt, {Adopt: true, Replace: true}} {
				err := w.wantRefused(chat(""), options, "denied request: there is a freeze", "meet that policy")
				want(t, "--replace is advised", strings.Contains(err.Error(), "--replace"), false)
			}
		})
	}
}

func TestWhatAControllerFillsSettles(t *testing.T) {
	const webhook = `webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1],
  clientConfig: {caBundle: "%s", service: {namespace: none, name: none}}}]`
	for kind, c := range map[string]struct{ version, ours, theirs string }{
		"ClusterRole": {
			"rbac.authorization.k8s.io/v1", "rules: [], aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}",
			`rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]`,
		},
		"ValidatingWebhookConfiguration": {
			"admissionregistration.k8s.io/v1", fmt.Sprintf(webhook, "Cg=="), fmt.Sprintf(webhook, "Y2E="),
		},
	} {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t)
			input := named(c.version, kind, w.Name, c.ours)
			w.apply(input)
			w.ApplyAs("controller", named(c.version, kind, w.Name, c.theirs))
			w.wantNoWrites(input)
		})
	}
}

func TestHeadlessServiceGetsAnAddressOnlyByReplacement(t *testing.T) {
	w := newWorld(t)
	service := func(fields string) string {
		return named("v1", "Service", "s", "spec: {ports: [{port: 80}], "+fields+"}")
	}
	w.apply(service("clusterIP: None"))
	want(t, "action", actionOf(w.plan(service("")), "Service", "s"), diff.Replace)
	_ = w.wantRefused(service(""), diff.Options{}, "spec.clusterIP", "--replace")
	w.apply(service(""), diff.Options{Replace: true})
	want(t, "it is headless", testcluster.Find[corev1.Service](w.Space, "s").Spec.ClusterIP == corev1.ClusterIPNone, false)
}

func TestDroppedServiceAccountIsDropped(t *testing.T) {
	w := newWorld(t)
	workload := func(fields string) string {
		return named("apps/v1", "Deployment", "plain", "spec: {selector: {matchLabels: {a: b}}, "+
			"template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}], "+fields+"}}}")
	}
	w.apply(workload("serviceAccountName: admin"))
	w.apply(workload(""))
	want(t, "account", w.Deployment("plain").Spec.Template.Spec.ServiceAccountName, "")
}

func TestTerminatingSetTakesNoMembers(t *testing.T) {
	w := newWorld(t)
	w.apply(configMap, pruning("s"))
	record := testcluster.Find[corev1.ConfigMap](w.Space, "llmkube-set-s")
	w.PatchAs("user", record, "metadata: {finalizers: [example.com/hold]}")
	w.target.Delete = true
	w.apply("", pruning("s"))
	wantText(t, w.plan("", pruning("s")).Problems.Error(),
		"llmkube-set-s: is terminating, held by the finalizer example.com/hold")
	w.target.Delete = false
	_ = w.wantRefused(configMap, pruning("s"), "llmkube-set-s: is being deleted", "example.com/hold")
}
