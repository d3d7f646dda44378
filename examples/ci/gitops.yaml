# For .github/workflows/, where Argo CD or Flux applies what is merged. It expects
# llmkube's source in tools/llmkube, like github.yaml.
name: rollouts
on:
  merge_group:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  rollout:
    runs-on: ubuntu-latest
    environment: production
    steps:
      - uses: actions/checkout@v5
        with:
          submodules: true
      - uses: ./tools/llmkube
        with:
          path: models
      # A stage runs the commit's images with the service's Secrets, so it waits for the merge queue.
      - name: Stage before the merge, and verify after it
        env:
          KUBECONFIG_TEXT: ${{ secrets.KUBECONFIG }}
          STEP: ${{ github.event_name == 'push' && 'verify' || 'stage' }}
        run: |
          umask 077
          printenv KUBECONFIG_TEXT >"$RUNNER_TEMP/kubeconfig"
          llmkube rollout "$STEP" -f models --kubeconfig "$RUNNER_TEMP/kubeconfig" --timeout 50m
