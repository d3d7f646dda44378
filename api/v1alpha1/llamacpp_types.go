package v1alpha1

// LlamaOptions are the settings of llama.cpp.
type LlamaOptions struct {
	// llama.cpp: `--ctx-size`, the total over all slots.
	// +kubebuilder:validation:Minimum=128
	// +kubebuilder:validation:Maximum=2097152
	ContextSize *int32 `json:"contextSize,omitempty"`
	// Requests served at once: `--parallel` for llama.cpp, `--max-num-seqs` for vLLM.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=64
	ParallelSlots *int32 `json:"parallelSlots,omitempty"`
	// llama.cpp: `--batch-size`.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16384
	BatchSize *int32 `json:"batchSize,omitempty"`
	// llama.cpp: `--ubatch-size`, which bounds an input to embed or rerank. From render revision 2 it then follows the context.
	// +kubebuilder:validation:Minimum=1
	UBatchSize *int32 `json:"uBatchSize,omitempty"`
	// llama.cpp: `--pooling` in mode `embedding`; `model` leaves it to the GGUF. Default `last`. Changing it changes the vectors.
	// +kubebuilder:validation:Enum=model;mean;cls;last
	Pooling string `json:"pooling,omitempty"`
	// llama.cpp: `--flash-attn on` or `off`. If unset, the server decides.
	FlashAttention *bool `json:"flashAttention,omitempty"`
	// llama.cpp: `--jinja` or `--no-jinja`.
	Jinja *bool `json:"jinja,omitempty"`
	// llama.cpp: `--cache-type-k`.
	// +kubebuilder:validation:Enum=f16;f32;q8_0;q4_0;q4_1;q5_0;q5_1;iq4_nl
	CacheTypeK string `json:"cacheTypeK,omitempty"`
	// llama.cpp: `--cache-type-v`. A quantized type needs flash attention.
	// +kubebuilder:validation:Enum=f16;f32;q8_0;q4_0;q4_1;q5_0;q5_1;iq4_nl
	CacheTypeV string `json:"cacheTypeV,omitempty"`
	// llama.cpp: any other `--cache-type-k`, winning over `cacheTypeK`.
	CacheTypeCustomK string `json:"cacheTypeCustomK,omitempty"`
	// llama.cpp: any other `--cache-type-v`, winning over `cacheTypeV`.
	CacheTypeCustomV string `json:"cacheTypeCustomV,omitempty"`
	// llama.cpp: `--cpu-moe`, all experts in host memory.
	MoECPUOffload bool `json:"moeCPUOffload,omitempty"`
	// llama.cpp: `--n-cpu-moe`, the experts of this many layers in host memory.
	// +kubebuilder:validation:Minimum=0
	MoECPULayers *int32 `json:"moeCPULayers,omitempty"`
	// llama.cpp: `--no-kv-offload`, the KV cache in host memory.
	NoKVOffload bool `json:"noKvOffload,omitempty"`
	// llama.cpp: `--no-warmup`.
	NoWarmup bool `json:"noWarmup,omitempty"`
	// llama.cpp: `--override-tensor`, each as `PATTERN=BUFFER`.
	TensorOverrides []string `json:"tensorOverrides,omitempty"`
	// llama.cpp: `--override-kv`, each as `KEY=TYPE:VALUE`.
	MetadataOverrides []string `json:"metadataOverrides,omitempty"`
	// llama.cpp: `--reasoning-budget`, in tokens. 0 turns thinking off.
	// +kubebuilder:validation:Minimum=0
	ReasoningBudget *int32 `json:"reasoningBudget,omitempty"`
	// llama.cpp: `--reasoning-budget-message`, inserted when the budget runs out.
	ReasoningBudgetMessage string `json:"reasoningBudgetMessage,omitempty"`
	// llama.cpp: stretches the context beyond what the model was trained on.
	RopeScaling *RopeScaling `json:"ropeScaling,omitempty"`
	// llama.cpp: drafts tokens ahead of the model.
	SpeculativeDecoding *SpeculativeDecoding `json:"speculativeDecoding,omitempty"`
}

// RopeScaling stretches the context.
type RopeScaling struct {
	// `--rope-scaling`. The default images lack `longrope`.
	// +kubebuilder:validation:Enum=linear;yarn;longrope
	Type string `json:"type"`
	// `--rope-scale`, a number in quotes such as `"2.0"`.
	Factor string `json:"factor,omitempty"`
	// `--yarn-orig-ctx`.
	// +kubebuilder:validation:Minimum=128
	OriginalContext *int32 `json:"originalContext,omitempty"`
}

// SpeculativeDecoding drafts tokens.
type SpeculativeDecoding struct {
	// `--spec-type`; `mtp` means `draft-mtp`, `draft` means `draft-simple`, and `disabled` means `none`.
	// +kubebuilder:validation:Enum=none;disabled;mtp;draft;draft-simple;draft-eagle3;draft-mtp;draft-dflash;draft-dspark;ngram-simple;ngram-map-k;ngram-map-k4v;ngram-mod;ngram-cache
	Type string `json:"type"`
	// Name of the Model that drafts. Its weights are fetched too.
	DraftModelRef string `json:"draftModelRef,omitempty"`
	// Draft weights as one of the Model's `files`, or as an absolute path in the container.
	DraftModel string `json:"draftModel,omitempty"`
	// `--spec-draft-n-max`.
	// +kubebuilder:validation:Minimum=1
	NDraftMax *int32 `json:"nDraftMax,omitempty"`
	// `--spec-draft-p-min`.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1
	PMin *float64 `json:"pMin,omitempty"`
}
