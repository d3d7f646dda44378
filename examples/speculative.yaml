# A small Model drafts tokens for a large one. Both are fetched into one cache.
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata:
  name: qwen3-32b
spec:
  source: hf://Qwen/Qwen3-32B-GGUF/Qwen3-32B-Q4_K_M.gguf
  hardware:
    accelerator: cuda
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata:
  name: qwen3-draft
spec:
  source: hf://Qwen/Qwen3-0.6B-GGUF/Qwen3-0.6B-Q8_0.gguf
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata:
  name: coder
spec:
  renderRevision: 2
  modelRef: qwen3-32b
  contextSize: 16384
  speculativeDecoding:
    type: draft
    draftModelRef: qwen3-draft
    nDraftMax: 8
