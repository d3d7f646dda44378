# Embeddings that scale on CPU use, from weights that already lie on a
# ReadOnlyMany or ReadWriteMany claim.
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata:
  name: embedder
spec:
  source: pvc://weights/Qwen3-Embedding-0.6B-Q8_0.gguf
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata:
  name: embeddings
spec:
  renderRevision: 2
  modelRef: embedder
  mode: embedding
  pooling: model
  resources:
    cpu: "2"
    memory: 2Gi
  autoscaling:
    maxReplicas: 6
    metrics:
      - type: Resource
        name: cpu
        targetAverageUtilization: 70
