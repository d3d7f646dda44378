apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata: {name: pinned}
spec:
  source: hf://org/pinned
  files: [tiny.gguf]
  hardware: {accelerator: cuda}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata: {name: pinned}
spec:
  modelRef: pinned
  contextSize: 1048576
