"""High-water marks, which drop the rows that ingest sent more than once."""

from typing import NamedTuple

import msgspec
import numpy as np

from stream_app.job import metrics
from stream_app.job.ports import NO_EPOCH, DamageError
from stream_app.records.blocks import Block, Source


class Mark(NamedTuple):
    offset: int = -1
    element: int = 0
    epoch: int = NO_EPOCH
    """The leader epoch of that message. Release 0.2.0 stored none."""


class Marks:
    """The last row seen from each input partition.

    Ingest sends a partition's rows in order, and after a crash starts again at or before the
    first that it had not sent. So every row up to the mark has been seen, and none beyond it.

    Rows are ordered by leader epoch first. In one log that is the order of their offsets, and rows
    that a new leader wrote in place of truncated ones come after those.
    """

    def __init__(self, saved: bytes | None = None) -> None:
        self._marks: dict[Source, Mark] = {}
        if saved is not None:
            try:
                marks = msgspec.msgpack.decode(saved, type=list[tuple[str, str, int, Mark]])
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                raise DamageError(f"The high-water marks are damaged: {error}.") from error
            self._marks = {Source(topic, id_, number): mark for topic, id_, number, mark in marks}

    def save(self) -> bytes:
        return msgspec.msgpack.encode([(*source, mark) for source, mark in self._marks.items()])

    def admit(self, block: Block) -> Block:
        """The block without the rows that were seen before."""
        if block.source not in self._marks:
            # Release 0.2.0 ran on brokers without topic ids. Its mark passes to the first id seen.
            self._marks[block.source] = self._marks.pop(block.source._replace(topic_id=""), Mark())
        offset, element, epoch = self._marks[block.source]
        fresh = (block.offsets > offset) | ((block.offsets == offset) & (block.elements > element))
        if epoch != block.epoch and NO_EPOCH not in (epoch, block.epoch):
            fresh[:] = block.epoch > epoch
        if not fresh.all():
            metrics.REPEATED.inc(int(np.count_nonzero(~fresh)))
            block = block.take(np.flatnonzero(fresh))
        if len(block):
            last = block.offsets.max()
            element = int(block.elements[block.offsets == last].max())
            self._marks[block.source] = Mark(int(last), element, block.epoch)
        return block
