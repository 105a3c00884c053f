"""Where rows wait for their other half: columns in a few chunks, found by serial number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_app.job.sourced_rows import SourcedRows, objects
from stream_app.models.answers import widened
from stream_app.records.blocks import Block, Source, decode_block, encode_blocks
from stream_app.records.packing import require, unpack

CHUNK_ROWS = 16_384
"""Small chunks are merged up to this size, so that no one call copies many more rows."""
ROW_OVERHEAD = 300
"""Bytes that a row's id, key, origin and index entry take."""

Tickets = NDArray[np.float64]


class SavedChunk(msgspec.Struct):
    blocks: list[bytes]
    sources: list[Source]
    source_codes: bytes
    serials: bytes
    ticket_width: int
    tickets: bytes


@dataclass(frozen=True, eq=False)
class Chunk:
    sourced: SourcedRows
    serials: NDArray[np.int64]
    """Rising: how many records the model had seen before each row."""
    tickets: Tickets
    """What the model answered, in its own terms."""
    is_open: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.serials)

    @cached_property
    def memory(self) -> int:
        features = self.sourced.rows.batch.features
        text = sum(map(len, features.categories)) + 60 * len(features.categories)
        return 12 * len(features.values) + text + self.tickets.nbytes + ROW_OVERHEAD * len(self)

    def take(self, rows: NDArray[np.intp]) -> "Chunk":
        sourced = self.sourced.extract(rows)
        return Chunk(sourced, self.serials[rows], self.tickets[rows], np.ones(len(rows), bool))

    def remaining(self) -> "Chunk":
        return self if self.is_open.all() else self.take(np.flatnonzero(self.is_open))

    @classmethod
    def concatenate(cls, parts: Sequence["Chunk"]) -> "Chunk":
        width = max(part.tickets.shape[1] for part in parts)
        return cls(
            SourcedRows.concatenate([part.sourced for part in parts]),
            np.concatenate([part.serials for part in parts]),
            np.concatenate([widened(part.tickets, width) for part in parts]),
            np.concatenate([part.is_open for part in parts]),
        )

    def save(self) -> SavedChunk:
        sources = self.sourced.sources.tolist()
        places = {source: place for place, source in enumerate(set(sources))}
        block = Block(self.sourced.sources[0], self.sourced.rows, self.sourced.keys.tolist())
        return SavedChunk(
            [message for _, message in encode_blocks(block, 1)],
            list(places),
            np.fromiter(map(places.__getitem__, sources), "<u4").tobytes(),
            self.serials.astype("<i8").tobytes(),
            self.tickets.shape[1],
            self.tickets.astype("<f8").tobytes(),
        )

    @classmethod
    def load(cls, saved: SavedChunk) -> "Chunk":
        blocks = [block for block in map(decode_block, saved.blocks) if isinstance(block, Block)]
        size, width = sum(map(len, blocks)), saved.ticket_width
        require(size > 0 and width >= 0, "a chunk is empty")
        sourced = SourcedRows.concatenate([SourcedRows.of(block) for block in blocks])
        require(sourced.rows.ids is not None, "its rows have no ids")
        codes = unpack(saved.source_codes, "<u4", size)
        require(codes.max() < len(saved.sources), "a source is missing")
        return cls(
            replace(sourced, sources=objects(saved.sources)[codes]),
            unpack(saved.serials, "<i8", size),
            unpack(saved.tickets, "<f8", size * width).reshape(size, width),
            np.ones(size, bool),
        )


class JoinBuffer:
    def __init__(self, chunks: Sequence[Chunk] = ()) -> None:
        self.chunks = list(chunks)

    def add(self, chunk: Chunk) -> None:
        """Merging chunks of like size copies each row only a few times."""
        while self.chunks and len(self.chunks[-1]) <= min(2 * len(chunk), CHUNK_ROWS - len(chunk)):
            if (last := self.chunks.pop()).is_open.any():
                chunk = Chunk.concatenate([last.remaining(), chunk])
        self.chunks.append(chunk)

    def remove(self, serials: NDArray[np.int64]) -> Chunk:
        """Takes out the rows with these serial numbers, which must be in rising order."""
        firsts = [int(chunk.serials[0]) for chunk in self.chunks]
        owners = np.searchsorted(firsts, serials, side="right") - 1
        parts = []
        for owner in np.unique(owners).tolist():
            chunk = self.chunks[owner]
            rows = np.searchsorted(chunk.serials, serials[owners == owner])
            chunk.is_open[rows] = False
            parts.append(chunk.take(rows))
        while self.chunks and not self.chunks[0].is_open.any():
            del self.chunks[0]
        return Chunk.concatenate(parts)

    def remove_before(self, serial: int) -> Chunk | None:
        old = []
        for chunk in self.chunks:
            if chunk.serials[0] >= serial:
                break
            old.append(chunk.serials[chunk.is_open & (chunk.serials < serial)])
        return self.remove(np.concatenate(old)) if any(map(len, old)) else None
