# A gated repository on vLLM, over two GPUs. The token comes from:
#   kubectl create secret generic hub --from-literal=HF_TOKEN=...
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata:
  name: llama-3.1-8b
spec:
  source: meta-llama/Llama-3.1-8B-Instruct
  format: safetensors
  sourceSecretRef:
    name: hub
  hardware:
    accelerator: cuda
    gpu:
      count: 2
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata:
  name: llama-3.1-8b
spec:
  renderRevision: 2
  modelRef: llama-3.1-8b
  runtime: vllm
  vllmConfig:
    maxModelLen: 16384
  resources:
    cpu: "8"
    memory: 32Gi
