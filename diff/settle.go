package diff

import (
	"encoding/base64"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/llmkube/llmkube/internal/uses"
)

// This file holds the fields that a plain server-side apply never settles, or never removes.

// encodeStringData applies a Secret as the server stores it. Otherwise a key that
// is dropped from stringData would stay in data for ever.
func encodeStringData(it *item) {
	plain, found, err := unstructured.NestedStringMap(it.Steps.Desired.Object, "stringData")
	if !found || err != nil {
		return
	}
	secret := it.edit().Object
	delete(secret, "stringData")
	if secret["data"] == nil {
		delete(secret, "data")
	}
	for key, value := range plain {
		// It fails only if data is no mapping, which the dry run then reports.
		_ = unstructured.SetNestedField(secret, base64.StdEncoding.EncodeToString([]byte(value)), "data", key)
	}
}

// leaveToControllers drops the placeholders that a controller fills, and that each apply would empty again.
func leaveToControllers(it *item) {
	switch it.Steps.Kind.GroupKind().String() {
	case "ClusterRole.rbac.authorization.k8s.io":
		if nested(it.Steps.Desired, "aggregationRule") != nil {
			delete(it.edit().Object, "rules")
		}
	case "MutatingWebhookConfiguration.admissionregistration.k8s.io",
		"ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		webhooks, _ := nested(it.edit(), "webhooks").([]any)
		for _, webhook := range webhooks {
			dropEmptyBundle(webhook, "clientConfig")
		}
	case "CustomResourceDefinition.apiextensions.k8s.io":
		dropEmptyBundle(it.edit().Object, "spec", "conversion", "webhook", "clientConfig")
	case "APIService.apiregistration.k8s.io":
		dropEmptyBundle(it.edit().Object, "spec")
	}
}

func dropEmptyBundle(value any, path ...string) {
	const lineBreak = "Cg==" // Kubebuilder's placeholder.
	object, _ := value.(map[string]any)
	path = append(path, "caBundle")
	if bundle, _, _ := unstructured.NestedString(object, path...); bundle == "" || bundle == lineBreak {
		unstructured.RemoveNestedField(object, path...)
	}
}

// clearServiceAccount ends the use of an account that is no longer stated.
// The server would restore it from its copy in the deprecated field.
func clearServiceAccount(it *item) {
	pod := uses.PodPath(it.Object)
	name, alias := append(slices.Clone(pod), "serviceAccountName"), append(slices.Clone(pod), "serviceAccount")
	if pod == nil || nested(it.Steps.Desired, name...) != nil || nested(it.Steps.Desired, alias...) != nil {
		return
	}
	if nested(it.before, name...) != nil && it.owns(name...) && !it.owns(alias...) {
		_ = unstructured.SetNestedField(it.edit().Object, "", alias...) // The dry run reports a body of another shape.
	}
}

// checkHeadless returns the error that the server spares itself by keeping a clusterIP that is no longer stated.
func checkHeadless(it *item) error {
	if !it.is("Service") || nested(it.before, "spec", "clusterIP") != corev1.ClusterIPNone || !it.owns("spec", "clusterIP") {
		return nil
	}
	address, _ := nested(it.Steps.Desired, "spec", "clusterIP").(string)
	external := nested(it.Steps.Desired, "spec", "type") == string(corev1.ServiceTypeExternalName)
	if address != "" || external || nested(it.Steps.Desired, "spec", "clusterIPs") != nil {
		return nil
	}
	cause := field.Forbidden(field.NewPath("spec", "clusterIP"), "a headless Service cannot be given an address")
	return apierrors.NewInvalid(it.Steps.Kind.GroupKind(), it.Object.Name, field.ErrorList{cause})
}
