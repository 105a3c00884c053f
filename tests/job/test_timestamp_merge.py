import random
import time
from dataclasses import replace

import numpy as np
import pytest

from stream_app.job.ingest import timestamp_merge
from stream_app.job.ingest.timestamp_merge import TimestampMerge
from stream_app.job.ports import Fetch, Partition
from tests.job.rig import fetch_of, message

TRIPS, LABELS = Partition("trips", 0), Partition("labels", 0)
HOUR = 3_600_000


@pytest.fixture(autouse=True)
def no_grace(monkeypatch):
    monkeypatch.setattr(timestamp_merge, "GRACE_SECONDS", 0)


def log_of(timestamps, value=b""):
    return [message(offset, value, timestamp=time) for offset, time in enumerate(timestamps)]


def merged(logs, per_fetch, forgetting=0.0):
    """Each message's partition and offset, in the order in which they are passed on."""
    merge, positions, passed, chance = (
        TimestampMerge(),
        dict.fromkeys(logs, 0),
        [],
        random.Random(0),
    )
    while any(positions[each] < len(logs[each]) for each in logs):
        for partition, start in merge.next_offsets(positions).items():
            stop = min(start + per_fetch[partition], len(logs[partition]))
            merge.add(fetch_of(logs[partition], start, stop, partition))
        fetches, order = merge.release(list(logs))
        for fetch in fetches:
            assert fetch.start == positions[fetch.partition]
            positions[fetch.partition] = fetch.stop
        released = [(fetch.partition, each.offset) for fetch in fetches for each in fetch.messages]
        passed += [released[place] for place in np.argsort(order.ranks)]
        if fetches and chance.random() < forgetting:
            merge = TimestampMerge()
    return passed


def by_timestamp(logs):
    keyed = [
        (each.timestamp, p != TRIPS, p, each.offset) for p, log in logs.items() for each in log
    ]
    return [(partition, offset) for *_, partition, offset in sorted(keyed)]


@pytest.mark.parametrize("value", [b"", b" " * 700_000], ids=["small", "arrays"])
def test_a_backlog_is_passed_on_by_timestamp_with_questions_first(value):
    logs = {TRIPS: log_of(range(1, 20_000, 2), value), LABELS: log_of(range(99, 30_000, 3), value)}
    assert merged(logs, {TRIPS: 300, LABELS: 4000}) == by_timestamp(logs)


def test_the_order_depends_on_neither_fetches_nor_restarts_whatever_the_timestamps():
    chance = random.Random(1)
    wild = lambda: chance.choice([0] * 20 + [3, -3, HOUR, -HOUR, 2**62])  # noqa: E731
    logs = {each: log_of(HOUR + n // 3 + wild() for n in range(15_000)) for each in (TRIPS, LABELS)}
    expected = merged(logs, {TRIPS: 15_000, LABELS: 15_000})
    assert merged(logs, {TRIPS: 700, LABELS: 2500}) == expected
    assert merged(logs, {TRIPS: 3100, LABELS: 900}, forgetting=0.5) == expected


@pytest.mark.parametrize("error", [HOUR, -HOUR, 3000])
@pytest.mark.parametrize(
    "wrong", [[5000], range(5000, 5200), range(0, 9990, 10)], ids=["one", "burst", "every tenth"]
)
def test_a_wrong_clock_moves_no_other_message_far(wrong, error):
    logs = {each: log_of(range(2 * HOUR, 2 * HOUR + 100_000, 10)) for each in (TRIPS, LABELS)}
    places = {each: place for place, each in enumerate(by_timestamp(logs))}
    for offset in wrong:
        logs[LABELS][offset].timestamp += error
    passed = merged(logs, {TRIPS: 1000, LABELS: 1000})
    farthest = max(abs(place - places[each]) for place, each in enumerate(passed))
    assert farthest <= (400 if len(wrong) == 200 else 4)


def test_an_empty_partition_holds_nothing_back_but_one_that_has_not_answered_does():
    merge = TimestampMerge()
    merge.add(fetch_of(log_of([1, 2]), 0, 2, LABELS))
    assert merge.release([TRIPS, LABELS])[0] == []
    merge.add(fetch_of([], 0, 0, TRIPS))
    assert [fetch.stop for fetch in merge.release([TRIPS, LABELS])[0]] == [2]


def test_offsets_without_messages_are_passed():
    merge = TimestampMerge()
    merge.add(Fetch(TRIPS, 0, 5, [], 5))
    assert [fetch.stop for fetch in merge.release([TRIPS])[0]] == [5]


def test_no_message_overtakes_a_partition_whose_broker_has_stopped_answering(monkeypatch):
    monkeypatch.setattr(timestamp_merge, "GRACE_SECONDS", 0)
    merge = TimestampMerge()
    merge.add(replace(fetch_of([], 0, 0, LABELS), as_of=time.monotonic() - 1))
    merge.add(fetch_of(log_of([10]), 0, 1, TRIPS))
    assert merge.release([TRIPS, LABELS])[0] == []

    merge.add(replace(fetch_of([], 0, 0, LABELS), as_of=time.monotonic()))
    assert [fetch.stop for fetch in merge.release([TRIPS, LABELS])[0]] == [1]


def test_a_live_message_waits_a_moment_for_an_earlier_one_of_another_partition(monkeypatch):
    monkeypatch.setattr(timestamp_merge, "GRACE_SECONDS", 1000)
    merge = TimestampMerge()
    merge.add(fetch_of([], 0, 0, LABELS))
    merge.add(fetch_of(log_of([10]), 0, 1, TRIPS))
    assert merge.release([TRIPS, LABELS])[0] == [] and merge.patience > 0
    merge.add(fetch_of(log_of([9, 11]), 0, 2, LABELS))
    fetches, order = merge.release([TRIPS, LABELS])
    assert order.timestamps.tolist() == [10, 9] and order.ranks.tolist() == [1, 0]
    assert [fetch.stop for fetch in fetches] == [1, 1]
