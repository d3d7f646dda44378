apiVersion: inference.llmkube.dev/v1alpha1
kind: Config
spec:
  renderRevision: 2
  downloads: {caBundle: {configMap: company}}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata: {name: embedder}
spec:
  source: hf://org/repo/embedder.gguf
  prefetch: true
  hardware: {gpu: {count: 2, sharding: {strategy: tensor}}}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata: {name: embeddings}
spec:
  modelRef: embedder
  mode: embedding
  pooling: model
  contextSize: 8192
  parallelSlots: 2
  modelCache: {fixOwnership: true}
  autoscaling: {maxReplicas: 2}
  nodeSelector: {kubernetes.io/hostname: a}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata: {name: whole}
spec:
  source: org/whole
  format: safetensors
  hardware: {accelerator: cuda}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata: {name: chat}
spec:
  modelRef: whole
  runtime: tgi
