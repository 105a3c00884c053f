"""The records that a paused model has not learned, as parts of its checkpoint.

    pause                       whether it is paused, and the counts
    paused/<start>-<segment>    some of the records

A full segment is a shared part, as those of waiting records are. Once it is in the table it leaves
memory, so a long pause takes disk alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from stream_app.errors import InputError
from stream_app.job.labels.buffer import PredictionRecords, stacked
from stream_app.job.runtime.progress import note_alive
from stream_app.job.shards.checkpoints import Count, Parts, content
from stream_app.records.block_encoding import PackedBlock, pack_block, unpack_block
from stream_app.records.blocks import Block
from stream_app.records.packing import unpack

SEGMENT_ROWS = 8192
HEADER, SEGMENT = "pause", "paused/"
"""The names of the parts."""


class Held(NamedTuple):
    """Complete records, with the answers that their questions got."""

    block: Block
    given: PredictionRecords


class _Header(msgspec.Struct):
    is_on: bool = False
    start: Count = 0
    """The records of all earlier pauses, so that no segment's name returns."""
    held: Count = 0
    stale: Count = 0
    """So many of the first were answered by a model that has since been replaced."""


class _Segment(msgspec.Struct):
    block: PackedBlock
    given_width: Count
    given: bytes


class Pause:
    def __init__(self, parts: Parts) -> None:
        """Takes its own parts out of `parts`."""
        try:
            saved = content(parts.pop(HEADER, b"{}"))
            self._header = msgspec.json.decode(saved, type=_Header)
            full, rest = divmod(self._header.held, SEGMENT_ROWS)
            self._full = {name: parts.pop(name) for name in map(self._name, range(full))}
            self._open = [_unpacked(content(parts.pop(self._name(full))))] if rest else []
        except (KeyError, msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(f"The records of the pause are damaged: {error}.") from None
        self._unsaved_bytes = 0

    @property
    def is_on(self) -> bool:
        return self._header.is_on

    @property
    def held(self) -> int:
        return self._header.held

    @property
    def memory(self) -> int:
        return self._unsaved_bytes

    def begin(self) -> str:
        if self.is_on:
            return f"It was paused already, and holds {self.held:,} records."
        self._header.is_on = True
        return "It is paused: it goes on answering, and holds its records until it is resumed."

    def hold(self, block: Block, given: PredictionRecords | None = None) -> None:
        given, start = np.empty((len(block), 0)) if given is None else given, 0
        while start < len(block):
            stop = min(len(block), start + SEGMENT_ROWS - self.held % SEGMENT_ROWS)
            some = block.take(np.arange(start, stop))
            rows = replace(some.rows, batch=some.rows.batch.compact())
            self._open.append(Held(replace(some, rows=rows), given[start:stop].copy()))
            self._unsaved_bytes += 2 * rows.batch.features.values.nbytes + given[start:stop].nbytes
            self._header.held += stop - start
            if self.held % SEGMENT_ROWS == 0:
                self._full[self._name(len(self._full))] = partial(bytes, self._pack_open())
                self._open = []
            start = stop

    def forget_answers(self) -> None:
        self._header.stale = self.held

    def end(self, leave_out: bool, learn: Callable[[Held], object]) -> str:
        """Returns a sentence on what became of the records."""
        if not self.is_on:
            return "It was not paused."
        stale, count = self._header.stale, self.held
        for held in () if leave_out else self._segments():
            held.given[:stale] = np.nan
            stale = max(0, stale - len(held.block))
            learn(held)
            note_alive()
        self._header = _Header(start=self._header.start + count)
        self._full, self._open, self._unsaved_bytes = {}, [], 0
        what = "left out" if leave_out else "learned"
        return f"It learns again, and {what} the {count:,} records of the pause."

    def save(self) -> Parts:
        if self._header == _Header():
            return {}
        rest = {self._name(len(self._full)): self._pack_open()} if self._open else {}
        return {HEADER: msgspec.json.encode(self._header), **self._full, **rest}

    def note_saved(self, shared: Callable[[], Parts]) -> None:
        """`shared` gives the shared parts as the table holds them."""
        if self._full:
            stored = shared()
            self._full = {name: stored[name] for name in self._full}
        self._unsaved_bytes = 0

    def _name(self, segment: int) -> str:
        return f"{SEGMENT}{self._header.start}-{segment}"

    def _segments(self) -> Iterator[Held]:
        yield from (_unpacked(content(part)) for part in self._full.values())
        if self._open:
            yield _unpacked(self._pack_open())

    def _pack_open(self) -> bytes:
        blocks, given = zip(*self._open, strict=True)
        self._open = [whole := Held(Block.concatenate(blocks), stacked(given))]
        answers = whole.given.astype("<f8")
        segment = _Segment(pack_block(whole.block), answers.shape[1], answers.tobytes())
        return msgspec.msgpack.encode(segment)


def _unpacked(data: bytes) -> Held:
    segment = msgspec.msgpack.decode(data, type=_Segment)
    block, width = unpack_block(segment.block), segment.given_width
    given = unpack(segment.given, "<f8", len(block) * width).reshape(len(block), width)
    return Held(block, given.copy())
