"""Waits that are durations, and default labels."""

import asyncio
import json
import random

import numpy as np
import pytest

from stream_app.errors import InputError
from stream_app.job.labels.event_clock import EventClock
from stream_app.job.labels.policy import LabelPolicy, parse_default, parse_wait
from stream_app.job.rebuild.managed import Windows
from stream_app.job.shards.shard import Rules
from tests.job.oracle import mixed_stream, tree_of
from tests.job.rig import Rig

START, SECOND, MINUTE, HOUR = 1_700_000_000_000, 1000, 60_000, 3_600_000


def asked(id_, **more):
    return {"id": id_, "features": {"x": id_ % 7}, **more}


def run(timed, wait, default=None, rig=None):
    """`timed` has the milliseconds since the start at which each record comes, in order."""
    rig = rig or Rig(wait, default)
    rig.produce([record for _, record in timed], timestamps=[START + int(t) for t, _ in timed])
    rig.settle()
    return rig


def in_order(timed):
    return sorted(timed, key=lambda each: each[0])


def each_second(count, delay):
    questions = [(n * SECOND, asked(n)) for n in range(count)]
    return in_order(
        questions + [(n * SECOND + delay, {"id": n, "target": n}) for n in range(count)]
    )


@pytest.mark.parametrize(("delay", "pairs"), [(10 * MINUTE, 3000), (10 * MINUTE + 9 * SECOND, 0)])
def test_a_label_counts_if_it_comes_within_the_wait(delay, pairs):
    filler = [(n * SECOND, {"features": {}, "target": 0}) for n in range(5000)]
    rig = run(in_order(each_second(3000, delay) + filler), "10m")
    assert rig.latest()["records"] == 5000 + pairs
    assert rig.latest()["metrics"].get("expired", 0) == len(rig.dead_letters()) == 3000 - pairs


def test_the_first_records_after_a_quiet_night_wait_their_whole_time():
    day = each_second(3000, 9 * MINUTE)
    next_day = [(t + 24 * HOUR, record | {"id": record["id"] + 5000}) for t, record in day]
    assert run(day + next_day, "10m").latest()["records"] == 6000


@pytest.mark.parametrize("error", [50 * MINUTE, -50 * MINUTE, 10**12, -START])
@pytest.mark.parametrize(
    "is_wrong",
    [lambda n: n == 2000, lambda n: 2000 <= n < 2020, lambda n: n % 7 == 3],
    ids=["one", "burst", "every seventh"],
)
def test_a_wrong_clock_neither_ends_other_waits_nor_keeps_them_from_ending(is_wrong, error):
    timed = each_second(4000, 9 * MINUTE)
    timed = [each for each in timed if "features" in each[1] or each[1]["id"] % 2]
    rig = run([(t + error * is_wrong(n), r) for n, (t, r) in enumerate(timed)], "10m")
    assert rig.latest()["records"] == 2000 and not rig.dead_letters()
    assert 1950 <= rig.latest()["metrics"]["expired"] <= 2000


@pytest.mark.parametrize("error", [50 * MINUTE, -50 * MINUTE])
def test_labels_from_a_system_whose_clock_is_wrong_all_count(error):
    timed = each_second(4000, 9 * MINUTE)
    rig = run([(t + error * ("target" in record), record) for t, record in timed], "10m")
    assert rig.latest()["records"] == 4000


def test_waits_end_again_after_the_clock_was_carried_into_the_future():
    wrong = [(1000 * HOUR, {"features": {}, "target": 1})] * 50
    rig = run(wrong + [(n * SECOND, asked(n)) for n in range(3000)], "10m")
    assert 2350 <= rig.latest()["metrics"]["expired"] <= 2400


def test_the_clock_goes_on_from_a_saved_state_as_if_it_had_never_stopped():
    chance, whole, restarted = random.Random(0), Rig("1m"), Rig("1m")
    times = [
        START + 100 * n + chance.choice([0] * 5 + [HOUR, -HOUR]) + n // 900 * HOUR
        for n in range(3000)
    ]
    whole.produce([asked(n) for n in range(3000)], timestamps=times)
    for start in range(0, 3000, 101):
        saved, restarted._ingest.clock = restarted._ingest.clock.save(), EventClock(MINUTE)
        restarted._ingest.clock.restore(saved)
        restarted.produce([asked(0)] * len(times[start : start + 101]), timestamps=times[start:])
    assert restarted._ingest.clock.save() == whole._ingest.clock.save()


def test_a_quiet_models_waits_end_with_the_time_of_the_others():
    rig = run([(n, asked(n, model="quiet")) for n in range(20)], "1h", {"target": 3})
    assert rig.latest("quiet") is None
    run([(2 * HOUR + n, asked(n)) for n in range(20)], "1h", rig=rig)
    assert rig.latest("quiet")["records"] == 20


def test_a_tick_ends_the_waits_of_a_partition_that_gets_no_rows():
    rig = run([(n, asked(n)) for n in range(20)], "1h", {"target": 3})
    rig.produce([asked(0, model="elsewhere")] * 20, timestamps=[START + 2 * HOUR] * 20)
    rig.blocks[-2].value = rig.blocks[-1].value  # the rows went to another partition
    rig.settle()
    assert rig.latest()["records"] == 20 and len(rig.predictions()) == 20


@pytest.mark.parametrize("default", [None, {"target": 7}])
def test_answers_depend_on_neither_fetches_nor_restarts_nor_when_waits_were_ended(default):
    chance = random.Random(0)
    stream = [r | {"model": "ab"[n // 150 % 2]} for n, r in enumerate(mixed_stream(700, 0))]
    times = [
        START + n * SECOND + chance.choice([0] * 9 + [HOUR, -HOUR]) for n in range(len(stream))
    ]
    whole, restarted = Rig("50s", default), Rig("50s", default, Rules(model_memory=1))
    whole.produce(stream, timestamps=times, per_fetch=10**4)
    whole.settle()
    for start in range(0, len(stream), 31):
        restarted.produce(stream[start : start + 31], 7, times[start:])
        asyncio.run(restarted.settle(per_fetch=2).publish())
    by_offset = {"key": lambda answer: answer["offset"]}
    assert sorted(whole.predictions(), **by_offset) == sorted(restarted.predictions(), **by_offset)
    for model in "ab":
        assert tree_of(whole.latest(model)) == tree_of(restarted.latest(model))
        assert whole.latest(model)["version"] == restarted.latest(model)["version"]


def clicks(seconds_apart):
    """A twentieth are clicked, within a minute, and only clicks are reported."""
    chance, times = np.random.default_rng(0), np.cumsum(seconds_apart) * SECOND
    timed = [(t, asked(n)) for n, t in enumerate(times)]
    clicked = np.flatnonzero(chance.random(len(times)) < 0.05).tolist()
    return in_order(
        timed + [(times[n] + chance.random() * MINUTE, {"id": n, "target": 1}) for n in clicked]
    )


def test_early_positives_do_not_inflate_the_rate_at_the_start_or_when_traffic_changes():
    timed = clicks([1.0] * 6000 + [0.02] * 40_000 + [1.0] * 2000)
    rig = Rig("30m", {"target": 0})
    rig.factory, rates = Windows(2000, 0, (), None, LabelPolicy("30m", {"target": 0})).factory, []
    for start in range(0, len(timed), 3000):
        run(timed[start : start + 3000], "30m", rig=rig)
        rates.append(json.loads(rig.sent["snapshots"][-1][1])["nodes"][0]["value"][0])
    assert min(rates) > 0.03 and max(rates) < 0.07


def test_a_later_label_corrects_an_earlier_one_within_the_wait():
    timed = [(n * SECOND, asked(n)) for n in range(500)]
    for delay, target in [(MINUTE, 1), (2 * MINUTE, 5)]:
        timed += [(n * SECOND + delay, {"id": n, "target": target}) for n in range(500)]
    rig = run(in_order(timed) + [(HOUR, {"features": {"x": 1}})] * 50, "10m", {"target": 0})
    assert rig.latest()["records"] == 500 and not rig.dead_letters()
    assert rig.predictions()[-1]["prediction"] == pytest.approx(5)


def test_records_that_waited_by_count_go_on_waiting_by_time():
    before = run([(0, asked(n)) for n in range(20)], 1000)
    rig = Rig("1h")
    rig.table, rig.input, rig.blocks = before.table, before.input, before.blocks
    run([(5 * HOUR + n, {"id": n, "target": 1}) for n in range(10)], "1h", rig=rig)
    run([(7 * HOUR, {"features": {}})] * 20, "1h", rig=rig)
    assert (rig.latest()["records"], rig.latest()["metrics"]["expired"]) == (10, 10)


@pytest.mark.parametrize(("text", "duration"), [("3h", 3 * HOUR), ("1.5m", 90_000), ("250", None)])
def test_a_wait_is_a_duration_or_a_count(text, duration):
    assert LabelPolicy(parse_wait(text)).duration == duration


@pytest.mark.parametrize("text", ["0", "0s", "-1", "3 hours", "1.5", "", "10M", "99999d", "9" * 12])
def test_any_other_wait_is_refused(text):
    with pytest.raises(InputError):
        parse_wait(text)


def test_a_default_label_is_read_as_a_label_would_be():
    assert parse_default("false", ())["target"] is False
    assert parse_default("0", ("a", "b")) == {"a": 0, "b": 0}
    assert parse_default("no sale", ("a",)) == {"a": "no sale"}
    assert parse_default('{"a": 0, "b": 2}', ()) == {"a": 0, "b": 2}
    for text in ("", "null", "[1]", "{}", "NaN", '{"c": 1}'):
        with pytest.raises(InputError, match="--default-label"):
            parse_default(text, ("a",))
