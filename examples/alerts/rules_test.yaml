rule_files: [rules.yaml]
tests:
  - name: healthy
    interval: 1m
    input_series:
      - {series: 'llmkube_api_requests_total{verb="update"}', values: 0+30x40}
      - {series: 'llmkube_api_requests_total{verb="get"}', values: 0+6000x40}
      - {series: 'llmkube_leader{instance="a"}', values: 1x40}
      - {series: 'llmkube_leader{instance="b"}', values: 0x40}
      - {series: llmkube_last_success_timestamp_seconds, values: 0+60x40}
      - {series: llmkube_last_reap_timestamp_seconds, values: 0+60x40}
      - {series: 'llmkube_service_behind{service="chat", reason="Paused"}', values: 1x40}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 30m, exp_samples: []}
  - name: failing
    interval: 1m
    input_series:
      - {series: 'llmkube_api_requests_total{verb="patch"}', values: 0+700x40}
      - {series: llmkube_leader, values: 0x40}
      - {series: llmkube_last_success_timestamp_seconds, values: 60x40}
      - {series: llmkube_last_reap_timestamp_seconds, values: 60x40}
      - {series: 'llmkube_service_behind{service="chat", reason="RolledBack"}', values: 1x40}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 30m, exp_samples: [{labels: "{}", value: 5}]}
