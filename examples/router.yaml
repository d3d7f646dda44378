# A model that sleeps when idle, behind a router that wakes it and keeps personal data at home.
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata:
  name: coder
spec:
  source: hf://Qwen/Qwen3-8B-GGUF
  files: [Qwen3-8B-Q4_K_M.gguf]
  hardware:
    accelerator: cuda
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata:
  name: coder
spec:
  renderRevision: 2
  modelRef: coder
  scaleToZero:
    ttl: 10m
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: ModelRouter
metadata:
  name: front
spec:
  backends:
    - name: home
      inferenceServiceRef: {name: coder}
    - name: abroad
      external:
        provider: openai
        model: gpt-4.1
        credentialsSecretRef: {name: openai}
  rules:
    - name: personal
      match: {dataClassification: [pii]}
      route: {backends: [home]}
      failClosed: true
    - name: hard
      match: {taskComplexity: complex}
      route: {backends: [abroad, home]}
  defaultRoute: home
  proxy:
    image: registry.example/llmkube:v1
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: Headroom
metadata:
  name: one-gpu
spec:
  replicas: 1
  resources:
    nvidia.com/gpu: 1
