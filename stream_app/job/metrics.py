"""What /metrics shows. Counters count this process's work, so they include what it repeats."""

from prometheus_client import Counter, Gauge, disable_created_metrics

disable_created_metrics()

INGESTED = Counter("treewire_records_ingested", "Records passed from the input to the blocks.")
LEARNED = Counter("treewire_records_learned", "Records that a model learned.")
REPEATED = Counter("treewire_records_repeated", "Records that came a second time and were dropped.")
EXPIRED = Counter("treewire_records_expired", "Records that stopped waiting for their label.")
LOST = Counter("treewire_offsets_lost", "Offsets that retention removed unread.", ["topic"])
TRUNCATED = Counter("treewire_offsets_truncated", "Input that Kafka lost once read.", ["topic"])
DEAD_LETTERS = Counter("treewire_dead_letters", "Messages sent as dead letters.", ["reason"])
PREDICTIONS = Counter("treewire_predictions", "Answers sent to the predictions topic.")
SNAPSHOTS = Counter("treewire_snapshots", "Snapshots published.")
CHECKPOINTS = Counter("treewire_checkpoints", "Checkpoints of a partition written.")
CHECKPOINT_BYTES = Counter("treewire_checkpoint_bytes", "Bytes written for checkpoints.")
RESTORE_POINTS = Counter("treewire_restore_points", "Restore points written.")

INPUT_LAG = Gauge("treewire_input_lag_messages", "Input not yet read.", ["topic", "partition"])
BLOCKS_LAG = Gauge("treewire_blocks_lag_messages", "Blocks not yet learned.", ["partition"])
CHECKPOINT_AGE = Gauge(
    "treewire_checkpoint_age_seconds",
    "Age of the oldest work that no checkpoint holds; 0 if there is none.",
    ["partition"],
)
STALLED = Gauge("treewire_stalled", "1 while an agent hangs, or waits for Kafka or a registry.")
MODELS = Gauge("treewire_models", "Models in this worker's partitions.", ["state"])
MODEL_MEMORY = Gauge("treewire_model_memory_bytes", "Memory held by the loaded models.")
