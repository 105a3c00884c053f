"""Blocks as messages.

A block is a MessagePack map whose columns are raw little-endian arrays. Its rows are grouped by
model, and each model's are in the order in which ingest passed them on.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_app.errors import InputError, NewerFormatError
from stream_app.records.batch import Batch, Field, pick, starts_of
from stream_app.records.blocks import (
    FORMAT,
    LATEST_TIME,
    NO_TIME,
    Block,
    Source,
    Tick,
    Times,
    partition_for,
)
from stream_app.records.commands import Command, Piece
from stream_app.records.limits import LARGEST_NUMBER
from stream_app.records.packing import PackedTable, pack_table, require, unpack, unpack_table
from stream_app.records.rows import Id, Rows
from stream_app.records.values import BOOLEANS

SIZE_LIMIT = 900_000


class _Versioned(msgspec.Struct):
    format: Annotated[int, msgspec.Meta(ge=1)]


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
    changes: bytes | None = None


class _Deletion(msgspec.Struct, tag="deletion"):
    """The only command of formats 1 and 2."""

    model: str


_Message = PackedBlock | Tick | Command | Piece | _Deletion
_DECODER = msgspec.msgpack.Decoder(_Message)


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
    times = [None if each is None else each.astype("<i8").tobytes() for each in block.time_columns]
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
        changes=None if rows.changes is None else rows.changes.tobytes(),
    )


def decode_block(message: bytes) -> Block | Tick | Command | Piece:
    try:
        version = msgspec.msgpack.decode(message, type=_Versioned).format
        NewerFormatError.check("A block", version, FORMAT)
        packed = _from_format_1(message) if version == 1 else _DECODER.decode(message)
        if isinstance(packed, _Deletion):
            return Command(packed.model, "delete")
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
    changes = None if packed.changes is None else unpack(packed.changes, "i1", size)
    times = packed.timestamps, packed.event_times, packed.watermarks
    return Block(
        Rows(batch, packed.models, codes, offsets, elements, packed.ids, changes),
        packed.sources,
        packed.epochs,
        sources,
        packed.keys,
        *(None if raw is None else _unpack_times(raw, size) for raw in times),
    )


def _unpack_times(raw: bytes, size: int) -> Times:
    return unpack(raw, "<i8", size).clip(NO_TIME, LATEST_TIME)
