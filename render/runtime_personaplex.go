package render

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

func init() {
	register(runtime{
		name: "personaplex", container: "personaplex", port: 8998, noOpenAIAPI: true,
		command: []string{"/app/moshi/.venv/bin/python", "-m", "moshi.server"},
		env:     []corev1.EnvVar{{Name: "NO_TORCH_COMPILE", Value: "1"}},
		flags: func(s *server, f *flags) {
			config := orZero(s.spec.PersonaPlexConfig)
			f.add("--ssl", "/app/ssl")
			f.int("--port", &s.port) // It listens on all addresses, whatever --host says.
			f.on("--quantize-4bit", config.Quantize4Bit)
			if config.Quantize4Bit {
				s.report.Note("spec.personaPlexConfig.quantize4Bit",
					"NVIDIA's server has no --quantize-4bit; check that your image adds it")
			}
			f.on("--cpu-offload", config.CPUOffload)
			s.modelReport.Note("spec.source", "has no effect: PersonaPlex fetches its own weights")
		},
		fields: []string{"personaPlexConfig"},
		token: func(spec *v1alpha1.InferenceServiceSpec) *corev1.SecretKeySelector {
			return orZero(spec.PersonaPlexConfig).HFTokenSecretRef
		},
		cacheVariables: []string{"HF_HUB_CACHE"},
		ignoresSource:  true,
	})
}
