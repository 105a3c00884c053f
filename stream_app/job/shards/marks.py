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
        is_fresh = np.empty(len(block), bool)
        for code, (source, epoch) in enumerate(zip(block.sources, block.epochs, strict=True)):
            rows = np.flatnonzero(block.source_codes == code)
            is_fresh[rows] = self._advance(source, epoch, block.offsets[rows], block.elements[rows])
        if is_fresh.all():
            return block
        metrics.REPEATED.inc(int(np.count_nonzero(~is_fresh)))
        return block.take(np.flatnonzero(is_fresh))

    def _advance(
        self, source: Source, epoch: int, offsets: np.ndarray, elements: np.ndarray
    ) -> np.ndarray:
        """Moves the mark past these rows, and says which of them were beyond it."""
        if source not in self._marks:
            # Release 0.2.0 ran on brokers without topic ids. Its mark passes to the first id seen.
            self._marks[source] = self._marks.pop(source._replace(topic_id=""), Mark())
        mark = self._marks[source]
        is_fresh = (offsets > mark.offset) | ((offsets == mark.offset) & (elements > mark.element))
        if epoch != mark.epoch and NO_EPOCH not in (epoch, mark.epoch):
            is_fresh[:] = epoch > mark.epoch
        if is_fresh.any():
            last = offsets.max()
            self._marks[source] = Mark(int(last), int(elements[offsets == last].max()), epoch)
        return is_fresh
