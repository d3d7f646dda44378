apiVersion: inference.llmkube.dev/v1alpha1
kind: Config
spec:
  registry: localhost:5000
  cache: {storageClassName: fast}
