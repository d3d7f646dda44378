# One NVIDIA GPU. Restarts wait until no request is in flight.
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata:
  name: qwen3-8b
spec:
  source: hf://Qwen/Qwen3-8B-GGUF
  files: [Qwen3-8B-Q4_K_M.gguf]
  hardware:
    accelerator: cuda
    gpu:
      memory: 24Gi
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata:
  name: assistant
spec:
  renderRevision: 2
  modelRef: qwen3-8b
  contextSize: 32768
  parallelSlots: 4
  flashAttention: true
  cacheTypeK: q8_0
  cacheTypeV: q8_0
  resources:
    cpu: "4"
    memory: 8Gi
  rolloutPolicy:
    waitForIdle: true
