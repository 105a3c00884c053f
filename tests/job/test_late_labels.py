import json

import pytest

from stream_app.job.labels import storage
from stream_app.job.labels.index import MOST_EVENTS
from stream_app.job.runtime import retries
from stream_app.learner.settings import LearnerSettings
from stream_app.models.stream import StreamModel
from stream_app.records.frames import to_batch
from stream_app.snapshots.snapshot import Snapshot
from tests.job.oracle import label, mixed_stream, question, tree_of, trips
from tests.job.rig import Rig


def obvious_run(stream, wait, default):
    """A record at a time: the model, each answer's version and prediction, and what was left."""
    model, waiting, latest = StreamModel("default", LearnerSettings()), [], {}
    answers, expired, unmatched = [], 0, []

    def learn(half, target):
        model.learn(to_batch([half["features"]], [target]), given=half.get("given"))

    for offset, record in enumerate([*stream, None]):
        while waiting and waiting[0]["offset"] < offset - wait:
            half = waiting.pop(0)
            if latest.get(half["id"]) is half:
                del latest[half["id"]]
            if "features" not in half:
                unmatched.append(stream[half["offset"]])
            elif default is None:
                expired += 1
            else:
                learn(half, half.get("label", default))
        if record is None:
            return model, answers, expired, unmatched
        if "id" not in record:
            learn(record, record["target"])
            continue
        half = record | {"id": str(record["id"]), "offset": offset}
        if "features" in half:
            said = model.answer(to_batch([half["features"]]))
            answers.append((model.records + expired, said.predictions.get("target", [None])[0]))
            half["given"] = said.records
        other = latest.get(half["id"])
        if other is None or ("features" in other) == ("features" in half):
            if other and "target" in half and default is not None:
                waiting.remove(other)
            latest[half["id"]] = half
            waiting.append(half)
            continue
        asked, labelled = (half, other) if "features" in half else (other, half)
        if default is None or other is labelled:
            waiting.remove(other)
        if default is None:
            del latest[half["id"]]
            learn(asked, labelled["target"])
        else:
            asked["label"], latest[half["id"]] = labelled["target"], asked
            waiting += [asked] if asked is half else []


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


@pytest.mark.parametrize("default", [None, 7.0])
@pytest.mark.parametrize("seed", [0, 1])
def test_pairs_answers_and_versions_depend_on_the_order_of_records_alone(
    seed, default, monkeypatch
):
    monkeypatch.setattr(storage, "SEGMENT_SERIALS", 16)
    stream, wait = mixed_stream(600, seed), 50
    model, answers, expired, unmatched = obvious_run(stream, wait, default)
    assert unmatched and (expired or default)

    whole, restarted = (Rig(wait, default and {"target": default}) for _ in range(2))
    whole.produce(stream)
    whole.settle()
    for start in range(0, len(stream), 23):
        restarted.produce(stream[start : start + 23], per_fetch=7)
        restarted.settle(per_fetch=2)

    assert whole.latest()["warnings"] == restarted.latest()["warnings"]
    expected = tree_of(json.loads(model.snapshot().to_json()))
    for rig in (whole, restarted):
        tree = tree_of(rig.latest())
        assert tree["metrics"].pop("expired", 0) == expired and tree == expected
        assert [json.loads(each.value) for each in rig.dead_letters()] == unmatched
        assert [(each["version"], each["prediction"]) for each in rig.predictions()] == answers


def test_more_waits_than_fit_in_one_step_end_at_once():
    rig, size = Rig("1h", {"target": 0}), MOST_EVENTS + 5000
    arrays = [[{"id": n + k, "features": {"x": k}} for k in range(8)] for n in range(0, size, 8)]
    rig.produce(arrays, timestamps=[1000] * len(arrays), per_fetch=10**6)
    rig.produce([{"features": {}}] * 200, timestamps=[10**8] * 200)
    rig.settle()
    assert rig.latest()["records"] == size and len(rig.predictions()) == size + 200


def test_a_label_that_leaves_a_target_out_gets_its_default():
    rig = Rig(2, {"clicked": 0, "spent": 0})
    for n in range(300):
        rig.produce([{"id": n, "features": {}}, {"id": n, "target": {"clicked": 1}}])
    rig.produce([{"features": {}}] * 3)
    rig.settle()
    assert rig.predictions()[-1]["prediction"] == pytest.approx(
        {"clicked": 1, "spent": 0}, abs=0.01
    )


@pytest.mark.parametrize(("default", "given", "said"), [(0, True, 1), (False, 1, True)])
def test_a_yes_is_read_in_the_type_of_the_default_label(default, given, said):
    rig = Rig(2, {"target": default})
    rig.produce(
        [
            [{"id": n, "features": {"x": n % 2}}, *[{"id": n, "target": given}] * (n % 2)]
            for n in range(2000)
        ]
    )
    rig.settle()
    last = rig.predictions()[-1]
    assert last["prediction"] == pytest.approx(said, abs=0.1) and not rig.dead_letters()
    assert last.get("probabilities", {}).keys() == ({"true", "false"} if said is True else set())


def test_labels_for_a_target_without_a_default_are_remarked_on(caplog, monkeypatch):
    monkeypatch.setattr(retries, "_last_warned", {})
    rig = Rig(1, {"target": 0})
    rig.produce([{"id": 1, "features": {}}, {"id": 1, "target": {"clicked": 1}}])
    rig.settle()
    assert "'clicked', for which --default-label has no value" in caplog.text


def test_a_question_whose_default_label_the_model_refuses_is_the_dead_letter():
    rig, asked = Rig(3, {"target": "none so far"}), {"id": 1, "features": {"km": 1}}
    rig.produce([*trips(2000), asked])
    rig.settle()
    rig.produce(trips(5))
    rig.settle()
    assert [json.loads(each.value) for each in rig.dead_letters()] == [asked]


def test_a_model_whose_records_mostly_expire_says_so_until_labels_come(caplog):
    rig, records = Rig(100), trips(6000)
    for n, record in enumerate(records[:1000]):
        rig.produce([[question(n, record), label(n, record)][: 1 + (n % 30 == 0)]])
    shard = rig.settle()
    assert "--default-label" in rig.latest()["warnings"][0] and "--default-label" in caplog.text
    rig.produce([[question(*each), label(*each)] for each in enumerate(records[1000:], 1000)])
    rig.settle(shard)
    assert not [each for each in rig.latest()["warnings"] if "--default-label" in each]


def test_a_model_that_never_gets_a_label_says_so_in_the_log(caplog, monkeypatch):
    monkeypatch.setattr(retries, "_last_warned", {})
    rig = Rig(100)
    rig.produce([question(*each) for each in enumerate(trips(300))])
    rig.settle()
    assert rig.latest() is None and "--default-label" in caplog.text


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


@pytest.mark.parametrize(("wait", "warns"), [(10, True), (100, False)])
def test_a_snapshot_warns_of_many_unmatched_labels_through_restarts(wait, warns):
    records = []
    for n in range(400):
        records.append({"id": n, "features": {"x": n % 3}})
        records += [{"id": n - 30, "target": True}] * (n >= 30 and n % 10 == 0)
    rig = Rig(wait, {"target": False})
    for start in range(0, len(records), 110):
        rig.produce(records[start : start + 110])
        rig.settle()
    assert any("met no record" in each for each in rig.latest()["warnings"]) == warns
