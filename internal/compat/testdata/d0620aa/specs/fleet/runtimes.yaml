apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata: {name: vllm}
spec:
  source: hf://org/repo@v1
  format: safetensors
  hardware: {accelerator: cuda, gpu: {count: 2}}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata: {name: vllm}
spec:
  modelRef: vllm
  runtime: vllm
  parallelSlots: 8
  vllmConfig:
    hfTokenSecretRef: {name: hub, key: token}
    maxModelLen: 8192
    quantization: nvfp4
    dtype: bfloat16
    kvCacheDtype: fp8_e4m3
    enablePrefixCaching: false
    enableChunkedPrefill: true
    enableExpertParallel: true
    maxNumBatchedTokens: 1024
    attentionBackend: flashinfer
    cpuOffloadGB: 2
    gpuMemoryUtilization: 0.9
    speculative: {enabled: true, model: org/draft}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata: {name: sglang}
spec:
  source: hf://org/repo@v1
  format: safetensors
  hardware: {accelerator: cuda, gpu: {count: 2}}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata: {name: sglang}
spec:
  modelRef: sglang
  runtime: sglang
  sglangConfig:
    hfTokenSecretRef: {name: hub, key: token}
    contextLength: 8192
    memFractionStatic: 0.8
    attentionBackend: flash_attn
    enablePrefixCaching: false
    toolCallParser: qwen3
    loraAdapters: [{name: a, path: /a}]
    loraModules: [b=/b]
    loraTargetModules: [q_proj, v_proj]
    speculative: {enabled: true, algorithm: EAGLE3, draftModelPath: org/draft, numSteps: 5}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata: {name: tgi}
spec:
  source: hf://org/repo@v1
  format: safetensors
  hardware: {accelerator: cuda, gpu: {count: 2}}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata: {name: tgi}
spec:
  modelRef: tgi
  runtime: tgi
  tgiConfig: {quantize: awq, maxInputLength: 1000, maxTotalTokens: 2000, hfTokenSecretRef: {name: hub, key: token}}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata: {name: generic}
spec:
  source: /mnt/weights/m.onnx
  format: custom
  sha256: cdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcd
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata: {name: generic}
spec:
  modelRef: generic
  runtime: generic
  image: registry.example/own
  args: [--load, $(LLMKUBE_MODEL_PATH)]
  containerPort: 9000
  resources: {gpu: 1, gpuSharing: {mode: partitioned, profile: 1g.10gb}}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata: {name: voice}
spec:
  source: org/voice
  hardware: {gpu: {resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}]}}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata: {name: voice}
spec:
  modelRef: voice
  runtime: personaplex
  image: registry.example/voice:1
  personaPlexConfig: {quantize4Bit: true, cpuOffload: true, hfTokenSecretRef: {name: hub, key: token}}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata: {name: many}
spec:
  source: s3://bucket/m.gguf
  prefetch: true
  hardware: {gpu: {enabled: true, vendor: amd, runtime: vulkan}}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata: {name: many}
spec:
  modelRef: many
  runtime: llamacpp-router
