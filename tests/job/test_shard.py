import asyncio
import json

import msgspec
import pytest

from stream_app.errors import TreewireError
from stream_app.job.ports import DamageError
from stream_app.job.shards import model_cache
from stream_app.job.shards.handles import ModelHandle
from stream_app.job.shards.shard import Rules
from stream_app.job.stream.managed import ManagedStreamModel
from stream_app.models.stream import StreamModel
from tests.job.oracle import expected_tree, tree_of, trips
from tests.job.rig import SOURCE, Rig, message

MODELS = ["a", "b", "c"]


def assert_exact(rig, records, models):
    for model in models:
        assert tree_of(rig.latest(model)) == expected_tree(records, model)


@pytest.mark.parametrize(("per_fetch", "per_run"), [(13, 1), (13, 9), (2000, 1)])
def test_fetch_sizes_do_not_change_the_trees(per_fetch, per_run):
    records, rig = trips(1200, models=MODELS), Rig()
    rig.produce(records, per_fetch)
    rig.settle(per_fetch=per_run)
    assert_exact(rig, records, MODELS)


def test_rows_sent_twice_are_learned_once_even_from_the_middle_of_an_array():
    records, rig = trips(30_000), Rig()
    rig.produce([records[:25_000]])
    assert len(rig.blocks) > 1
    del rig.blocks[1:]  # ingest died between the blocks of one message
    rig.settle()
    rig.ingest_from(0)
    rig.produce([records[25_000:]])
    rig.settle()
    assert_exact(rig, records, ["default"])


def test_a_topic_made_again_is_not_taken_for_repeats():
    rig = Rig()
    rig.produce(trips(100))
    rig.ingest_from(0, source=SOURCE._replace(topic_id="id-2"))
    rig.settle()
    assert rig.latest()["records"] == 200


def test_models_that_do_not_fit_in_memory_live_in_the_table():
    records, rig = trips(1500, models=MODELS), Rig(rules=Rules(model_memory=1))
    rig.produce(records, per_fetch=300)
    shard = rig.settle(per_fetch=1)
    assert sorted(handle.state for handle in shard.handles.values()) == [
        "loaded",
        "stored",
        "stored",
    ]
    assert_exact(rig, records, MODELS)


def test_models_that_grow_together_stay_within_the_memory_limit(monkeypatch):
    names, limit, held = [f"m{number}" for number in range(30)], 3 * 2**20, []
    rig, learn = Rig(rules=Rules(model_memory=limit)), ModelHandle.learn

    def learn_and_measure(handle, *arguments):
        learn(handle, *arguments)
        held.append(sum(each.memory for each in shard.handles.values()))

    monkeypatch.setattr(ModelHandle, "learn", learn_and_measure)
    shard = rig.settle()
    for seed in range(2):
        rig.produce(trips(len(names) * 700, models=names, seed=seed), per_fetch=30_000)
        rig.settle(shard, per_fetch=100)
    assert limit * 0.8 < max(held) < limit * 1.15


def test_an_idle_model_leaves_memory_and_comes_back_with_its_next_record(monkeypatch):
    records, rig = trips(500), Rig()
    rig.produce(records[:250])
    shard = rig.settle()
    monkeypatch.setattr(model_cache, "IDLE_SECONDS", -1)
    asyncio.run(rig.cache.evict_idle())
    assert (shard.handles["default"].state, rig.cache.size) == ("stored", 0)
    rig.produce(records[250:])
    rig.settle(shard)
    assert_exact(rig, records, ["default"])


def test_a_snapshot_that_could_not_go_out_is_owed_by_the_next_owner():
    rig = Rig()
    rig.produce(trips(100))
    rig.may_publish = False
    rig.settle()
    assert rig.latest() is None
    rig.may_publish = True
    rig.settle()
    assert rig.latest()["records"] == 100


def test_a_snapshot_says_how_the_one_before_did():
    records, rig = trips(1100), Rig()
    rig.produce(records[:1000])
    shard = rig.settle()
    assert "published" not in rig.latest()["metrics"]
    rig.produce([record | {"target": record["target"] + 500} for record in records[1000:]])
    rig.settle(shard)
    score = rig.latest()["metrics"]["published"]
    assert score["records"] == 100 and score["mae"] == pytest.approx(500, abs=20)


def test_models_past_the_limit_are_dead_letters_until_one_is_deleted():
    rig = Rig(rules=Rules(max_models=2))
    rig.produce(trips(30, models=MODELS))
    rig.delete("a")
    rig.produce(trips(5, models=["c"]))
    rig.settle()
    assert [each.headers["treewire.cause"] for each in rig.dead_letters()] == [
        b"too_many_models"
    ] * 10
    assert (rig.latest("b")["records"], rig.latest("c")["records"]) == (10, 5)


def test_a_warning_is_logged_once_even_across_a_restart(caplog, monkeypatch):
    rig, sound, warnings = Rig(), ManagedStreamModel.snapshots, []
    monkeypatch.setattr(
        ManagedStreamModel,
        "snapshots",
        lambda model: [msgspec.structs.replace(sound(model)[0], warnings=list(warnings))],
    )
    for warning in ("First.", "Second."):
        warnings.append(warning)
        for _ in range(2):
            rig.produce(trips(10))
            rig.settle()
    assert caplog.messages == ["The model 'default': First.", "The model 'default': Second."]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_deleted_model_starts_afresh_with_higher_versions(restarts):
    rig, later = Rig(), trips(20, seed=1)
    rig.produce(trips(100))
    shard = rig.settle()
    rig.delete("default")
    if restarts:
        rig.settle()
        assert not [key for key in rig.table.entries if key.startswith(b"part/default/")]
    rig.produce(later)
    rig.settle(None if restarts else shard)

    assert [(key, value is None) for key, value, _ in rig.sent["snapshots"][1:]] == [
        (b"stream/default", True),
        (b"id3/default", True),
        (b"stream/default", False),
    ]
    assert rig.latest()["version"] > 100
    assert_exact(rig, later, ["default"])


def test_a_row_that_the_model_refuses_keeps_its_key_value_and_headers():
    records, rig = trips(10), Rig()
    bad = {"features": {"km": 1}, "target": "late"}
    rig.produce([*records[:5], bad, *records[5:]])
    rig.settle()
    (letter,) = rig.dead_letters()
    assert (letter.key, json.loads(letter.value), letter.headers["trace"]) == (b"key-5", bad, b"7")
    assert (
        letter.headers["treewire.offset"] == b"5" and b"late" in letter.headers["treewire.reason"]
    )
    assert_exact(rig, records, ["default"])


def test_a_refused_row_whose_message_is_gone_is_retold():
    rig = Rig()
    rig.produce([*trips(5), {"features": {"km": 1}, "target": "late"}])
    rig.input.clear()
    rig.settle()
    (letter,) = rig.dead_letters()
    assert letter.headers["treewire.retold"] == b"true"
    assert json.loads(letter.value)["features"] == {"km": 1}


@pytest.mark.parametrize("method", ["learn", "documents", "save"])
def test_a_model_that_raises_is_set_aside_and_can_go_on_from_its_checkpoint(method, monkeypatch):
    records, rig, sound = trips(400, models=["a", "b"]), Rig(), getattr(StreamModel, method)
    rig.produce(records[:100])
    shard = rig.settle()

    def faulty(model, *arguments, **options):
        if model.name == "a" and (method == "learn" or model.records > 50):
            raise ZeroDivisionError("a fault")
        return sound(model, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(StreamModel, method, faulty)
        rig.produce(records[100:200])
        rig.settle(shard)
    rig.produce(records[200:300])
    assert rig.settle().handles["a"].state == "set_aside"
    assert "set aside and learns no more: ZeroDivisionError" in rig.latest("a")["warnings"][0]
    assert [each.headers["treewire.cause"] for each in rig.dead_letters()] == [b"set_aside"] * 100

    rig.rules = Rules(retry_set_aside=True)
    rig.produce(records[300:])
    rig.settle()
    assert_exact(rig, records[:100] + records[300:], ["a"])
    assert_exact(rig, records, ["b"])
    versions = [json.loads(v)["version"] for k, v, _ in rig.sent["snapshots"] if k == b"stream/a"]
    assert versions == sorted(set(versions))


def test_damage_asks_for_the_changelog_first_and_then_sets_the_model_aside():
    rig = Rig()
    rig.produce(trips(100, models=["a", "b"]))
    rig.settle()
    rig.table.entries[rig.table.keys(b"part/a/")[0]] = b"rot"
    rig.produce(trips(100, models=["a", "b"]))
    with pytest.raises(DamageError) as damage:
        rig.settle()
    rig.table.damage_seen.add(str(damage.value))
    assert rig.settle().handles["a"].state == "set_aside"
    assert rig.latest("b")["records"] == 100


def test_a_quiet_model_that_retention_took_from_the_changelog_is_missed():
    rig = Rig()
    rig.produce(trips(100, models=["quiet", "busy"]))
    rig.settle()
    rig.table.entries = {k: v for k, v in rig.table.entries.items() if b"/quiet/" not in k}
    with pytest.raises(DamageError, match="checkpoints of 1 models are gone"):
        rig.open()


def test_a_message_that_is_no_block_stops_the_worker_unless_it_may_be_skipped():
    rig = Rig()
    rig.blocks.append(message(0, b"stray"))
    rig.produce(trips(10))
    with pytest.raises(TreewireError, match=r"Offset 0 of blocks\[0\].*--skip-lost"):
        rig.settle()
    rig.rules = Rules(skip_lost=True)
    rig.settle()
    assert rig.latest()["records"] == 10
