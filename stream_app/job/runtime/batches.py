"""The record batches of one partition in a fetch response, unpacked a bounded piece at a time.

A megabyte of compressed messages can hold gigabytes, so no batch is ever decompressed whole.
"""

import gzip
import io
import math
import struct
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import cramjam
import lz4.frame
import zstandard
from aiokafka.codec import snappy_decode
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecord, DefaultRecordBatch
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import decode_varint

from stream_app.errors import TreewireError
from stream_app.job.ports import NO_EPOCH, Fetch, Message, Partition
from stream_app.records.limits import MESSAGE_BYTES

PIECE_BYTES = 2**20
KEY_BYTES = 2**20
"""A message whose key and headers take this much beside the largest value is too large."""
OBJECT_BYTES = 200
"""What Python spends on a message or a header, besides its contents."""

_PREFIX = struct.Struct(">qiib")  # offset, length, leader epoch, magic
_LENGTH_END = 12
_HEADER_BYTES = 61
_ATTRIBUTES_LOW_BYTE = 22
_CODEC_MASK = 7
_DECOMPRESSORS: dict[int, Callable[[bytes], Any]] = {
    1: lambda data: gzip.GzipFile(fileobj=io.BytesIO(data)),
    2: lambda data: io.BytesIO(snappy_decode(data)),  # it cannot grow more than 22 times
    3: lambda data: lz4.frame.open(io.BytesIO(data)),
    4: lambda data: zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True),
}
_MALFORMED = (
    CorruptRecordException,
    cramjam.DecompressionError,
    zstandard.ZstdError,
    zlib.error,
    struct.error,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,  # lz4's
    ValueError,
)


class _Piece(NamedTuple):
    messages: list[Any]
    stop: int
    """The offset that follows the piece."""
    epoch: int
    memory: int


class Batches:
    def __init__(
        self,
        partition: Partition,
        position: int,
        end: int,
        data: bytes,
        aborted: Sequence[tuple[int, int]],
        as_of: float = math.inf,
    ) -> None:
        """`aborted` lists transactions, each as its producer's id and its first offset."""
        self.partition, self.position, self._end, self._as_of = partition, position, end, as_of
        spans = list(_spans(data))
        self.last_epoch = spans[-1][2] if spans else None
        self._pieces = _committed_pieces(partition, position, data, spans, aborted)
        self._next: _Piece | None = None

    @property
    def is_used_up(self) -> bool:
        return self._peek() is None

    def unpack(self, room: int) -> tuple[Fetch, int]:
        """The next messages of one leader epoch, and how many bytes of `room` they leave."""
        start, first = self.position, self._peek()
        epoch = first.epoch if first else NO_EPOCH
        messages: list[Message] = []
        while room > 0 and (piece := self._peek()) and piece.epoch == epoch:
            fresh = piece.messages
            if fresh and fresh[0].offset < self.position:  # a fetch starts at a batch's beginning
                fresh = [each for each in fresh if each.offset >= self.position]
            messages += fresh
            self.position, self._next = max(self.position, piece.stop), None
            room -= piece.memory if fresh else 0
        fetch = Fetch(self.partition, start, self.position, messages, self._end, epoch, self._as_of)
        return fetch, room

    def _peek(self) -> _Piece | None:
        self._next = self._next or next(self._pieces, None)
        return self._next


def _spans(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Where each whole batch starts and stops, and its leader epoch. The last may be cut off."""
    start = 0
    while start + _PREFIX.size <= len(data):
        _, length, epoch, magic = _PREFIX.unpack_from(data, start)
        stop = start + _LENGTH_END + max(length, 0)
        if stop > len(data):
            return
        yield start, stop, epoch if magic >= 2 else NO_EPOCH
        start = stop


def _committed_pieces(
    partition: Partition,
    position: int,
    data: bytes,
    spans: list[tuple[int, int, int]],
    aborted: Sequence[tuple[int, int]],
) -> Iterator[_Piece]:
    later_aborts = deque(sorted(aborted, key=lambda transaction: transaction[1]))
    aborting: set[int] = set()
    batches = MemoryRecords(data)
    for start, stop, epoch in spans:
        batch: Any = batches.next_batch()
        if not batch.validate_crc():
            raise TreewireError(
                f"Kafka's copy of {partition} is corrupt: the batch at offset {position} fails its "
                f"checksum. To go on without it, set the group's offset to {batch.next_offset}."
            )
        if batch.is_transactional or batch.is_control_batch:
            while later_aborts and later_aborts[0][1] <= batch.base_offset:
                aborting.add(later_aborts.popleft()[0])
            if batch.is_control_batch:
                # Any marker ends its producer's transaction, and compaction may have emptied it.
                aborting.discard(batch.producer_id)
        if not (batch.is_control_batch or (aborting and batch.producer_id in aborting)):
            try:
                if type(batch) is DefaultRecordBatch and batch.compression_type:
                    for messages, memory in _decompress(batch, data[start:stop]):
                        position = max(position, messages[-1].offset + 1)
                        yield _Piece(messages, position, epoch, memory)
                else:  # the size of the request bounds these
                    messages = _parse(batch, data, start + _HEADER_BYTES, stop)
                    position = batch.next_offset
                    yield _Piece(messages, position, epoch, len(messages) * OBJECT_BYTES)
                    continue
            except _MALFORMED:
                # Its producer wrote it so. As one message, it becomes a dead letter like any other.
                offset = max(position, _PREFIX.unpack_from(data, start)[0])
                whole = DefaultRecord(offset, -1, 0, None, data[start:stop], [])
                yield _Piece([whole], batch.next_offset, epoch, stop - start)
        position = batch.next_offset
        yield _Piece([], position, epoch, 0)


def _decompress(batch: Any, data: bytes) -> Iterator[tuple[list[Any], int]]:
    """A compressed batch's messages in pieces, each with the memory that it takes."""
    stream = _DECOMPRESSORS[batch.compression_type](data[_HEADER_BYTES:])
    header = bytearray(data[: _HEADER_BYTES - 4])
    header[_ATTRIBUTES_LOW_BYTE] &= ~_CODEC_MASK
    left, rest = int.from_bytes(data[_HEADER_BYTES - 4 : _HEADER_BYTES]), b""
    while left > 0:
        more = stream.read(PIECE_BYTES)
        records = rest + more
        count, size = _whole_records(records) if len(more) == PIECE_BYTES else (left, len(records))
        if count:
            # aiokafka's compiled parser takes only batches, so the piece gets a header of its own.
            plain = b"".join([header, count.to_bytes(4), records[:size]])
            messages = _parse(DefaultRecordBatch(plain), plain, _HEADER_BYTES, len(plain))
            rest = records[size:]
        else:
            message, size = _read_long_record(batch, records, stream)
            messages, rest = [message], b""
        left -= len(messages)
        objects = len(messages) + sum([len(each.headers) for each in messages])
        yield messages, size + objects * OBJECT_BYTES


def _whole_records(data: bytes) -> tuple[int, int]:
    """How many records end within `data`, and how many bytes they take."""
    count = size = 0
    while size + 5 <= len(data):  # the longest that a record's length can be
        length, body = decode_varint(data, size)
        if length < 0:
            raise CorruptRecordException
        if body + length > len(data):
            break
        count, size = count + 1, body + length
    return count, size


def _read_long_record(batch: Any, beginning: bytes, stream: Any) -> tuple[Any, int]:
    """Of one that is too large, just enough of the value is kept for it to be refused as such."""
    length, body = decode_varint(beginning, 0)
    kept = min(length, MESSAGE_BYTES + KEY_BYTES)
    data = beginning[body:] + stream.read(body + kept - len(beginning))
    for unread in range(length - kept, 0, -PIECE_BYTES):
        stream.read(min(unread, PIECE_BYTES))
    return _parse_record(batch, data, is_cut=kept < length), kept


def _parse(batch: Any, data: bytes, start: int, stop: int) -> list[Any]:
    """The messages of an uncompressed batch, whose records are at `data[start:stop]`."""
    try:
        return list(batch)
    except UnicodeDecodeError:  # brokers do not check that a header's name is UTF-8
        messages = []
        while start < stop:
            length, body = decode_varint(data, start)
            start = body + max(length, 0)
            messages.append(_parse_record(batch, data[body:start]))
        return messages


def _parse_record(batch: Any, data: Any, is_cut: bool = False) -> DefaultRecord:
    place = 1  # after the attributes

    def number() -> int:
        nonlocal place
        value, place = decode_varint(data, place)
        return value

    def field() -> bytes | None:
        nonlocal place
        if (size := number()) < 0:
            return None
        place += size
        return data[place - size : place]

    delay, offset, key = number(), batch.base_offset + number(), field()
    timestamp = batch.max_timestamp if batch.timestamp_type else batch.first_timestamp + delay
    headers = []
    if is_cut:
        if place < len(data) - 5:
            number()  # the value's length
        value: bytes | None = data[min(place, KEY_BYTES - 1) :]
    else:
        value = field()
        for _ in range(min(number(), KEY_BYTES // OBJECT_BYTES)):
            headers.append(((field() or b"").decode(errors="backslashreplace"), field()))
    return DefaultRecord(offset, timestamp, batch.timestamp_type, key, value, headers)
