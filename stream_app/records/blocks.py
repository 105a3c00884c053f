"""Blocks: input rows that are bound for one partition, as they travel between the two stages.

A block is a MessagePack map whose columns are raw little-endian arrays. Its rows are grouped by
model, and each model's are in the order in which ingest passed them on.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from stream_app.errors import InputError, NewerFormatError
from stream_app.records.batch import Batch, Field, pick, starts_of
from stream_app.records.limits import LARGEST_NUMBER
from stream_app.records.packing import PackedTable, pack_table, require, unpack, unpack_table
from stream_app.records.rows import Id, Rows
from stream_app.records.values import BOOLEANS

FORMAT = 2
SIZE_LIMIT = 900_000
ROUTING = "xxh3-64"
"""The hash of a model's name that picks its partition."""
NO_TIME = -1
"""As in Kafka, whose timestamps are milliseconds since 1970."""
LATEST_TIME = 2**52

EXAMPLE, QUESTION, LABEL = range(3)
"""The kinds of row. A question has no target, and a label has an id and no features."""

Times = NDArray[np.int64]


class Source(NamedTuple):
    topic: str
    topic_id: str
    partition: Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


@dataclass(frozen=True, eq=False)
class Block:
    """Rows, each with the message that it came from."""

    rows: Rows
    """Their positions are offsets in their sources."""
    sources: list[Source]
    epochs: list[int]
    """The leader epoch of each source's rows, or -1. A source is listed once for each epoch."""
    source_codes: NDArray[np.int32]
    """Each row's index into `sources`."""
    keys: list[bytes | None] | None = None
    """Of the messages, if there are predictions to send."""
    timestamps: Times | None = None
    """Of the messages."""
    event_times: Times | None = None
    """If waits are durations, each row's time on the event clock, if it has one."""
    watermarks: Times | None = None
    """And how far the event clock had got with that row."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def offsets(self) -> NDArray[np.int64]:
        return self.rows.positions

    @property
    def elements(self) -> NDArray[np.int32]:
        return self.rows.elements

    @cached_property
    def kinds(self) -> NDArray[np.int8]:
        batch, ids = self.rows.batch, self.rows.ids
        kinds = np.where(batch.targets.counts() > 0, EXAMPLE, QUESTION).astype(np.int8)
        if ids:
            bare = (batch.features.counts() == 0) & (kinds == EXAMPLE)
            if None in ids:
                bare &= np.array([id_ is not None for id_ in ids])
            kinds[bare] = LABEL
        return kinds

    @cached_property
    def id_hashes(self) -> NDArray[np.int64]:
        """Of each row's id as text, or 0 if it has none. Checkpoints hold these."""
        ids, digest = self.rows.ids, xxhash.xxh3_64_intdigest
        if not ids:
            return np.zeros(len(self), np.int64)
        hashes = np.fromiter(map(digest, map(str.encode, map(str, ids))), np.uint64, len(ids))
        if (hashes == digest(b"None")).any():
            hashes[[id_ is None for id_ in ids]] = 0
        return hashes.view(np.int64)

    @classmethod
    def empty(cls) -> "Block":
        return cls(Rows.concatenate([]), [], [], np.empty(0, np.int32))

    @classmethod
    def of(cls, rows: Rows, source: Source, epoch: int = -1) -> "Block":
        return cls(rows, [source], [epoch], np.zeros(len(rows), np.int32))

    @classmethod
    def from_fetch(
        cls,
        source: Source,
        rows: Rows,
        offsets: NDArray[np.int64],
        keys: list[bytes | None] | None = None,
        timestamps: Times | None = None,
        epoch: int = -1,
    ) -> "Block":
        """`offsets`, `keys` and `timestamps` are of the messages that the rows were read from."""
        messages = rows.positions
        return replace(
            cls.of(replace(rows, positions=offsets[messages]), source, epoch),
            keys=keys and pick(keys, messages),
            timestamps=None if timestamps is None else timestamps[messages],
        )

    def take(self, rows: NDArray[np.integer]) -> "Block":
        return Block(
            self.rows.take(rows),
            self.sources,
            self.epochs,
            self.source_codes[rows],
            self.keys and pick(self.keys, rows),
            *(None if times is None else times[rows] for times in self._times),
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Block"]) -> "Block":
        if len(parts) <= 1:
            return parts[0] if parts else cls.empty()
        places: dict[tuple[Source, int], int] = {}
        codes = [np.empty(0, np.int32)]
        for part in parts:
            listed = zip(part.sources, part.epochs, strict=True)
            own = [places.setdefault(each, len(places)) for each in listed]
            codes.append(np.array(own, np.int32)[part.source_codes])
        keys = chain.from_iterable(part.keys or [None] * len(part) for part in parts)
        return cls(
            Rows.concatenate([part.rows for part in parts]),
            [source for source, _ in places],
            [epoch for _, epoch in places],
            np.concatenate(codes),
            list(keys) if any(part.keys for part in parts) else None,
            *(_joined(each, parts) for each in zip(*(part._times for part in parts), strict=True)),
        )

    @property
    def _times(self) -> tuple[Times | None, ...]:
        return self.timestamps, self.event_times, self.watermarks


def _joined(columns: Sequence[Times | None], parts: Sequence[Block]) -> Times | None:
    if all(column is None for column in columns):
        return None
    pairs = zip(columns, parts, strict=True)
    return np.concatenate([np.full(len(p), NO_TIME) if c is None else c for c, p in pairs])


class _Versioned(msgspec.Struct):
    format: Annotated[int, msgspec.Meta(ge=1)]


class Deletion(msgspec.Struct, frozen=True, tag="deletion"):
    """Deletes a model at this place in the order of its rows."""

    model: str
    format: int = FORMAT

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)


class Tick(msgspec.Struct, frozen=True, tag="tick"):
    """Says how far the event clock has got, so that the waits of models without new rows end."""

    watermark: Annotated[int, msgspec.Meta(ge=NO_TIME, le=LATEST_TIME)]
    format: int = FORMAT

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)


class PackedBlock(msgspec.Struct, tag="rows"):
    format: int
    sources: list[Source]
    epochs: list[int]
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
    event_times: bytes | None = None
    watermarks: bytes | None = None
    source_codes: bytes | None = None
    """None if there is one source."""


_Message = PackedBlock | Deletion | Tick
_DECODER = msgspec.msgpack.Decoder(_Message)


@lru_cache(maxsize=65_536)
def partition_for(model: str, partitions: int) -> int:
    return xxhash.xxh3_64_intdigest(model.encode()) % partitions


def encode_blocks(block: Block, partitions: int) -> list[tuple[int, bytes]]:
    """Messages with their partitions. Each partition's must be sent in this order."""
    rows = block.rows
    routes = np.array([partition_for(model, partitions) for model in rows.models], np.intp)
    row_routes = routes[rows.model_codes]
    cells = np.diff(rows.batch.features.starts) + np.diff(rows.batch.targets.starts)
    # A guess at a row's size. A piece that is too large gets halved.
    row_bytes = 48 + 16 * sum(each is not None for each in (rows.ids, block.keys, block.watermarks))
    messages = []
    for partition in np.flatnonzero(np.bincount(row_routes)).tolist():
        bound = np.flatnonzero(row_routes == partition)
        pieces = np.cumsum(10 * cells[bound] + row_bytes) // SIZE_LIMIT
        for piece in np.split(bound, np.flatnonzero(np.diff(pieces)) + 1):
            messages += [(partition, message) for message in _encode(block, piece)]
    return messages


def _encode(block: Block, rows: NDArray[np.intp]) -> Iterator[bytes]:
    packed = pack_block(block.take(rows[np.argsort(block.rows.model_codes[rows], kind="stable")]))
    message = msgspec.msgpack.encode(packed)
    if len(message) <= SIZE_LIMIT:
        yield message
    elif len(rows) > 1:
        for piece in np.array_split(rows, min(len(message) // SIZE_LIMIT + 1, len(rows))):
            yield from _encode(block, piece)
    else:  # the limits bound all of a row but its key, which only its prediction would carry
        yield msgspec.msgpack.encode(msgspec.structs.replace(packed, keys=None))


def pack_block(block: Block) -> PackedBlock:
    """Its rows must be grouped by model, in the order of their codes."""
    rows, batch = block.rows, block.rows.batch.compact()
    counts, is_used = np.bincount(rows.model_codes), np.bincount(block.source_codes) > 0
    used, codes = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[block.source_codes]
    times = [None if each is None else each.astype("<i8").tobytes() for each in block._times]
    return PackedBlock(
        FORMAT,
        sources=pick(block.sources, used),
        epochs=pick(block.epochs, used),
        source_codes=codes.astype("<u2").tobytes() if len(used) > 1 else None,
        models=pick(rows.models, np.flatnonzero(counts)),
        model_rows=counts[counts > 0].astype("<u4").tobytes(),
        offsets=rows.positions.astype("<i8").tobytes(),
        elements=rows.elements.astype("<i4").tobytes(),
        features=pack_table(batch.features),
        targets=pack_table(batch.targets),
        weights=None if (batch.weights == 1).all() else batch.weights.astype("<f8").tobytes(),
        ids=rows.ids,
        keys=block.keys,
        timestamps=times[0],
        event_times=times[1],
        watermarks=times[2],
    )


def decode_block(message: bytes) -> Block | Deletion | Tick:
    try:
        version = msgspec.msgpack.decode(message, type=_Versioned).format
        NewerFormatError.check("A block", version, FORMAT)
        packed = _from_format_1(message) if version == 1 else _DECODER.decode(message)
        if not isinstance(packed, PackedBlock):
            return packed
        return _with_booleans(unpack_block(packed)) if version == 1 else unpack_block(packed)
    except (msgspec.MsgspecError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"The block is damaged: {error}.") from None


def _from_format_1(message: bytes) -> _Message:
    """All the rows of a block had one source, in three fields."""
    fields = msgspec.msgpack.decode(message)
    source = [fields.get(name) for name in Source._fields]
    added = {"format": FORMAT, "sources": [source], "epochs": [-1]}
    return msgspec.convert(fields | added, _Message, builtin_types=[bytes])


def _with_booleans(block: Block) -> Block:
    """In format 1 the targets "true" and "false" were text."""
    batch, table = block.rows.batch, block.rows.batch.targets
    booleans = [Field(name, "boolean") for name, _ in table.fields]
    fields = list(dict.fromkeys([*table.fields, *booleans]))
    places = np.array([fields.index(each) for each in booleans], np.int32)
    is_text = np.array([kind == "category" for _, kind in table.fields], bool)[table.columns]
    values, columns = table.values.copy(), table.columns.copy()
    for text in BOOLEANS.keys() & table.categories:
        cells = is_text & (table.values == table.categories.index(text))
        values[cells], columns[cells] = BOOLEANS[text], places[columns[cells]]
    table = replace(table, fields=tuple(fields), columns=columns, values=values).compact()
    return replace(block, rows=replace(block.rows, batch=replace(batch, targets=table)))


def unpack_block(packed: PackedBlock) -> Block:
    """Checks every length and index, since compiled code will trust them."""
    size = len(packed.offsets) // 8
    offsets, elements = unpack(packed.offsets, "<i8", size), unpack(packed.elements, "<i4", size)
    require((offsets >= 0).all() and (elements >= 0).all(), "an offset is negative")
    counts = unpack(packed.model_rows, "<u4", len(packed.models))
    require(starts_of(counts)[-1] == size, "its models do not cover its rows")
    require(len(set(packed.models)) == len(packed.models), "a model is named twice")
    sources = unpack(packed.source_codes or bytes(2 * size), "<u2", size).astype(np.int32)
    require(sources.max(initial=0) < len(packed.sources) == len(packed.epochs), "it lacks a source")
    weights = np.ones(size) if packed.weights is None else unpack(packed.weights, "<f8", size)
    require(((weights >= 0) & (weights <= LARGEST_NUMBER)).all(), "a weight is out of range")
    lists: list[Any] = [packed.ids, packed.keys]
    require(all(each is None or len(each) == size for each in lists), "it lacks ids or keys")
    features = unpack_table(packed.features, size, targets=False)
    batch = Batch(features, unpack_table(packed.targets, size, targets=True), weights)
    codes = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    times = packed.timestamps, packed.event_times, packed.watermarks
    return Block(
        Rows(batch, packed.models, codes, offsets, elements, packed.ids),
        packed.sources,
        packed.epochs,
        sources,
        packed.keys,
        *(None if raw is None else _unpack_times(raw, size) for raw in times),
    )


def _unpack_times(raw: bytes, size: int) -> Times:
    return unpack(raw, "<i8", size).clip(NO_TIME, LATEST_TIME)
