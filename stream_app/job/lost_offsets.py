"""What to do when a topic no longer holds the next offset to read."""

import logging

from stream_app.errors import TreewireError
from stream_app.job import metrics
from stream_app.job.identity import START_AGAIN
from stream_app.job.runtime.reader import OutOfRange

log = logging.getLogger(__name__)


def position_after_loss(gap: OutOfRange, what: str, skip_lost: bool) -> int:
    """Where to go on if the loss is accepted. Otherwise the worker stops, and says what it lost."""
    if gap.position > gap.end:
        raise TreewireError(
            f"{gap.partition} ends at offset {gap.end}, but was already read up to {gap.position}: "
            f"Kafka has lost or replaced its messages. {START_AGAIN}"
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
