apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata: {name: mlx}
spec:
  source: hf://org/mlx
  format: mlx
  hardware: {accelerator: metal}
