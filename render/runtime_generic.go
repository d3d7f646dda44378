package render

// The generic runtime runs the user's image with the user's arguments.
func init() {
	register(runtime{
		name: "generic", container: "inference-server", port: 8080,
		flags:          func(*server, *flags) {},
		fields:         []string{"args"},
		pathVariable:   "LLMKUBE_MODEL_PATH",
		keyVariable:    "API_KEY",
		cacheVariables: []string{"HF_HUB_CACHE"},
		drainsItself:   true,
	})
}
