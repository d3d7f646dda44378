apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata: {name: sleeper}
spec:
  modelRef: small
  scaleToZero: {ttl: 10m}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: ModelRouter
metadata: {name: front}
spec:
  backends:
    - {name: home, inferenceServiceRef: {name: chat}, costPerMillionTokens: {promptUSD: "1", completionUSD: "2"}}
    - {name: coder, displayName: Coder, inferenceServiceRef: {name: sleeper}}
    - name: abroad
      external: {provider: openai, model: large, url: "https://provider.invalid", credentialsSecretRef: {name: provider}}
  rules:
    - {name: code, match: {models: [code-*]}, route: {backends: [coder]}, failClosed: true}
    - {name: hard, match: {taskComplexity: complex}, route: {backends: [abroad, home]}}
  defaultRoute: home
  policy:
    budgets: [{name: teams, scope: team, maxTokens: 1000000, windowSeconds: 3600}]
    auditLog: {sink: stdout, includeRequestBody: true}
  proxy: {image: "registry.example/llmkube:v1", replicas: 2}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: Headroom
metadata: {name: one-gpu}
spec:
  replicas: 1
  resources: {nvidia.com/gpu: 1}
