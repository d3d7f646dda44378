package render

import (
	"slices"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

// llama.cpp's router mode serves every model in a folder, loading each on demand.
func init() {
	router := llamaCpp()
	router.name, router.modelsPath, router.lazyGauges = "llamacpp-router", "/models", true
	router.fields = slices.DeleteFunc(router.fields, func(field string) bool { return field == "mmproj" })
	router.flags = func(s *server, f *flags) {
		dir := v1alpha1.CacheMountPath
		if !s.cache.used {
			dir = s.weights.dir
		}
		f.add("--models-dir", dir)
		s.llamaServerFlags(f)
	}
	register(router)
}
