# Two models that take turns on one GPU, behind a router that asks for an API key.
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata:
  name: large
spec:
  source: hf://Qwen/Qwen3-14B-GGUF
  files: [Qwen3-14B-Q4_K_M.gguf]
  hardware:
    accelerator: cuda
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata:
  name: large
spec:
  renderRevision: 2
  modelRef: large
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata:
  name: quick
spec:
  source: hf://Qwen/Qwen3-4B-GGUF
  files: [Qwen3-4B-Q4_K_M.gguf]
  hardware:
    accelerator: cuda
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata:
  name: quick
spec:
  renderRevision: 2
  modelRef: quick
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: ModelPool
metadata:
  name: shared
spec:
  members:
    - inferenceServiceRef: {name: large}
    - inferenceServiceRef: {name: quick}
  default: quick
  swapPolicy: reclaim
  reclaimAfter: 10m
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: ModelRouter
metadata:
  name: teams
spec:
  backends:
    - name: large
      inferenceServiceRef: {name: large}
    - name: quick
      inferenceServiceRef: {name: quick}
  defaultRouteStrategy: BackendNameMatch
  policy:
    auth:
      apiKeysSecretRef: {name: teams}
  proxy:
    image: registry.example/llmkube:v1
    replicas: 2
