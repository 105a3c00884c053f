# Scrape /metrics of each worker, rebuild worker and server, under a job whose name starts with "treewire".
groups:
  - name: treewire
    rules:
      - alert: TreewireDown
        expr: up{job=~"treewire.*"} == 0 or absent(up{job=~"treewire.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A process does not answer. Its last log line says why it stopped.

      - alert: TreewireStalled
        expr: treewire_stalled == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A worker makes no progress. Its /readyz page says why.

      - alert: TreewireInputLagGrowing
        expr: >
          sum by (job) (treewire_input_lag_messages) > 10000
          and sum by (job) (delta(treewire_input_lag_messages[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Input arrives faster than it is read. Add workers.

      - alert: TreewireBlocksLagGrowing
        expr: treewire_blocks_lag_messages > 1000 and delta(treewire_blocks_lag_messages[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Learning falls behind on partition {{ $labels.partition }}.

      - alert: TreewireCheckpointOld
        expr: treewire_checkpoint_age_seconds > 900
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Partition {{ $labels.partition }} has work that no checkpoint has saved.

      - alert: TreewireDeadLetters
        expr: >
          sum by (job, reason) (rate(treewire_dead_letters_total[10m]))
          > on (job) group_left 0.01 * sum by (job) (rate(treewire_records_ingested_total[10m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the input is refused as {{ $labels.reason }}.

      - alert: TreewireModelSetAside
        expr: treewire_models{state="set_aside"} > 0
        labels: {severity: warning}
        annotations:
          summary: A model has stopped learning. The worker's log names it.

      # The counter appears with the first loss, and increase() cannot see that first step.
      - alert: TreewireRecordsLost
        expr: >
          increase(treewire_offsets_lost_total[1h]) > 0
          or (treewire_offsets_lost_total > 0 unless treewire_offsets_lost_total offset 1h)
        labels: {severity: critical}
        annotations:
          summary: Retention removed messages of {{ $labels.topic }} before they were read.
