"""What to do when a topic no longer holds the next offset to read."""

import logging

from stream_app.errors import TreewireError
from stream_app.job import metrics
from stream_app.job.identity import START_AGAIN
from stream_app.job.runtime.reader import OutOfRange, Truncated

log = logging.getLogger(__name__)


def input_position_after(gap: OutOfRange, skip_lost: bool) -> int:
    """Where ingest goes on. The marks admit new messages at old offsets by their leader epoch."""
    if not (isinstance(gap, Truncated) and gap.has_new_epoch):
        return position_after_loss(gap, "messages", skip_lost)
    log.warning(
        "Kafka truncated %s at offset %d, as after an unclean leader election, when it had been "
        "read up to %d. What was learned stays, and the messages that replace it are learned too.",
        gap.partition,
        gap.end,
        gap.read_to,
    )
    metrics.TRUNCATED.labels(gap.partition.topic).inc(gap.read_to - gap.end)
    return min(gap.position, gap.end)


def position_after_loss(gap: OutOfRange, what: str, skip_lost: bool) -> int:
    """Where to go on if the loss is accepted. Otherwise the worker stops, and says what it lost."""
    read_to = gap.read_to if isinstance(gap, Truncated) else gap.position
    if read_to > gap.end:
        raise TreewireError(
            f"{gap.partition} was already read up to offset {read_to}, but Kafka has lost or "
            f"replaced its messages from {gap.end} on. {START_AGAIN}"
        )
    loss = (
        f"Retention removed offsets {gap.position} to {gap.first - 1} of {gap.partition} "
        f"({gap.first - gap.position:,} {what}) that were still needed."
    )
    if not skip_lost:
        raise TreewireError(
            f"{loss} To go on without them, start the worker once with --skip-lost; to keep it "
            "from happening again, lengthen the topic's retention."
        )
    log.warning("%s Going on without them.", loss)
    metrics.LOST.labels(gap.partition.topic).inc(gap.first - gap.position)
    return gap.first
