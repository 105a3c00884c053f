"""Blocks: the rows of one fetch that are bound for one partition, as they travel between stages.

A block is a MessagePack map whose columns are raw little-endian arrays. Its rows are grouped by
model, and each model's are in input order.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from stream_app.errors import InputError, NewerFormatError
from stream_app.records.batch import Batch, pick, starts_of
from stream_app.records.limits import LARGEST_NUMBER
from stream_app.records.packing import PackedTable, pack_table, require, unpack, unpack_table
from stream_app.records.rows import Id, Rows

FORMAT = 1
SIZE_LIMIT = 900_000
ROUTING = "xxh3-64"
"""The hash of a model's name that picks its partition."""


class Source(NamedTuple):
    topic: str
    topic_id: str
    partition: int


@dataclass(frozen=True, eq=False)
class Block:
    source: Source
    rows: Rows
    """Their positions are offsets in the source."""
    keys: list[bytes | None] | None = None
    timestamps: NDArray[np.int64] | None = None
    epoch: int = -1
    """The leader epoch in which the source got these rows, if it is known."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def offsets(self) -> NDArray[np.int64]:
        return self.rows.positions

    @property
    def elements(self) -> NDArray[np.int32]:
        return self.rows.elements

    @classmethod
    def from_fetch(
        cls,
        source: Source,
        rows: Rows,
        offsets: Sequence[int] | NDArray[np.int64],
        keys: list[bytes | None] | None = None,
        timestamps: Sequence[int] | NDArray[np.int64] | None = None,
    ) -> "Block":
        """The last three have an entry for each message that the rows were read from."""
        messages = rows.positions
        return cls(
            source,
            replace(rows, positions=np.asarray(offsets, np.int64)[messages]),
            None if keys is None else pick(keys, messages),
            None if timestamps is None else np.asarray(timestamps, np.int64)[messages],
        )

    def take(self, rows: NDArray[np.integer]) -> "Block":
        return Block(
            self.source,
            self.rows.take(rows),
            self.keys and pick(self.keys, rows),
            None if self.timestamps is None else self.timestamps[rows],
            self.epoch,
        )


class _Versioned(msgspec.Struct):
    format: int


class Deletion(msgspec.Struct, frozen=True, tag="deletion"):
    """Deletes a model at this place in the order of its rows."""

    model: str
    format: int = FORMAT

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)


class _Packed(msgspec.Struct, tag="rows"):
    format: int
    topic: str
    topic_id: str
    partition: Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
    models: list[str]
    model_rows: bytes
    offsets: bytes
    elements: bytes
    features: PackedTable
    targets: PackedTable
    weights: bytes | None
    """None if all are 1."""
    ids: list[Id] | None
    keys: list[bytes | None] | None
    timestamps: bytes | None
    epoch: int = -1


_DECODER = msgspec.msgpack.Decoder(_Packed | Deletion)


@lru_cache(maxsize=65_536)
def partition_for(model: str, partitions: int) -> int:
    return xxhash.xxh3_64_intdigest(model.encode()) % partitions


def encode_blocks(block: Block, partitions: int) -> list[tuple[int, bytes]]:
    """Messages with their partitions. Each partition's must be sent in this order."""
    rows = block.rows
    routes = np.array([partition_for(model, partitions) for model in rows.models], np.intp)
    row_routes = routes[rows.model_codes]
    cells = np.diff(rows.batch.features.starts) + np.diff(rows.batch.targets.starts)
    messages = []
    for partition in np.flatnonzero(np.bincount(row_routes)).tolist():
        bound = np.flatnonzero(row_routes == partition)
        # A guess at the size, which leaves out text. A piece that is too large gets halved.
        pieces = np.cumsum(10 * cells[bound] + 32) // SIZE_LIMIT
        for piece in np.split(bound, np.flatnonzero(np.diff(pieces)) + 1):
            messages += [(partition, message) for message in _encode(block, piece)]
    return messages


def _encode(block: Block, rows: NDArray[np.intp]) -> Iterator[bytes]:
    packed = _pack(block.take(rows[np.argsort(block.rows.model_codes[rows], kind="stable")]))
    message = msgspec.msgpack.encode(packed)
    if len(message) <= SIZE_LIMIT:
        yield message
    elif len(rows) > 1:
        for piece in np.array_split(rows, min(len(message) // SIZE_LIMIT + 1, len(rows))):
            yield from _encode(block, piece)
    else:  # the limits bound all of a row but its key, which only its prediction would carry
        yield msgspec.msgpack.encode(msgspec.structs.replace(packed, keys=None))


def _pack(block: Block) -> _Packed:
    rows, batch = block.rows, block.rows.batch.compact()
    counts = np.bincount(rows.model_codes)
    return _Packed(
        FORMAT,
        *block.source,
        models=[rows.models[code] for code in np.flatnonzero(counts).tolist()],
        model_rows=counts[counts > 0].astype("<u4").tobytes(),
        offsets=rows.positions.astype("<i8").tobytes(),
        elements=rows.elements.astype("<i4").tobytes(),
        features=pack_table(batch.features),
        targets=pack_table(batch.targets),
        weights=None if (batch.weights == 1).all() else batch.weights.astype("<f8").tobytes(),
        ids=rows.ids,
        keys=block.keys,
        timestamps=None if block.timestamps is None else block.timestamps.astype("<i8").tobytes(),
        epoch=block.epoch,
    )


def decode_block(message: bytes) -> Block | Deletion:
    """Checks every length and index, since compiled code will trust them."""
    try:
        version = msgspec.msgpack.decode(message, type=_Versioned).format
        NewerFormatError.check("A block", version, FORMAT)
        packed = _DECODER.decode(message)
        return packed if isinstance(packed, Deletion) else _unpack(packed)
    except (msgspec.MsgspecError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"The block is damaged: {error}.") from None


def _unpack(packed: _Packed) -> Block:
    size = len(packed.offsets) // 8
    offsets, elements = unpack(packed.offsets, "<i8", size), unpack(packed.elements, "<i4", size)
    require((offsets >= 0).all() and (elements >= 0).all(), "an offset is negative")
    counts = unpack(packed.model_rows, "<u4", len(packed.models))
    require(starts_of(counts)[-1] == size, "its models do not cover its rows")
    require(len(set(packed.models)) == len(packed.models), "a model is named twice")
    weights = np.ones(size) if packed.weights is None else unpack(packed.weights, "<f8", size)
    require(((weights >= 0) & (weights <= LARGEST_NUMBER)).all(), "a weight is out of range")
    lists: list[Any] = [packed.ids, packed.keys]
    require(all(each is None or len(each) == size for each in lists), "it lacks ids or keys")
    features = unpack_table(packed.features, size, targets=False)
    batch = Batch(features, unpack_table(packed.targets, size, targets=True), weights)
    codes = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    return Block(
        Source(packed.topic, packed.topic_id, packed.partition),
        Rows(batch, packed.models, codes, offsets, elements, packed.ids),
        packed.keys,
        None if packed.timestamps is None else unpack(packed.timestamps, "<i8", size),
        packed.epoch,
    )
