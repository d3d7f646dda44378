apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata: {name: large}
spec:
  source: hf://org/repo@v1
  files: [Q4/large-00001-of-00002.gguf]
  quantization: Q4_K_M
  mmproj: mmproj.gguf
  sha256: abababababababababababababababababababababababababababababababab
  sourceSecretRef: {name: hub}
  hardware: {accelerator: cuda, gpu: {count: 2, layers: 40, sharding: {strategy: tensor, layerSplit: [0-9, 10-39]}}}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata: {name: small}
spec:
  source: pvc://weights/small.gguf
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata: {name: chat, labels: {team: search}}
spec:
  modelRef: large
  contextSize: 8192
  parallelSlots: 2
  batchSize: 1024
  uBatchSize: 256
  flashAttention: true
  jinja: true
  cacheTypeK: q8_0
  cacheTypeV: q8_0
  moeCPUOffload: true
  moeCPULayers: 3
  noKvOffload: true
  noWarmup: true
  tensorOverrides: [exps=CPU, output=CPU]
  metadataOverrides: ["a.b=int:1", "c=str:d"]
  reasoningBudget: 100
  reasoningBudgetMessage: Time is up.
  ropeScaling: {type: yarn, factor: "2.0", originalContext: 4096}
  speculativeDecoding: {type: draft, draftModelRef: small, nDraftMax: 4, pMin: 0.5}
  extraArgs: [--threads, "4"]
  priority: high
  maxPodLifetimeSeconds: 86400
  autoscaling: {minReplicas: 2, maxReplicas: 4}
  rolloutPolicy: {waitForIdle: true}
  endpoint: {port: 80}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata: {name: lone-3.1, namespace: team}
spec:
  source: https://models.example/llama.gguf
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata: {name: whole}
spec:
  source: org/whole
  format: safetensors
  prefetch: true
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata: {name: embeddings}
spec:
  modelRef: small
  mode: embedding
  suspend: true
  resources: {cpu: "2", memory: 2Gi}
  env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
  podLabels: {tier: batch}
  tolerations: [{key: batch, operator: Exists}]
  disruption: {protectAlways: true}
  endpoint: {type: NodePort, nodePort: 30080}
