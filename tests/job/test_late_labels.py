import json
import random

import pytest

from stream_app.errors import InputError, NewerFormatError
from stream_app.job.labels.pairing import Pairing
from stream_app.job.runtime import retries
from stream_app.snapshots.snapshot import Snapshot
from tests.job.oracle import tree_of, trips
from tests.job.rig import Rig


def question(id_, record):
    return {"id": id_, "features": record["features"]}


def label(id_, record):
    return {"id": id_, "target": record["target"]}


def mixed_stream(count, seed):
    """Questions and labels in any order, some of them repeated or alone, among plain records."""
    chance, timed = random.Random(seed), []
    for row, record in enumerate(trips(count, seed)):
        id_ = chance.choice([row, row, row, f"trip-{row}", row // 20])
        if chance.random() < 0.15:
            timed.append((row, record))
            continue
        if chance.random() < 0.95:
            timed.append((row, question(id_, record)))
        if chance.random() < 0.9:
            timed.append((row + chance.uniform(-10, 40), label(str(id_), record)))
    return [record for _, record in sorted(timed, key=lambda each: each[0])]


def obvious_pairing(stream, wait):
    """The offsets of the records learned, of expired questions and of unmatched labels."""
    waiting, alone, learned = {}, set(), []
    for offset, record in enumerate(stream):
        if "id" not in record:
            learned.append(offset)
            continue
        is_label, id_ = "target" in record, str(record["id"])
        partner = waiting.get((not is_label, id_))
        if partner is not None and offset - partner <= wait:
            alone.remove(waiting.pop((not is_label, id_)))
            learned.append(offset)
        else:
            waiting[is_label, id_] = offset
            alone.add(offset)
    over = sorted(offset for offset in alone if offset < len(stream) - wait)
    labels = [offset for offset in over if "target" in stream[offset]]
    return learned, sorted(set(over) - set(labels)), labels


def test_a_label_with_a_feature_of_its_own_is_remarked_on(caplog, monkeypatch):
    monkeypatch.setattr(retries, "_last_warned", {})
    (record,), rig = trips(1), Rig(label_wait=100)
    rig.produce([question(1, record), label(1, record) | {"features": {"done": "2024-01-01"}}])
    rig.settle()
    assert "--label-topic" in caplog.text


def test_a_question_is_answered_under_its_key_and_never_learned():
    rig, asked = Rig(label_wait=100), {"features": {"km": 5, "city": "Rome"}}
    rig.produce([asked, *trips(500), asked | {"id": "x"}])
    rig.settle()
    early, late = rig.predictions()
    where = {"model": "default", "topic": "records", "partition": 0}
    assert early == where | {"version": 0, "offset": 0, "prediction": None}
    assert late.items() >= (where | {"version": 500, "offset": 501, "id": "x"}).items()
    snapshot = Snapshot.from_json(rig.latest())
    assert late["prediction"] == pytest.approx(snapshot.predict_one(asked["features"]), rel=1e-4)
    assert late["interval"][0] < late["prediction"] < late["interval"][1]
    assert [key for key, _, _ in rig.sent["predictions"]] == [b"key-0", b"key-501"]
    assert snapshot.records == 500


@pytest.mark.parametrize(("classes", "names"), [("ab", "ab"), ((False, True), ("false", "true"))])
def test_a_classification_is_answered_with_probabilities(classes, names):
    rig = Rig(label_wait=100)
    rig.produce([{"features": {"x": n % 2}, "target": classes[n % 2]} for n in range(600)])
    rig.produce([{"features": {"x": 1}}])
    rig.settle()
    (answer,) = rig.predictions()
    assert answer["prediction"] == classes[1] and answer["probabilities"].keys() == set(names)
    assert answer["probabilities"][names[1]] > 0.8


def test_several_targets_are_answered_by_name():
    rig = Rig(label_wait=100)
    rig.produce([{"features": {"x": n}, "target": {"a": 1, "b": 20}} for n in range(50)])
    rig.produce([{"features": {"x": 1}}])
    rig.settle()
    (answer,) = rig.predictions()
    assert answer["prediction"] == pytest.approx({"a": 1, "b": 20})
    assert answer["interval"].keys() == {"a", "b"}


def test_a_pair_is_scored_by_the_prediction_that_was_given():
    records, rig = trips(1000), Rig(label_wait=5000)
    rig.produce(records[:20])
    shard = rig.settle()
    before = rig.latest()["metrics"]
    rig.produce([question(*each) for each in enumerate(records[20:])])
    rig.produce([label(*each) for each in enumerate(records[20:])])
    rig.settle(shard)
    pairs = zip(rig.predictions(), records[20:], strict=True)
    errors = sum(abs(answer["prediction"] - record["target"]) for answer, record in pairs)
    after = rig.latest()["metrics"]
    assert after["records"] == before["records"] + 980
    total = after["mae"] * after["records"] - before["mae"] * before["records"]
    assert total == pytest.approx(errors, rel=1e-3)


@pytest.mark.parametrize("seed", [0, 1])
def test_pairing_depends_on_the_order_of_records_alone(seed):
    stream, wait = mixed_stream(300, seed), 50
    learned, expired, unmatched = obvious_pairing(stream, wait)
    assert expired and unmatched

    whole, restarted = Rig(label_wait=wait), Rig(label_wait=wait)
    whole.produce(stream)
    whole.settle()
    for start in range(0, len(stream), 61):
        restarted.produce(stream[start : start + 61], per_fetch=7)
        restarted.settle(per_fetch=2)

    for rig in (whole, restarted):
        assert rig.latest()["records"] == len(learned)
        assert rig.latest()["metrics"]["expired"] == len(expired)
        assert [json.loads(each.value) for each in rig.dead_letters()] == [
            stream[n] for n in unmatched
        ]
    assert tree_of(whole.latest()) == tree_of(restarted.latest())
    answers = [[each["prediction"] for each in rig.predictions()] for rig in (whole, restarted)]
    assert answers[0] == answers[1] and len(answers[0]) == sum("target" not in r for r in stream)


def test_a_label_that_the_model_refuses_is_the_dead_letter_whichever_came_first():
    rig, bad = Rig(label_wait=100), [{"id": n, "target": "late"} for n in (1, 2)]
    rig.produce([*trips(5), bad[0], {"id": 1, "features": {"km": 1}}])
    rig.produce([{"id": 2, "features": {"km": 1}}, bad[1]])
    rig.settle()
    assert [json.loads(each.value) for each in rig.dead_letters()] == bad


def test_questions_that_never_get_labels_take_bounded_memory():
    rig, sizes = Rig(label_wait=200), []
    shard = rig.open()
    for start in range(0, 4000, 100):
        rig.produce([{"id": n, "features": {"name": f"n{n}"}} for n in range(start, start + 100)])
        rig.learn(shard)
        sizes.append(rig.cache.size)
    assert max(sizes[20:]) <= max(sizes[:20])


def test_damaged_waiting_records_are_a_clear_error_or_harmless():
    rig, chance = Rig(label_wait=500), random.Random(3)
    rig.produce(mixed_stream(12, 0))
    rig.settle()
    (saved,) = [value for key, value in rig.table.entries.items() if b"/waiting/" in key]
    refused = 0
    for _ in range(500):
        damaged = bytearray(saved)
        damaged[chance.randrange(len(saved))] = chance.randrange(256)
        try:
            Pairing.load(bytes(damaged), wait=1).expire()
        except (InputError, NewerFormatError):
            refused += 1
    assert refused > 50
