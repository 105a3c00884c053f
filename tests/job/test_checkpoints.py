import asyncio
import itertools
import random

import pytest
from xxhash import xxh3_64_digest

from stream_app.errors import NewerFormatError
from stream_app.job.ports import DamageError
from stream_app.job.shards.checkpoints import CHUNK_BYTES, FORMAT, Checkpoints, Generation
from tests.job.oracle import expected_tree, tree_of, trips
from tests.job.rig import Crash, MemoryTable, Rig

MODELS = ["a", "b/../c"]


def written(*generations):
    checkpoints = Checkpoints(MemoryTable())
    asyncio.run(checkpoints.write(generations))
    return checkpoints


def test_a_large_part_is_cut_into_entries_that_fit_a_kafka_message():
    parts = {"tree": random.Random(0).randbytes(3 * CHUNK_BYTES + 5), "empty": b""}
    checkpoints = written((Generation("a", 7), parts))
    assert max(map(len, checkpoints.table.entries.values())) == CHUNK_BYTES
    assert checkpoints.read(checkpoints.latest()["a"]) == parts


def test_the_highest_generation_counts_whoever_wrote_last():
    checkpoints = written((Generation("a", 10), {"x": b"new"}), (Generation("a", 9), {"x": b"old"}))
    assert checkpoints.read(checkpoints.latest()["a"]) == {"x": b"new"}


def test_pruning_spares_higher_generations_and_models_with_longer_names():
    low, own, high, other = (
        Generation(*each) for each in [("a", 1), ("a", 2), ("a", 3), ("a/b", 1)]
    )
    checkpoints = written(*[(each, {"x": b"1"}) for each in (low, own, high, other)])
    asyncio.run(checkpoints.prune([own]))
    assert [checkpoints.read(each) for each in (own, high, other)] == [{"x": b"1"}] * 3
    assert len(checkpoints.table.entries) == 6


def test_a_crash_at_every_entry_of_a_checkpoint_loses_and_repeats_nothing():
    records = trips(900, models=MODELS)
    expected = {model: expected_tree(records, model) for model in MODELS}
    rig = Rig()
    rig.produce(records[:300])
    rig.settle()
    first = dict(rig.table.entries)
    rig.produce(records[300:600], per_fetch=100)
    blocks = list(rig.blocks)
    rig.ingest_from(450)  # as after a crash of ingest
    rig.produce(records[600:])
    all_blocks, sizes = rig.blocks, set()

    for entries in itertools.count():
        rig.table, rig.blocks = MemoryTable(first), blocks
        rig.table.budget = entries
        try:
            rig.settle()
            break
        except Crash:
            rig.table.budget, rig.blocks = float("inf"), all_blocks
        rig.sent.clear()
        rig.settle()
        assert {model: tree_of(rig.latest(model)) for model in MODELS} == expected
        sizes.add(len(rig.table.entries))

    assert entries >= 2 * len(first)  # each was written anew, and each old one deleted
    assert len(sizes) == 1  # nothing half-written stays behind


def test_a_paused_old_owner_overwrites_nothing():
    records, rig = trips(900), Rig()
    rig.produce(records[:300])
    rig.settle()
    own_copy = MemoryTable(rig.table.entries)
    paused = rig.open(own_copy)
    rig.produce(records[300:600])
    rig.learn(paused)
    rig.produce(records[600:800])
    rig.settle()

    asyncio.run(paused.checkpoint())
    for entry in own_copy.log:
        rig.table.apply(*entry)

    assert rig.open().cursor.position == len(rig.blocks)
    rig.produce(records[800:])
    rig.settle()
    assert tree_of(rig.latest()) == expected_tree(records)


def test_an_idle_partition_writes_nothing():
    rig = Rig()
    rig.produce(trips(50))
    shard = rig.settle()
    rig.table.log.clear()
    rig.settle(shard)
    rig.settle()
    assert not rig.table.log and len(rig.sent["snapshots"]) == 1


def test_any_damage_to_a_table_is_noticed():
    rig, chance = Rig(), random.Random(1)
    rig.produce(trips(400))
    rig.settle()
    for _ in range(300):
        entries = dict(rig.table.entries)
        key = chance.choice(sorted(entries))
        value, place = entries[key], chance.randrange(len(entries[key]))
        flipped = bytes([value[place] ^ chance.randrange(1, 256)])
        entries[key] = chance.choice([value[:place], value[:place] + flipped + value[place + 1 :]])
        if key.startswith(b"part/") and chance.random() < 0.2:
            del entries[key]
        checkpoints = Checkpoints(MemoryTable(entries))
        with pytest.raises(DamageError):
            [checkpoints.read(generation) for generation in checkpoints.latest().values()]


def test_a_manifest_with_a_true_checksum_over_nonsense_is_a_clear_error():
    chance, key = random.Random(2), Generation("a", 1).key("manifest")
    for _ in range(200):
        body = b"\1" + chance.randbytes(chance.randrange(30))
        with pytest.raises(DamageError, match="no manifest"):
            Checkpoints(MemoryTable({key: xxh3_64_digest(key + body) + body})).latest()


def test_a_checkpoint_of_a_later_format_asks_for_a_newer_release():
    key, body = Generation("a", 1).key("manifest"), bytes([FORMAT + 1])
    with pytest.raises(NewerFormatError, match="upgrade"):
        Checkpoints(MemoryTable({key: xxh3_64_digest(key + body) + body})).latest()
