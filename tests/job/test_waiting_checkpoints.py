"""Waiting records in checkpoints."""

import asyncio
import random
from contextlib import suppress
from itertools import count

import pytest

from stream_app.errors import InputError, NewerFormatError
from stream_app.job.labels import storage
from stream_app.job.labels.policy import LabelPolicy
from stream_app.records.blocks import Block
from tests.job.oracle import mixed_stream, question, tree_of, trips
from tests.job.rig import Crash, MemoryTable, Rig, fetch_of


def waiting_rig(count):
    rig = Rig(10**6)
    rig.produce([[question(*each) for each in enumerate(trips(count))]])
    return rig, rig.settle()


def bytes_written(rig, shard, records):
    rig.table.log.clear()
    rig.produce([records])
    rig.settle(shard)
    return sum(len(value or b"") for _, value in rig.table.log)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_checkpoint_writes_the_waiting_records_that_changed(restarts, monkeypatch):
    monkeypatch.setattr(storage, "SEGMENT_SERIALS", 512)
    rig, shard = waiting_rig(40_000)
    everything = sum(map(len, rig.table.entries.values()))
    scattered = [{"id": n, "target": 1} for n in range(0, 40_000, 400)]
    assert bytes_written(rig, None if restarts else shard, scattered) < everything / 20
    bytes_written(rig, None, [{"id": n, "target": 1} for n in range(40_000) if n % 400 > 4])
    kept = [value for key, value in rig.table.entries.items() if key.startswith(b"shared/")]
    assert sum(map(len, kept)) < everything / 20
    bytes_written(rig, None, [{"id": n, "target": 1} for n in range(40_000) if 0 < n % 400 <= 4])
    assert rig.latest()["records"] == 40_000 and not rig.table.keys(b"shared/")
    assert not rig.table.keys(b"marker/")


def test_waiting_records_outlive_a_crash_at_every_entry_of_a_checkpoint(monkeypatch):
    monkeypatch.setattr(storage, "SEGMENT_SERIALS", 16)
    stream, whole = mixed_stream(150, 2), Rig(60)
    whole.produce(stream)
    whole.settle()
    for writes in count():
        rig = Rig(60)
        rig.produce(stream[:100])
        rig.settle()
        rig.produce(stream[100:140])
        rig.table.budget = writes
        with suppress(Crash):
            rig.settle()
        survived, rig.table.budget = rig.table.budget > 0, float("inf")
        rig.settle()
        rig.produce(stream[140:])
        rig.settle()
        assert tree_of(rig.latest()) == tree_of(whole.latest())
        assert len(rig.table.keys(b"marker/")) == len(whole.table.keys(b"marker/"))
        if survived:
            break


@pytest.mark.parametrize("paused_at", [110, 130, 170])
def test_a_paused_old_owner_deletes_no_waiting_record_that_is_needed(paused_at, monkeypatch):
    monkeypatch.setattr(storage, "SEGMENT_SERIALS", 16)
    stream, whole, rig = mixed_stream(150, 2), Rig(60), Rig(60)
    whole.produce(stream)
    whole.settle()
    rig.produce(stream[:100])
    rig.settle()
    own_copy = MemoryTable(rig.table.entries)
    paused, successor = rig.open(own_copy), rig.open()
    rig.produce(stream[100:170], per_fetch=10)
    asyncio.run(paused.learn(fetch_of(rig.blocks, 1, paused_at // 10 - 9)))
    for stop in (3, 5):
        asyncio.run(successor.learn(fetch_of(rig.blocks, successor.cursor.position, stop)))
        asyncio.run(successor.checkpoint())
    asyncio.run(paused.checkpoint())
    for entry in own_copy.log:
        rig.table.apply(*entry)

    rig.produce(stream[170:])
    rig.settle()
    assert tree_of(rig.latest()) == tree_of(whole.latest())


@pytest.mark.parametrize("default", [None, {"target": 0}])
def test_damaged_waiting_records_are_a_clear_error_or_harmless(default):
    rig, chance = Rig("1s", default), random.Random(3)
    stream = mixed_stream(12, 0)
    rig.produce(stream, timestamps=range(1, len(stream) + 1))
    saved = storage.save_pairing(rig.settle().handles["default"].managed._pairing)
    refused = 0
    for _ in range(1000):
        name = chance.choice(sorted(saved))
        damaged = bytearray(saved[name])
        damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        try:
            pairing = storage.load_pairing(
                "m", LabelPolicy("1s", default), saved | {name: bytes(damaged)}
            )
        except (InputError, NewerFormatError):
            refused += 1
        else:
            assert all(
                len(step.batch) == len(step)
                for step in pairing.steps(Block.empty(), range(0), 10**6)
            )
    assert refused > 100
