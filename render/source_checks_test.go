package render_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/manifest"
	"github.com/llmkube/llmkube/render"
)

func inputOf(specs string) render.Input {
	return manifest.Load(manifest.Options{Files: []string{"-"}, Stdin: strings.NewReader(specs)}).Input
}

func checksOf(specs string) []corev1.Container {
	return render.SourceChecks(inputOf(specs), v1alpha1.Ref{Kind: v1alpha1.KindInferenceService, Name: "s"})
}

func valueOf(container corev1.Container, name string) string {
	for _, variable := range container.Env {
		if variable.Name == name && variable.ValueFrom != nil {
			return "secret " + variable.ValueFrom.SecretKeyRef.Name
		} else if variable.Name == name {
			return variable.Value
		}
	}
	return ""
}

func TestSourceChecksCoverWhatTheTemplateDoesNot(t *testing.T) {
	const claim = "source: pvc://w/m.gguf"
	authority := spec("Config", "c", "downloads: {caBundle: {configMap: ca}}")
	draft := spec("Model", "d", "source: /d.gguf")
	for specs, expected := range map[string]string{
		pair(file, ""): "",
		pair(claim+", sha256: "+strings.Repeat("ab", 32), ""): "",
		pair(claim, ""): "model-downloader verify ",
		pair(file, "speculativeDecoding: {type: draft, draftModelRef: d}") + draft:       "model-downloader-draft verify ",
		pair(file, "skipModelInit: true"):                                                "model-downloader http check",
		pair(repo+", "+cuda, "runtime: vllm") + authority:                                "model-downloader hub check",
		pair(repo+", "+cuda, "runtime: vllm, env: [{name: HF_HUB_OFFLINE, value: '1'}]"): "",
		pair(repo+", "+cuda, "runtime: personaplex, image: own"):                         "",
		pair("source: /m.gguf", "skipModelInit: true"):                                   "",
	} {
		var got string
		for _, check := range checksOf(specs) {
			got += check.Name + " " + valueOf(check, "FETCH_KIND") + " " + valueOf(check, "FETCH_STAGE")
			volumes := deployment(t, specs).Template.Spec.Volumes
			for _, at := range check.VolumeMounts {
				inTemplate := slices.ContainsFunc(volumes, func(volume corev1.Volume) bool { return volume.Name == at.Name })
				want(t, "the template has "+at.Name, inTemplate, true)
			}
		}
		want(t, specs, got, expected)
	}
	lone := inputOf(spec("Model", "m", claim))
	want(t, "checks of a lone Model", len(render.SourceChecks(lone, lone.Models[0].Ref())), 1)
}

func TestSourceCheckReachesTheSourceAsTheServerDoes(t *testing.T) {
	check := checksOf(pair(repo+", "+cuda, `runtime: vllm, vllmConfig: {hfTokenSecretRef: {name: own, key: k}},
		env: [{name: HOST, value: p}, {name: OTHER, value: x}, {name: HTTPS_PROXY, value: "http://$(HOST)"}]`))[0]
	for name, value := range map[string]string{"HF_TOKEN": "secret own", "https_proxy": "http://$(HOST)", "HOST": "p", "OTHER": ""} {
		want(t, name, valueOf(check, name), value)
	}
}
