apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata: {name: studio}
spec:
  source: hf://org/studio
  files: [tiny.gguf]
  hardware: {accelerator: metal}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata: {name: studio}
spec:
  modelRef: studio
  contextSize: 512
  extraArgs: [--threads, "1"]
