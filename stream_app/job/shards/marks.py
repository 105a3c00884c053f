"""High-water marks, which drop the rows that ingest sent more than once."""

import msgspec
import numpy as np

from stream_app.job import metrics
from stream_app.job.ports import DamageError
from stream_app.records.blocks import Block, Source

Mark = tuple[int, int]
"""An offset, and an element of the message there."""


class Marks:
    """The last row seen from each input partition.

    Ingest sends a partition's rows in order, and after a crash starts again at or before the
    first that it had not sent. So every row up to the mark has been seen, and none beyond it.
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
        offset, element = self._marks.get(block.source, (-1, 0))
        fresh = (block.offsets > offset) | ((block.offsets == offset) & (block.elements > element))
        if not fresh.all():
            metrics.REPEATED.inc(int(np.count_nonzero(~fresh)))
            block = block.take(np.flatnonzero(fresh))
        if len(block):
            last = block.offsets.max()
            self._marks[block.source] = int(last), int(block.elements[block.offsets == last].max())
        return block
