# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: a busy, healthy app raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="treewire"}', values: 1x40}
      - {series: 'treewire_input_lag_messages{job="treewire"}', values: 900000-20000x40}
      - {series: 'treewire_blocks_lag_messages{job="treewire"}', values: 3x40}
      - {series: 'treewire_checkpoint_age_seconds{job="treewire"}', values: 60x40}
      - {series: 'treewire_records_ingested_total{job="treewire"}', values: 0+10000x40}
      - {series: 'treewire_dead_letters_total{job="treewire",reason="json"}', values: 0+1x40}
      - {series: 'treewire_models{job="treewire",state="set_aside"}', values: 0x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 40m, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="treewire"}', values: 0x40}
      - {series: 'treewire_input_lag_messages{job="treewire"}', values: 0+20000x40}
      - {series: 'treewire_blocks_lag_messages{job="treewire"}', values: 0+500x40}
      - {series: 'treewire_checkpoint_age_seconds{job="treewire"}', values: 0+60x40}
      - {series: 'treewire_records_ingested_total{job="treewire"}', values: 0x40}
      - {series: 'treewire_dead_letters_total{job="treewire",reason="json"}', values: 0+100x40}
      - {series: 'treewire_models{job="treewire",state="set_aside"}', values: 1x40}
      - {series: 'treewire_offsets_lost_total{job="treewire"}', values: _x30 500x10}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 40m
        exp_samples: [{labels: "{}", value: 7}]
