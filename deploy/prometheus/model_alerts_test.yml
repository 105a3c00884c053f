# promtool test rules deploy/prometheus/model_alerts_test.yml
rule_files: [model_alerts.yml]

tests:
  - name: worse than its baseline, unless it is young or another learner answers
    interval: 1m
    input_series:
      - {series: 'treewire_model_loss{instance="a",model="shop",learner="boosted"}', values: 1x10 5x40}
      - {series: 'treewire_model_baseline_loss{instance="a",model="shop",learner="boosted"}', values: 4x51}
      - {series: 'treewire_model_records{instance="a",model="shop",learner="boosted"}', values: 5000x51}
      - {series: 'treewire_model_loss{instance="a",model="young",learner="boosted"}', values: 5x51}
      - {series: 'treewire_model_baseline_loss{instance="a",model="young",learner="boosted"}', values: 4x51}
      - {series: 'treewire_model_records{instance="a",model="young",learner="boosted"}', values: 90x51}
      - {series: 'treewire_model_loss{instance="a",model="shop",learner="id3"}', values: 9x51}
      - {series: 'treewire_model_baseline_loss{instance="a",model="shop",learner="id3"}', values: 4x51}
    alert_rule_test:
      - {alertname: TreewireModelWorseThanBaseline, eval_time: 35m, exp_alerts: []}
      - alertname: TreewireModelWorseThanBaseline
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, model: shop}
            exp_annotations:
              summary: The model shop is worse than one that reads no feature.

  - name: suddenly worse, once for two servers, and not for a moment's spike
    interval: 1m
    input_series:
      - {series: 'treewire_model_loss{instance="a",model="shop",learner="boosted"}', values: 1 9 1x8 3x10}
      - {series: 'treewire_model_loss_limit{instance="a",model="shop",learner="boosted"}', values: 2x21}
      - {series: 'treewire_model_loss{instance="b",model="shop",learner="boosted"}', values: 1 9 1x8 3x10}
      - {series: 'treewire_model_loss_limit{instance="b",model="shop",learner="boosted"}', values: 2x21}
    alert_rule_test:
      - {alertname: TreewireModelSuddenlyWorse, eval_time: 12m, exp_alerts: []}
      - alertname: TreewireModelSuddenlyWorse
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, model: shop}
            exp_annotations:
              summary: The loss of shop is far above its usual. Check the last deploy.

  - name: silent, unless it is paused
    interval: 1m
    input_series:
      - {series: 'treewire_model_last_record_timestamp_seconds{instance="a",model="shop",learner="boosted"}', values: 0x70}
      - {series: 'treewire_model_paused{instance="a",model="shop",learner="boosted"}', values: 0x70}
      - {series: 'treewire_model_last_record_timestamp_seconds{instance="a",model="paused",learner="boosted"}', values: 0x70}
      - {series: 'treewire_model_paused{instance="a",model="paused",learner="boosted"}', values: 1x70}
      - {series: 'treewire_model_last_record_timestamp_seconds{instance="a",model="busy",learner="boosted"}', values: 0+60x70}
    alert_rule_test:
      - {alertname: TreewireModelSilent, eval_time: 60m, exp_alerts: []}
      - alertname: TreewireModelSilent
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, model: shop}
            exp_annotations:
              summary: The model shop has learned no record of the last hour.

  - name: a feature vanished, but not one that is often missing
    interval: 1m
    input_series:
      - {series: 'treewire_feature_missing_ratio{instance="a",model="shop",feature="km"}', values: 0x5 1x10}
      - {series: 'treewire_feature_usual_missing_ratio{instance="a",model="shop",feature="km"}', values: 0x16}
      - {series: 'treewire_feature_missing_ratio{instance="a",model="shop",feature="tip"}', values: 0.9x16}
      - {series: 'treewire_feature_usual_missing_ratio{instance="a",model="shop",feature="tip"}', values: 0.8x16}
    alert_rule_test:
      - {alertname: TreewireFeatureVanished, eval_time: 5m, exp_alerts: []}
      - alertname: TreewireFeatureVanished
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, model: shop, feature: km}
            exp_annotations:
              summary: The records of shop now lack km.

  - name: labels that are stuck or expire, and a server without Kafka
    interval: 1m
    input_series:
      - {series: 'treewire_model_labels_stuck{instance="a",model="shop",learner="boosted"}', values: 0x5 1x40}
      - {series: 'treewire_model_labels_expired_ratio{instance="a",model="shop",learner="boosted"}', values: 0.1x5 0.9x40}
      - {series: treewire_serve_connected, values: 1x20 0x25}
    alert_rule_test:
      - {alertname: TreewireLabelsStuck, eval_time: 16m, exp_alerts: []}
      - {alertname: TreewireLabelsExpiring, eval_time: 31m, exp_alerts: []}
      - {alertname: TreewireServeDisconnected, eval_time: 20m, exp_alerts: []}
      - alertname: TreewireLabelsStuck
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, model: shop}
            exp_annotations:
              summary: The labels of shop used to vary, and are now all the same.
      - alertname: TreewireLabelsExpiring
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, model: shop}
            exp_annotations:
              summary: Most records of shop get no label in time.
      - alertname: TreewireServeDisconnected
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A server cannot reach Kafka, so its answers and figures grow stale.
