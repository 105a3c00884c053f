"""Restore points, rollbacks, loads and pauses, without a broker."""

import asyncio
import copy
import itertools
import json
from types import SimpleNamespace

import pytest

from stream_app.cli.moments import Moment, local_time
from stream_app.errors import InputError
from stream_app.job.history import pause
from stream_app.job.history.thinning import MOST_POINTS, surplus
from stream_app.job.labels.policy import LabelPolicy
from stream_app.job.rebuild.managed import Windows
from stream_app.job.shards.shard import Rules
from stream_app.learner.settings import LearnerSettings
from stream_app.models.model_file import encode_models
from stream_app.models.stream import StreamModel
from stream_app.records.frames import to_batch
from stream_app.records.spec import RecordSpec
from stream_app.snapshots.health import spell_time
from tests.job.oracle import expected_tree, label, mixed_stream, question, tree_of, trips
from tests.job.rig import Crash, MemoryTable, Rig

HOUR = 3_600_000
GOOD, LATER = trips(600), trips(300, seed=2)
BAD = [record | {"target": 60 * record["target"]} for record in trips(200, seed=1)]


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    monkeypatch.setattr(pause, "SEGMENT_ROWS", 64)


def an_hour_later(rig, shard=None):
    rig.now += HOUR
    shard = rig.settle(shard)
    asyncio.run(shard.keep_history(seconds=60))
    return shard


def roll_back(rig, version):
    point = Moment("version", version).point_in("default", rig.history())
    rig.command("rollback", file=rig.file_of(point))


def file_of(records, **settings):
    model = StreamModel("elsewhere", LearnerSettings(**settings))
    model.learn(to_batch(*([each[part] for each in records] for part in ("features", "target"))))
    return encode_models({"elsewhere": model.save()})


def said(rig):
    return rig.history().outcomes[-1].text


def after_a_bad_hour():
    rig = Rig()
    rig.produce(GOOD)
    an_hour_later(rig)
    rig.produce(BAD)
    rig.settle()
    return rig


def test_a_rollback_forgets_the_bad_records_under_a_higher_version():
    rig = after_a_bad_hour()
    roll_back(rig, 700)
    rig.produce(LATER)
    rig.settle()
    assert tree_of(rig.latest()) == expected_tree(GOOD + LATER)
    assert rig.latest()["version"] == 800 + 1 + 300
    assert "forgot 200 records" in said(rig)
    assert rig.latest()["events"][-1]["kind"] == "rollback"


def test_a_rollback_can_be_undone():
    rig = after_a_bad_hour()
    roll_back(rig, 600)
    rig.produce(LATER[:30])
    rig.settle()
    roll_back(rig, rig.history().outcomes[-1].kept)
    rig.settle()
    assert tree_of(rig.latest()) == expected_tree(GOOD + BAD)
    assert "forgot 30 records and regained 200" in said(rig)


def test_a_moment_after_a_rollback_never_gives_the_model_that_was_taken_back():
    rig = after_a_bad_hour()
    roll_back(rig, 600)
    rig.produce(LATER)
    rig.settle()
    history = rig.history()
    assert Moment("version", 900).point_in("default", history).records == 600
    del history.entries[history.points[-1].key]  # as thinning may do
    with pytest.raises(InputError, match="no restore point between its rollback"):
        Moment("version", 900).point_in("default", history)


def test_a_restore_points_time_as_it_is_printed_chooses_it():
    rig = Rig()
    rig.now = 1_700_000_000_123
    for _ in range(3):
        rig.produce(GOOD[:50])
        an_hour_later(rig)
    for point in (history := rig.history()).points:
        assert Moment.parse(local_time(point.time)).point_in("default", history) == point
    with pytest.raises(InputError, match="Its oldest is version 50"):
        Moment.parse("2001-01-01").point_in("default", history)


@pytest.mark.parametrize("text", ["yesterday", "", "-3", "2999-01-01", "1e3"])
def test_what_is_no_moment_in_the_past_is_refused(text):
    with pytest.raises(InputError, match=r"not a version|in the future"):
        Moment.parse(text)


def test_a_deleted_model_can_be_brought_back_for_a_week_and_then_nothing_is_left():
    rig = after_a_bad_hour()
    rig.delete("default")
    rig.settle()
    roll_back(rig, 800)
    rig.settle()
    assert tree_of(rig.latest()) == expected_tree(GOOD + BAD)
    rig.delete("default")
    an_hour_later(rig)
    assert rig.pieces()
    rig.now += 7 * 24 * HOUR
    an_hour_later(rig)
    assert not rig.pieces() and not rig.history().entries


@pytest.mark.parametrize("boost", [False, True])
def test_a_loaded_model_goes_on_as_if_the_worker_had_learned_it_all(boost):
    rig, whole = Rig(boost=boost), Rig(boost=boost)
    rig.command("load", file=file_of(GOOD, boost=boost))
    rig.produce(LATER)
    whole.produce(GOOD + LATER)
    for each in (rig, whole):
        each.settle()
    assert rig.latest()["version"] == 900
    found, wanted = (
        {key: json.loads(v) for key, v, _ in each.sent["snapshots"]} for each in (rig, whole)
    )
    assert len(found) == 1 + boost
    assert [*map(tree_of, found.values())] == [*map(tree_of, wanted.values())]


def test_a_model_that_cannot_be_used_is_refused_and_changes_nothing():
    rig = Rig(spec=RecordSpec(targets=("minutes",)))
    rig.produce([each["features"] | {"minutes": each["target"]} for each in GOOD])
    rig.settle()
    before = rig.latest()
    for file, why in [
        (file_of(GOOD), "the workers' --target is 'minutes'"),
        (file_of(GOOD)[:-9], "cut short"),
        (encode_models({"m": {"tree": b"x"}}), "cannot be opened"),
    ]:
        rig.command("load", file=file)
        rig.settle()
        assert why in said(rig) and not rig.history().outcomes[-1].done
    assert rig.latest() == before


def test_a_command_for_a_model_that_does_not_exist_is_refused():
    rig = after_a_bad_hour()
    rig.command("pause", "x")
    assert list(rig.settle().handles) == ["default"]
    (outcome,) = rig.history("x").outcomes
    assert not outcome.done and "no such model" in outcome.text


def test_pausing_or_resuming_twice_does_no_harm():
    rig = Rig()
    for action in ("pause", "pause", "resume", "resume"):
        rig.produce(GOOD[len(rig.input) :][:150])
        rig.command(action)
    rig.settle()
    assert tree_of(rig.latest()) == expected_tree(GOOD)
    assert [event["kind"] for event in rig.latest()["events"]] == ["pause", "resume"]


@pytest.mark.parametrize("leave_out", [False, True])
@pytest.mark.parametrize("memory", [1, 10**9])
def test_the_records_of_a_pause_are_learned_afterwards_or_left_out(leave_out, memory):
    rig = Rig(rules=Rules(model_memory=memory))
    rig.produce(GOOD)
    rig.command("pause")
    rig.produce(BAD, per_fetch=30)
    shard = rig.settle(per_fetch=2)
    assert (rig.latest()["records"], rig.latest()["paused"]) == (600, True)
    rig.command("resume", leave_out=leave_out)
    rig.produce(LATER)
    rig.settle(shard if memory > 1 else None)
    assert tree_of(rig.latest()) == expected_tree(GOOD + ([] if leave_out else BAD) + LATER)
    assert "the 200 records of the pause" in said(rig)
    assert not any(b"paused" in key for key in rig.table.entries)


def test_a_long_pause_takes_no_memory_and_writes_each_record_once():
    rig = Rig()
    rig.produce(GOOD)
    rig.command("pause")
    shard, sizes = rig.settle(), []
    for _ in range(10):
        rig.produce(BAD)
        rig.table.log.clear()
        rig.settle(shard)
        sizes.append(sum(len(value or b"") for key, value in rig.table.log if b"paused" in key))
    assert sizes[-1] < 1.5 * sizes[0]
    held = shard.handles["default"].managed._pause._full.values()
    assert {type(part).__name__ for part in held} == {"_StoredPart"}


def test_a_paused_model_answers_and_pairs_labels_and_loses_none():
    rig = Rig(label_wait=1000)
    rig.produce(GOOD)
    rig.command("pause")
    rig.produce([question(id_, record) for id_, record in enumerate(LATER)])
    rig.produce([label(id_, record) for id_, record in enumerate(LATER[:200])])
    rig.settle()
    assert [answer["version"] for answer in rig.predictions()] == [601] * 300
    rig.command("resume")
    rig.produce([label(id_, record) for id_, record in enumerate(LATER) if id_ >= 200])
    rig.settle()

    unpaused = Rig(label_wait=1000)
    unpaused.produce([*GOOD, *(question(*each) for each in enumerate(LATER))])
    unpaused.produce([label(*each) for each in enumerate(LATER)])
    unpaused.settle()
    assert tree_of(rig.latest()) == tree_of(unpaused.latest())
    assert not rig.dead_letters()


@pytest.mark.parametrize("paused", [False, True])
def test_labels_are_not_scored_by_the_answers_of_a_model_that_was_taken_back(paused):
    rig = Rig(label_wait=1000)
    rig.produce(GOOD)
    an_hour_later(rig)
    rig.produce([*BAD * 3, *(question(*each) for each in enumerate(LATER))])
    labels = [label(*each) for each in enumerate(LATER)]
    if paused:
        rig.command("pause")
        rig.produce(labels)
    roll_back(rig, 600)
    rig.settle()
    rig.command("resume") if paused else rig.produce(labels)
    rig.settle()
    assert tree_of(rig.latest()) == expected_tree(GOOD + LATER)


def test_a_rollback_mends_a_model_that_was_set_aside(monkeypatch):
    rig = after_a_bad_hour()
    with monkeypatch.context() as patch:
        patch.setattr(StreamModel, "learn", lambda *_, **__: 1 / 0)
        rig.produce(BAD[:5])
        roll_back(rig, 600)
        rig.settle()
    rig.produce(LATER)
    rig.settle()
    assert len(rig.dead_letters()) == 5
    assert tree_of(rig.latest()) == expected_tree(GOOD + LATER)


def test_the_id3_window_pauses_and_goes_back_with_the_model():
    rig = after_a_bad_hour()
    rig.command("pause")
    roll_back(rig, 600)
    rig.produce(BAD)
    rig.command("resume", leave_out=True)
    rig.factory = Windows(1000, 2, (), None, LabelPolicy()).factory
    rig.settle(rig.open(MemoryTable()))
    key, value, _ = rig.sent["snapshots"][-1]
    assert key == b"id3/default" and json.loads(value)["records"] == 600


def steered(label_wait, default):
    """Every command, among questions and labels, with waits that end in between."""
    rig, stream = Rig(label_wait, default), mixed_stream(420, seed=3)
    times = iter(range(rig.now, rig.now + 10**7, 1000))
    commands = [("pause", None), ("rollback", file_of(GOOD[:99])), ("resume", None)]
    commands += [("save", None), ("delete", None), ("load", file_of(GOOD[:50]))]
    for step, (action, file) in enumerate(commands):
        some = stream[110 * step : 110 * (step + 1)] + trips(30, models=["other"])
        rig.produce(some, 40, [next(times) for _ in some])
        rig.command(action, file=file)
    rig.produce(some := stream[660:], 40, [next(times) for _ in some])
    return rig


def results(rig):
    answers = {json.dumps(answer) for answer in rig.predictions()}
    latest = rig.latest()
    return (
        tree_of(latest),
        latest["version"],
        latest["time"],
        latest["events"],
        answers,
        rig.history().outcomes,
    )


@pytest.mark.parametrize(("label_wait", "default"), [(30, None), ("20s", {"target": 0})])
def test_what_commands_do_depends_on_the_order_of_the_blocks_alone(label_wait, default):
    whole, stepwise = steered(label_wait, default), steered(label_wait, default)
    whole.settle()
    for stop in range(1, len(blocks := stepwise.blocks) + 1):
        stepwise.blocks = blocks[:stop]
        stepwise.settle()
    assert results(stepwise) == results(whole)
    assert [outcome.done for outcome in whole.history().outcomes] == [True] * 6


@pytest.mark.parametrize("action", ["pause", "resume", "rollback", "delete"])
def test_a_crash_at_every_write_of_a_command_loses_and_repeats_nothing(action):
    start = Rig()
    start.produce(GOOD[:60])
    an_hour_later(start)
    if action == "resume":
        start.command("pause")
    start.produce(BAD[:70])
    start.settle()
    roll_back(start, 60) if action == "rollback" else start.command(action)
    start.produce(LATER[:20])

    def crashed(budget):
        rig = copy.copy(start)
        rig.table, rig.logs, rig.sent = copy.deepcopy((start.table, start.logs, start.sent))
        rig.table.budget = budget
        try:
            rig.settle()
        except Crash:
            rig.table.budget = float("inf")
            return an_hour_later(rig) and rig
        return None

    expected = None
    for budget in itertools.count():
        if not (rig := crashed(budget)):
            break
        expected = expected or results(rig)
        assert results(rig) == expected
        listed = {key for point in rig.history().points for key in point.piece_keys}
        assert rig.pieces().keys() == listed
    start.settle()
    assert budget > 5 and results(start) == expected


def test_only_a_model_that_has_changed_gets_a_restore_point_and_at_most_one_an_hour():
    rig = Rig()
    rig.produce(trips(100, models=["default", "quiet"]))
    shard = an_hour_later(rig)
    rig.produce(GOOD[:10])
    asyncio.run(rig.settle(shard).keep_history(60))
    assert [point.records for point in rig.history().points] == [50]
    an_hour_later(rig)
    assert [point.records for point in rig.history().points] == [50, 60]
    assert len(rig.history("quiet").points) == 1


def test_restore_points_that_an_old_owner_wrote_late_are_thinned_too():
    rig = Rig()
    rig.produce(GOOD[:10])
    owner, old_owner = an_hour_later(rig), rig.open(MemoryTable())
    for _ in range(12):
        for shard in (old_owner, owner):
            rig.produce(GOOD[:10])
            an_hour_later(rig, shard)
    points = rig.history().points
    assert len(points) == MOST_POINTS
    assert rig.pieces().keys() == {key for point in points for key in point.piece_keys}


@pytest.mark.parametrize("step", [HOUR // 6, HOUR, 7 * HOUR])
def test_thinning_reaches_back_a_week_with_ten_points_and_keeps_recent_ones_close(step):
    points = []
    for now in range(0, 24 * 24 * HOUR, step):
        points.append(SimpleNamespace(time=now, occasion=None))
        gone = surplus(points, now)
        points = [point for point in points if point not in gone]
        ages = [(now - point.time) / HOUR for point in points]
        assert len(points) <= MOST_POINTS and ages[-1] == 0
        assert min(now / HOUR, 7 * 24) <= ages[0] < 14 * 24
        # Going back to any moment of the last week goes at most a few times as far.
        for older, newer in itertools.pairwise(ages):
            assert older <= 6 * (newer + step / HOUR)


def test_a_snapshot_has_the_time_of_the_last_record_learned():
    rig = Rig()
    rig.produce([*GOOD[:3], {"features": {"km": 1}}], timestamps=[5000, 6000, 7500, 9000])
    rig.settle()
    assert rig.latest()["time"] == "1970-01-01T00:00:07.500Z"


@pytest.mark.parametrize("per_fetch", [77, 5000])
def test_its_own_events_and_its_history_have_the_time_of_their_record(per_fetch):
    rig, records = Rig(), trips(3000) + [r | {"target": -r["target"]} for r in trips(2000, seed=1)]
    rig.produce(records, per_fetch, timestamps=range(1, 5001))
    rig.settle(per_fetch=1)
    assert (events := rig.latest()["events"])
    assert [event["time"] for event in events] == [spell_time(event["records"]) for event in events]
    ends = [stretch["records"] for stretch in rig.latest()["metrics"]["history"]]
    assert rig.latest()["times"] == [[end, spell_time(end)] for end in ends]
