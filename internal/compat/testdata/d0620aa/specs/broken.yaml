apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata: {name: broken}
spec:
  source: /m.gguf
  formt: gguf
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata: {name: orphan}
spec:
  modelRef: absent
