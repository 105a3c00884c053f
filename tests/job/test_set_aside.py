"""When a learner raises, each of its rows ends in the model or among the dead letters."""

import asyncio
from contextlib import suppress
from itertools import count

import pytest

from stream_app.job.shards.shard import Rules
from stream_app.models.stream import StreamModel
from tests.job.oracle import expected_tree, tree_of, trips
from tests.job.rig import Crash, Rig

RECORDS = trips(240, models=["a", "b"])


def break_model(monkeypatch, method, records):
    sound = getattr(StreamModel, method)

    def faulty(model, *arguments, **options):
        if model.name == "a" and model.records >= records:
            raise ZeroDivisionError("a fault")
        return sound(model, *arguments, **options)

    monkeypatch.setattr(StreamModel, method, faulty)


def rig_with_unsaved_blocks(rules=None):
    rig = Rig(rules=rules)
    rig.produce(RECORDS[:80])
    rig.settle()
    rig.produce(RECORDS[80:160], per_fetch=40)
    rig.ingest_from(40)  # repeats, which must not become dead letters
    rig.produce(RECORDS[160:], per_fetch=40)
    return rig


def settle_twice(rig):
    """A failure while publishing or saving leaves blocks to read again."""
    return rig.settle(rig.settle(per_fetch=1), per_fetch=1)


def dead_offsets(rig):
    return [int(letter.headers["treewire.offset"]) for letter in rig.dead_letters()]


def assert_accounted_for(rig, dead):
    kept = rig.latest("a")["records"]
    assert kept + len(dead) == len(RECORDS) // 2
    assert dead == list(range(2 * kept, len(RECORDS), 2)) != []
    assert "set aside" in rig.latest("a")["warnings"][0]
    assert tree_of(rig.latest("a") | {"warnings": []}) == expected_tree(RECORDS[: 2 * kept], "a")
    assert tree_of(rig.latest("b")) == expected_tree(RECORDS, "b")


@pytest.mark.parametrize("memory", [1, 2**30])
@pytest.mark.parametrize("method", ["learn", "documents", "save"])
def test_rows_learned_since_the_checkpoint_become_dead_letters_once(method, memory, monkeypatch):
    rig = rig_with_unsaved_blocks(Rules(model_memory=memory))
    break_model(monkeypatch, method, records=80)
    assert settle_twice(rig).cursor.position == len(rig.blocks)
    assert_accounted_for(rig, dead_offsets(rig))


@pytest.mark.parametrize("method", ["learn", "documents", "save"])
def test_no_row_is_lost_wherever_the_worker_dies(method, monkeypatch):
    break_model(monkeypatch, method, records=80)
    for writes in count(step=3):
        rig = rig_with_unsaved_blocks()
        rig.table.budget = writes
        with suppress(Crash):
            settle_twice(rig)
        survived, rig.table.budget = rig.table.budget > 0, float("inf")
        settle_twice(rig)
        assert_accounted_for(rig, sorted(set(dead_offsets(rig))))
        if survived:
            break


def test_the_next_owner_sends_the_dead_letters_that_a_stopped_worker_owed(monkeypatch):
    rig = rig_with_unsaved_blocks()
    break_model(monkeypatch, "save", records=80)
    rig.settle()
    assert not rig.dead_letters()
    monkeypatch.undo()
    rig.settle()
    assert_accounted_for(rig, dead_offsets(rig))


def test_reading_again_brings_back_no_deleted_rows_and_admits_no_refused_model(monkeypatch):
    rig = Rig(rules=Rules(max_models=2))
    rig.produce(trips(9, models=["a", "b", "refused"]))
    rig.delete("a")
    rig.delete("b")
    rig.produce(trips(20, models=["a"]), per_fetch=10)
    break_model(monkeypatch, "learn", records=10)
    shard = rig.open()
    rig.learn(shard, per_fetch=1)
    asyncio.run(shard.checkpoint())
    assert dead_offsets(rig) == [2, 5, 8, *range(9, 29)]
    assert "refused" not in shard.handles
