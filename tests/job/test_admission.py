"""Which models a full partition keeps."""

import logging
from contextlib import suppress
from itertools import count

from stream_app.job.shards.shard import Rules
from tests.job.oracle import expected_tree, tree_of, trips
from tests.job.rig import Crash, Rig

JUNK = [f"order-{number}" for number in range(30)]


def living(shard):
    return {name for name, handle in shard.handles.items() if not handle.deleted}


def flooded(**rules):
    rig = Rig(rules=Rules(max_models=4, **rules))
    rig.produce(trips(10, models=["old"]))
    rig.produce(trips(len(JUNK), models=JUNK), per_fetch=2)
    rig.produce(trips(1, models=JUNK[:1]))
    rig.produce(trips(60, models=["new"]), per_fetch=4)
    return rig


def test_a_live_model_replaces_the_small_one_that_has_been_quiet_longest(caplog):
    caplog.set_level(logging.INFO)
    rig = flooded()
    assert living(rig.settle()) == {"old", "order-0", "order-2", "new"}
    assert tree_of(rig.latest("new")) == expected_tree(trips(60, models=["new"])[8:], "new")
    assert len(rig.dead_letters()) == len(JUNK) - 3 + 8 and rig.latest("order-1") is None
    assert any("'order-1'" in line and "'new'" in line for line in caplog.messages)


def test_models_that_take_turns_replace_none_of_each_other():
    rig = Rig(rules=Rules(max_models=4))
    rig.produce(trips(900, models=JUNK), per_fetch=7)
    assert living(rig.settle()) == set(JUNK[:4])
    assert {rig.latest(name)["records"] for name in JUNK[:4]} == {30}


def test_a_replay_admits_the_same_models_wherever_the_worker_died():
    whole = flooded()
    expected = living(whole.settle())
    for writes in count(step=2):
        rig = flooded(model_memory=1)  # so that models are saved ahead of the cursor
        rig.table.budget = writes
        with suppress(Crash):
            rig.settle(per_fetch=3)
        survived, rig.table.budget = rig.table.budget > 0, float("inf")
        assert living(rig.settle(per_fetch=5)) == expected
        assert tree_of(rig.latest("new")) == tree_of(whole.latest("new"))
        assert {each.key for each in rig.dead_letters()} == {
            each.key for each in whole.dead_letters()
        }
        if survived:
            break
