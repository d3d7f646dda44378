groups:
  - name: llmkube
    rules:
      - alert: LlmkubeWriteLoop
        expr: sum by (job, cluster) (rate(llmkube_api_requests_total{verb=~"create|update|patch|delete"}[5m])) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: llmkube keeps writing more than 10 times a second.
          runbook: docs/runbooks/write-loop.md
      - alert: LlmkubeNoLeader
        expr: max by (job, cluster) (llmkube_leader) == 0 or absent(llmkube_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of llmkube watch leads.
          runbook: docs/runbooks/no-leader.md
      - alert: LlmkubeStalePass
        expr: time() - max by (job, cluster) (llmkube_last_success_timestamp_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: llmkube has not completed a pass for 15 minutes.
          runbook: docs/runbooks/stale-pass.md
      - alert: LlmkubeStaleReap
        expr: time() - max by (job, cluster) (llmkube_last_reap_timestamp_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Idle models may be holding GPUs, as no round of reaping has succeeded for 10 minutes.
          runbook: docs/runbooks/stale-reap.md
      - alert: LlmkubeServiceBehind
        expr: max by (job, cluster, namespace, service, reason) (llmkube_service_behind{reason!="Paused"}) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A change to {{ $labels.namespace }}/{{ $labels.service }} is held back ({{ $labels.reason }}).
          runbook: docs/runbooks/service-behind.md
