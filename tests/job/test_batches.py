"""Unpacking the bytes of a fetch, as a producer that knows nothing of Treewire wrote them."""

import tracemalloc

import crc32c
import pytest
from kafka.record.default_records import DefaultRecordBatchBuilder

from stream_app.errors import TreewireError
from stream_app.job.ports import Partition
from stream_app.job.runtime.batches import Batches
from stream_app.records.limits import MESSAGE_BYTES

CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}


class Latin1(str):
    """A header's name that kafka-python writes in another encoding than it means to."""

    def encode(self, _):
        return super().encode("latin-1")


def batch_of(values, codec="none", offset=0, epoch=0, key=None, headers=()):
    builder = DefaultRecordBatchBuilder(2, CODECS[codec], False, -1, -1, -1, 2**31)
    for number, value in enumerate(values):
        builder.append(number, 1000 + number, key, value, list(headers))
    data = bytes(builder.build())
    return offset.to_bytes(8) + data[8:12] + epoch.to_bytes(4) + data[16:]


def fetches_of(data, position=0, room=2**22):
    batches = Batches(Partition("trips", 0), position, 10**9, data, ())
    while not batches.is_used_up:
        yield batches.unpack(room)[0]


def messages_of(data, position=0):
    return [message for fetch in fetches_of(data, position) for message in fetch.messages]


@pytest.mark.parametrize("codec", CODECS)
def test_messages_of_any_size_come_whole_and_in_order_from_any_position(codec):
    values = [b"%d," % n * (n % 7 * 300) for n in range(900)]
    values[400:400] = [b"long" * 700_000, None, b"longer" * 900_000]
    data = batch_of(values, codec, offset=50) + batch_of([b"next"], codec, offset=953)

    for skipped in (0, 401):
        messages = messages_of(data + data[:70], position=50 + skipped)
        assert [each.value for each in messages] == [*values[skipped:], b"next"]
        assert [each.offset for each in messages] == list(range(50 + skipped, 954))
        assert [each.timestamp for each in messages[:-1]] == list(range(1000 + skipped, 1903))


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_a_small_batch_that_holds_much_is_unpacked_a_piece_at_a_time(codec):
    data = batch_of([b"x" * 50_000] * 1000 + [b"y" * 50_000_000, b"last"], codec)
    tracemalloc.start()
    try:
        sizes = [len(each.value) for fetch in fetches_of(data) for each in fetch.messages]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert sizes[:1000] == [50_000] * 1000 and sizes[1000] > MESSAGE_BYTES and sizes[1001:] == [4]
    assert peak < 45_000_000


def test_a_message_with_a_huge_key_counts_as_too_large():
    (message,) = messages_of(batch_of([b"{}"], "zstd", key=b"k" * 20_000_000))
    assert len(message.value) > MESSAGE_BYTES


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_a_header_name_that_is_not_utf_8_is_escaped(codec):
    data = batch_of([b"one" * 50, None], codec, key=b"k", headers=[(Latin1("café"), b"1")])
    assert [(each.offset, each.key, each.value, each.headers) for each in messages_of(data)] == [
        (0, b"k", b"one" * 50, [("caf\\xe9", b"1")]),
        (1, b"k", None, [("caf\\xe9", b"1")]),
    ]


@pytest.mark.parametrize("codec", CODECS)
def test_a_batch_that_its_producer_garbled_comes_as_one_message(codec):
    data = bytearray(batch_of([b"fine" * 50] * 3, codec, offset=7))
    data[61:] = b"\xfe" * (len(data) - 61)
    with pytest.raises(TreewireError, match="offset to 10"):
        messages_of(bytes(data), 7)

    data[17:21] = crc32c.crc32c(data[21:]).to_bytes(4)
    messages = messages_of(bytes(data) + batch_of([b"next"], offset=10), 7)
    assert [(each.offset, each.value) for each in messages] == [(7, data), (10, b"next")]


def test_a_fetch_holds_messages_of_one_leader_epoch():
    data = b"".join(batch_of([b"m"], offset=n, epoch=epoch) for n, epoch in enumerate([3, 3, 5]))
    spans = [(fetch.start, fetch.stop, fetch.epoch) for fetch in fetches_of(data)]
    assert spans == [(0, 2, 3), (2, 3, 5)]
