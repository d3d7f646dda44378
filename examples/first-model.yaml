# A Model alone is served under its own name, on CPU.
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata:
  name: smollm
spec:
  source: hf://HuggingFaceTB/SmolLM2-360M-Instruct-GGUF/smollm2-360m-instruct-q8_0.gguf
  resources:
    cpu: "1"
    memory: 1Gi
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: Config
spec:
  renderRevision: 2
