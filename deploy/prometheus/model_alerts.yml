# Scrape /metrics of `treewire serve`. Its copies all show the same models, hence `max by`.
groups:
  - name: treewire-models
    rules:
      # Only the learner that answers has `records`. A young model may well be worse.
      - alert: TreewireModelWorseThanBaseline
        expr: >
          max by (job, model) (
            treewire_model_loss / (treewire_model_baseline_loss > 0) > 1.05
            and treewire_model_records >= 1000
          )
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The model {{ $labels.model }} is worse than one that reads no feature.

      - alert: TreewireModelSuddenlyWorse
        expr: max by (job, model) (treewire_model_loss > (treewire_model_loss_limit > 0))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The loss of {{ $labels.model }} is far above its usual. Check the last deploy.

      # Raise the hour if your models are quiet at night, or their labels take longer.
      - alert: TreewireModelSilent
        expr: >
          time() - max by (job, model) (
            treewire_model_last_record_timestamp_seconds unless treewire_model_paused == 1
          ) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The model {{ $labels.model }} has learned no record of the last hour.

      - alert: TreewireFeatureVanished
        expr: >
          max by (job, model, feature) (
            treewire_feature_missing_ratio - treewire_feature_usual_missing_ratio
          ) >= 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The records of {{ $labels.model }} now lack {{ $labels.feature }}.

      - alert: TreewireLabelsStuck
        expr: max by (job, model) (treewire_model_labels_stuck) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The labels of {{ $labels.model }} used to vary, and are now all the same.

      - alert: TreewireLabelsExpiring
        expr: max by (job, model) (treewire_model_labels_expired_ratio) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Most records of {{ $labels.model }} get no label in time.

      - alert: TreewireServeDisconnected
        expr: treewire_serve_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A server cannot reach Kafka, so its answers and figures grow stale.
