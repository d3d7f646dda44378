apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata:
  name: small
spec:
  source: hf://Qwen/Qwen3-0.6B-GGUF/Qwen3-0.6B-Q8_0.gguf
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata:
  name: chat
spec:
  renderRevision: 2
  modelRef: small
  contextSize: 4096
