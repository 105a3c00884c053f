import json
import random
from pathlib import Path

import msgpack
import numpy as np
import pytest

from stream_app.errors import InputError, NewerFormatError
from stream_app.records.block_encoding import SIZE_LIMIT, decode_block, encode_blocks
from stream_app.records.blocks import Block, Source, partition_for
from stream_app.records.commands import Command
from stream_app.records.messages import MessageReader
from stream_app.records.spec import RecordSpec

SOURCE = Source("trips", "topic-id", 3)
TRIPS = [
    {"features": {"km": 3.5, "city": "Oslo"}, "target": 14, "model": "a", "id": 7},
    [
        {"features": {"at": "2020-01-02T13:30"}, "target": True, "model": "b", "weight": 2},
        {"features": {"km": None, "city": 5}, "model": "a", "id": "x"},
    ],
]


def block_of(records, spec=None, keys=None):
    reader = MessageReader(spec or RecordSpec(), keep_questions=True)
    rows, refusals = reader.read([json.dumps(record).encode() for record in records])
    assert not refusals
    offsets = 100 + 2 * np.arange(len(records))
    return Block.from_fetch(SOURCE, rows, offsets, keys, timestamps=offsets + 1000)


def test_a_block_of_format_1_still_opens(listed):
    block = decode_block((Path(__file__).parent / "fixtures" / "block-1.msgpack").read_bytes())
    first, second, third = listed(block_of(TRIPS).rows)
    assert listed(block.rows) == [first, third, second]
    assert block.rows.spans() == [("a", 0, 2), ("b", 2, 3)]
    assert (block.sources, block.keys) == ([SOURCE], [b"k", None, None])
    assert block.timestamps.tolist() == [1100, 1102, 1102]


def test_the_text_true_in_a_target_of_format_1_is_the_boolean():
    block = block_of([{"features": {}, "target": text} for text in ("TRUE", "maybe", "FALSE")])
    [(_, message)] = encode_blocks(block, 1)
    fields = msgpack.unpackb(message.replace(b"TRUE", b"true").replace(b"FALSE", b"false"))
    del fields["sources"], fields["epochs"]
    targets = decode_block(
        msgpack.packb(fields | SOURCE._asdict() | {"format": 1})
    ).rows.batch.targets
    assert [targets.row(row) for row in range(3)] == [
        {("target", "boolean"): 1},
        {("target", "category"): "maybe"},
        {("target", "boolean"): 0},
    ]


@pytest.mark.parametrize("format_", [1, 2])
def test_a_deletion_of_an_earlier_format_still_opens(format_):
    stored = msgpack.packb({"type": "deletion", "model": "a", "format": format_})
    assert decode_block(stored) == Command("a", "delete")


def test_routing_never_changes():
    assert [partition_for(name, 1000) for name in ("default", "é")] == [642, 795]


def test_large_fetches_are_routed_and_split_with_each_models_order_kept(listed):
    records = [
        {"features": {"n": n, "note": f"{n}x" * 900}, "target": n, "model": f"m{n % 7}"}
        for n in range(1000)
    ]
    block = block_of(records)
    messages = encode_blocks(block, 2)
    assert len(messages) > 3
    arrived, marks = [], {}
    for partition, message in messages:
        piece = decode_block(message)
        assert len(message) <= SIZE_LIMIT
        assert {partition_for(name, 2) for name in piece.rows.models} == {partition}
        assert len(piece.rows.spans()) == len(piece.rows.models)
        assert piece.offsets.min() > marks.get(partition, -1)
        marks[partition] = piece.offsets.max()
        arrived += listed(piece.rows)
    by_model = {"key": lambda row: row["model"]}
    assert sorted(arrived, **by_model) == sorted(listed(block.rows), **by_model)


def test_the_largest_record_fits_whatever_its_key():
    features = {f"{n:0140}": "2020-01-02" for n in range(2000)} | dict.fromkeys(range(70_000))
    targets = {f"t{n}": f"{n}".ljust(2900, "x") for n in range(100)}
    block = block_of([{"features": features, "target": targets}], keys=[b"k" * 900_000])
    [(_, message)] = encode_blocks(block, 1)
    assert len(message) <= SIZE_LIMIT
    assert decode_block(message).rows.batch.features.counts().tolist() == [10_000]


def test_ignored_fields_never_reach_a_block():
    block = block_of(
        [{"y": 1, "mail": "someone@example.org"}], RecordSpec(("y",), ignore=("mail",))
    )
    [(_, message)] = encode_blocks(block, 1)
    assert b"mail" not in message and b"example" not in message


def test_a_later_format_is_named():
    with pytest.raises(NewerFormatError, match="has format 99"):
        decode_block(msgpack.packb({"format": 99, "anything": []}))


def test_a_damaged_block_is_refused_or_harmless():
    [(_, message)] = encode_blocks(block_of(TRIPS, keys=[b"k", None]), 1)
    rng, refused = random.Random(0), 0
    for _ in range(3000):
        damaged = bytearray(message[: rng.choice([None] * 9 + [rng.randrange(1, len(message))])])
        damaged[rng.randrange(len(damaged))] = rng.choice([0, 1, 2, 255, rng.randrange(256)])
        try:
            rows = decode_block(bytes(damaged)).rows
        except (InputError, NewerFormatError):
            refused += 1
            continue
        assert len(rows.model_codes) == len(rows.elements) == len(rows)
        for cells in rows.batch.features, rows.batch.targets:
            assert len(cells) == len(rows) and np.isfinite(cells.values).all()
            assert [len(cells.row(row)) for row in range(len(rows))] == list(np.diff(cells.starts))
    assert refused > 1500
