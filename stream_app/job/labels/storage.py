"""A model's waiting rows as parts of its checkpoint.

    pairing                       counts, deadlines, and which rows still wait
    waiting/<segment>-<level>     the rows of one range of serials

A segment that is complete is a shared part, which is written once and not with each checkpoint.
Its level falls as its rows leave, and then it is written again without them. So its name depends
on the order of the model's rows alone, as `Checkpoints` requires.
"""

import zlib
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_app.errors import InputError, NewerFormatError
from stream_app.job.labels.buffer import PredictionRecords
from stream_app.job.labels.deadlines import Deadlines
from stream_app.job.labels.index import IS_HIDDEN, IS_LABEL, IS_OPEN, NONE, Entries
from stream_app.job.labels.pairing import Pairing
from stream_app.job.labels.policy import LabelPolicy
from stream_app.job.shards.checkpoints import Count, Parts, content
from stream_app.learner.checkpoints.format_1 import migrate_predictions
from stream_app.records.block_encoding import PackedBlock, decode_block, pack_block, unpack_block
from stream_app.records.blocks import EXAMPLE, NO_TIME, Block, Source
from stream_app.records.packing import require, unpack

FORMAT = 2
SEGMENT_SERIALS = 8192
HEADER, SEGMENT, FORMAT_1 = "pairing", "waiting/", "waiting"
"""The names of the parts."""
_LABEL_COUNTS = ["labels", "unmatched", "unmatched_share", "shown_unmatched_share"]

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class _Versioned(msgspec.Struct):
    format: int


class _Header(_Versioned):
    seen: Count
    expired: Count
    ended: Count
    expired_share: Share
    deadlines: bytes
    segments: dict[str, bytes]
    """By part, in order, packed bits: which of its serials wait, and which are hidden."""
    stale: Count = 0
    time: int = NO_TIME
    labels: tuple[Count, Count, Share, Share] = (0, 0, 0.0, 0.0)
    """The `_LABEL_COUNTS`."""


class _Segment(msgspec.Struct):
    """The rows that were waiting when it was written."""

    block: PackedBlock
    first: Count
    serials: bytes
    """Counted from `first`."""
    hashes: bytes
    partners: bytes | None
    """Their serials. None if no row has one."""
    given_type: Literal["<f4", "<f8"]
    given_width: Count
    given: bytes


class _Waiting(NamedTuple):
    """Some waiting rows, as they are loaded."""

    block: Block
    given: PredictionRecords
    serials: NDArray[np.int64]
    hashes: NDArray[np.int64]
    is_hidden: NDArray[np.bool_]
    partners: NDArray[np.int64]


def save_pairing(pairing: Pairing) -> Parts:
    """Shared parts are made when they are written, which must be before the next row."""
    parts: Parts = {}
    entries, segments, start = pairing.index.entries, {}, 0
    while start < len(entries.serials):
        number = int(entries.serials[start]) // SEGMENT_SERIALS
        first, end = number * SEGMENT_SERIALS, (number + 1) * SEGMENT_SERIALS
        span = slice(start, start := int(entries.serials.searchsorted(end)))
        flags, places = entries.flags[span], entries.serials[span] - first
        if count := int(np.count_nonzero(flags)):
            name = f"{SEGMENT}{number}-{((count - 1).bit_length() + 1) // 2}"
            bits = np.zeros((2, SEGMENT_SERIALS), bool)
            bits[0, places], bits[1, places] = flags, flags & IS_HIDDEN
            segments[name] = zlib.compress(np.packbits(bits).tobytes(), 1)
            pack = partial(_pack_segment, pairing, first, span)
            parts[name] = pack if end <= pairing.seen else pack()
    counts, deadlines = pairing.index.counts, pairing.deadlines
    header = _Header(
        FORMAT,
        pairing.seen,
        pairing.expired,
        int(counts["ended"]),
        float(counts["expired_share"]),
        deadlines.save() if deadlines else b"",
        segments,
        pairing.stale,
        pairing.time,
        counts[_LABEL_COUNTS].item(),
    )
    return parts | {HEADER: msgspec.msgpack.encode(header)}


def _pack_segment(pairing: Pairing, first: int, span: slice) -> bytes:
    entries = pairing.index.entries
    rows = span.start + np.flatnonzero(entries.flags[span])
    serials, partners = entries.serials[rows], entries.partners[rows]
    chunk = pairing.buffer.take(serials)
    given = chunk.given.astype(chunk.given.dtype.newbyteorder("<"), copy=False)
    partner_serials = np.where(partners == NONE, NONE, entries.serials[partners])
    segment = _Segment(
        pack_block(pairing.buffer.as_block(chunk, pairing.model)),
        first,
        (serials - first).astype("<u2").tobytes(),
        entries.hashes[rows].astype("<i8").tobytes(),
        partner_serials.astype("<i8").tobytes() if (partners != NONE).any() else None,
        "<f4" if given.itemsize == 4 else "<f8",
        given.shape[1],
        given.tobytes(),
    )
    return msgspec.msgpack.encode(segment)


def other_parts(parts: Parts) -> dict[str, bytes]:
    """Those that are not the pairing's."""
    return {n: content(part) for n, part in parts.items() if not n.startswith((HEADER, FORMAT_1))}


def load_pairing(model: str, policy: LabelPolicy, parts: Parts) -> Pairing:
    pairing = Pairing(model, policy)
    try:
        _restore(pairing, _read(pairing, parts) if HEADER in parts else _read_1(pairing, parts))
    except KeyError as error:
        raise InputError(f"The waiting records are damaged: they lack {error}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError, zlib.error, OverflowError) as error:
        raise InputError(f"The waiting records are damaged: {error}.") from None
    return pairing


def _restore(pairing: Pairing, pieces: Iterator[_Waiting]) -> None:
    """A piece at a time, so that the rows are never in memory twice."""
    columns: list[list[np.ndarray]] = [[column] for column in Entries.empty()[:3]]
    pairs = [np.empty((2, 0), np.int64)]
    for block, given, serials, hashes, is_hidden, partners in pieces:
        last = columns[0][-1][-1:]
        in_order = (np.diff(np.concatenate([[-1], last, serials, [pairing.seen]])) > 0).all()
        require(len(block) and in_order, "The waiting records are out of order.")
        is_label = block.rows.batch.targets.counts() > 0
        flags = IS_OPEN + IS_LABEL * is_label + IS_HIDDEN * is_hidden
        for column, values in zip(columns, (serials, hashes, flags.astype("u1")), strict=True):
            column.append(values)
        pairs.append(np.stack([serials, partners])[:, partners != NONE])
        pairing.buffer.add(block, serials, given)
    serials, hashes, flags = (np.concatenate(columns.pop(0)) for _ in range(3))
    # Either half of a pair may name the other. A label that was corrected since is not there.
    named = np.concatenate(pairs, axis=1)
    own, other = serials.searchsorted(named).clip(max=len(serials) - 1)
    own, other = own[serials[other] == named[1]], other[serials[other] == named[1]]
    links = np.full(len(serials), NONE, np.int32)
    links[own], links[other] = other, own
    is_sound = (links[other] == own).all() and ((flags[own] ^ flags[other]) & IS_LABEL).all()
    require(is_sound, "The waiting records' pairs do not fit.")
    pairing.index.restore(Entries(serials, hashes, flags, links))


def _read(pairing: Pairing, parts: Parts) -> Iterator[_Waiting]:
    decode, saved = msgspec.msgpack.decode, content(parts[HEADER])
    NewerFormatError.check("A waiting record", decode(saved, type=_Versioned).format, FORMAT)
    header, counts = decode(saved, type=_Header), pairing.index.counts
    pairing.seen, pairing.expired = header.seen, header.expired
    pairing.stale, pairing.time = header.stale, header.time
    counts["ended"], counts["expired_share"] = header.ended, header.expired_share
    for name, value in zip(_LABEL_COUNTS, header.labels, strict=True):
        counts[name] = value
    if wait := pairing.policy.duration:
        pairing.deadlines = Deadlines(wait, header.deadlines)
    for name, packed in header.segments.items():
        segment = decode(content(parts[name]), type=_Segment)
        block = unpack_block(segment.block)
        size, width = len(block), segment.given_width
        bits = unpack(zlib.decompress(packed), "u1", SEGMENT_SERIALS // 4)
        places = unpack(segment.serials, "<u2", size).astype(np.int64)
        require((places < SEGMENT_SERIALS).all(), "A waiting record is outside its segment.")
        is_open, is_hidden = np.unpackbits(bits).view(bool).reshape(2, -1)[:, places]
        partners = (
            unpack(segment.partners, "<i8", size) if segment.partners else np.full(size, NONE)
        )
        rows = np.flatnonzero(is_open)
        yield _Waiting(
            block.take(rows),
            unpack(segment.given, segment.given_type, size * width).reshape(size, width)[rows],
            segment.first + places[rows],
            unpack(segment.hashes, "<i8", size)[rows],
            is_hidden[rows],
            partners[rows],
        )


class _Chunk1(msgspec.Struct):
    blocks: list[bytes]
    sources: list[Source]
    source_codes: bytes
    serials: bytes
    ticket_width: Count
    tickets: bytes


class _Saved1(msgspec.Struct):
    seen: Count
    expired: Count
    chunks: list[_Chunk1]
    displaced: list[int]


def _read_1(pairing: Pairing, parts: Parts) -> Iterator[_Waiting]:
    """Format 1 was one part. Its rows have no times, so a duration counts from the next row."""
    saved = msgspec.msgpack.decode(content(parts[FORMAT_1]), type=_Saved1)
    pairing.seen, pairing.expired, displaced = saved.seen, saved.expired, np.array(saved.displaced)
    for chunk in saved.chunks:
        blocks = [block for block in map(decode_block, chunk.blocks) if isinstance(block, Block)]
        joined = Block.concatenate(blocks)
        size, codes = len(joined), unpack(chunk.source_codes, "<u4", len(joined))
        require((codes < len(chunk.sources)).all(), "A waiting record has no source.")
        epochs = [-1] * len(chunk.sources)
        block = Block(joined.rows, chunk.sources, epochs, codes.astype(np.int32), joined.keys)
        require(EXAMPLE not in block.kinds, "A waiting record is complete.")
        serials, given = unpack(chunk.serials, "<i8", size), _prediction_records_1(chunk, size)
        is_hidden = np.isin(serials, displaced)
        yield _Waiting(block, given, serials, block.id_hashes, is_hidden, np.full(size, NONE))


def _prediction_records_1(chunk: _Chunk1, rows: int) -> PredictionRecords:
    """The one place where format 1's are read. Those of an ID3 window have no columns."""
    width = chunk.ticket_width
    old = unpack(chunk.tickets, "<f8", rows * width).reshape(rows, width)
    return migrate_predictions(old)
