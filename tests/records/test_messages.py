import json
import random

import msgpack
import pytest

from stream_app.records import limits
from stream_app.records.formats import schemaless
from stream_app.records.messages import MessageReader
from stream_app.records.spec import RecordSpec

FLAT = RecordSpec(targets=("minutes",))
GOOD = {"km": 3.2, "minutes": 14.5}


def encoded(*records, encode=lambda record: json.dumps(record).encode()):
    return [r if r is None or isinstance(r, bytes) else encode(r) for r in records]


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize("encode", [lambda record: json.dumps(record).encode(), msgpack.packb])
def test_an_envelope_and_a_flat_record_say_the_same(encode, listed):
    features = {"km": 3.2, "to": {"city": "Oslo"}}
    envelope = {"features": features, "target": {"minutes": 14}, "model": "m", "id": 7, "weight": 2}
    flat = features | {"minutes": "14", "fleet": "m", "trip": 7, "w": 2, "secret": {"mail": "a@b"}}
    spec = RecordSpec(("minutes",), (), ("secret",), (), "fleet", "trip", "w")
    expected = {
        "at": (0, 0),
        "model": "m",
        "id": 7,
        "weight": 2,
        "features": {("km", "number"): 3.2, ("to.city", "category"): "Oslo"},
        "targets": {("minutes", "number"): 14},
    }
    for each, record in [
        (RecordSpec(), envelope),
        (spec, flat),
        (spec, envelope),
        (FLAT, envelope),
    ]:
        rows, refusals = MessageReader(each).read([encode(record)])
        assert (listed(rows), refusals) == ([expected], [])


def test_in_a_flat_record_no_name_is_special(listed):
    rows, _ = MessageReader(FLAT).read(
        encoded(GOOD | {"model": "x", "weight": -1, "minutes.lag": 2})
    )
    [row] = listed(rows)
    assert (row["model"], row["weight"]) == ("default", 1)
    assert {name for name, _ in row["features"]} == {"km", "model", "weight", "minutes.lag"}


@pytest.mark.parametrize(
    ("bad", "cause", "words"),
    [
        (None, "tombstone", "tombstone"),
        (b'{"km": ', "undecodable", "not valid JSON"),
        (b"\x82\xa1a", "undecodable", "not valid MessagePack"),
        (b"\xdd\xff\xff\xff\xff", "undecodable", "MessagePack"),
        (b'{"a": "\\ud800", "minutes": NaN}', "undecodable", "JSON"),
        (b"\0\0\0\0\1abc", "undecodable", "--schema-registry"),
        (b"[" * 100_000, "too_deep", "nests"),
        (b" " * (limits.MESSAGE_BYTES + 1), "too_large", "bytes"),
        ([0] * (limits.MESSAGE_RECORDS + 1), "too_large", "100,000 records"),
        (12, "not_an_object", "not 12"),
        ({"km": 1, "minuets": 3}, "no_target", "nearest field is 'minuets'"),
        ({"km": 1, "minutes": 1e200}, "no_target", "'minutes'"),
        (GOOD | {"w": -1}, "bad_weight", "not -1"),
        (GOOD | {"w": "heavy"}, "bad_weight", "'heavy'"),
        (GOOD | {"tags": [[1]]}, "bad_value", "'tags' holds a list with an array"),
        (GOOD | nested(limits.NESTING + 1), "too_deep", "16"),
        (GOOD | {"n" * 251: 1}, "too_long", "250 characters"),
        (GOOD | {"note": "x" * 10_001}, "too_long", "'note'"),
        (GOOD | {f"f{n}": n for n in range(2000)}, "too_many_features", "2,000"),
        (GOOD | {f"f{n}": "x" * 9000 for n in range(40)}, "too_large", "names and text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_refused_by_cause_and_its_neighbours_are_kept(bad, cause, words):
    reader = MessageReader(RecordSpec(targets=("minutes",), weight_field="w"))
    reader.read(encoded(*[GOOD] * 20))
    rows, [refusal] = reader.read(encoded(GOOD, bad, GOOD))
    assert rows.positions.tolist() == [0, 2]
    assert (refusal.position, refusal.cause) == (1, cause)
    assert words in refusal.message


def test_an_unknown_key_in_an_envelope_points_to_the_target_option():
    _, [refusal] = MessageReader(RecordSpec()).read(encoded(GOOD))
    assert refusal.cause == "unknown_key" and "--target" in refusal.message


def test_each_record_of_an_array_has_its_own_place():
    rows, [refusal] = MessageReader(FLAT).read(encoded(GOOD, [GOOD, {"km": 1}, GOOD], []))
    assert list(zip(rows.positions, rows.elements, strict=True)) == [(0, 0), (1, 0), (1, 2)]
    assert (refusal.position, refusal.element) == (1, 1)


def test_nan_as_python_writes_it_is_missing(listed):
    rows, _ = MessageReader(FLAT).read([b'{"a": NaN, "b": -Infinity, "c": 1e999, "minutes": 1}'])
    assert listed(rows)[0]["features"] == {}


def test_questions_are_kept_on_request_with_their_exact_ids():
    reader = MessageReader(RecordSpec(), keep_questions=True)
    rows, _ = reader.read(
        encoded({"features": {"km": 1}, "id": 2**60 + 1}, {"id": "a", "target": 1})
    )
    assert rows.ids == [2**60 + 1, "a"]
    assert rows.batch.targets.counts().tolist() == [0, 1]
    assert rows.batch.features.counts().tolist() == [1, 0]


def test_of_a_label_topic_only_the_label_is_read(listed):
    reader = MessageReader(RecordSpec(targets=("minutes",), id_field="trip"), keep_questions=True)
    values = encoded(GOOD | {"trip": 1, "tags": [1]}, GOOD, {"trip": 2})
    rows, refusals = reader.read(values, labels=True)
    assert [(row["id"], row["features"]) for row in listed(rows)] == [(1, {})]
    assert [refusal.cause for refusal in refusals] == ["no_id", "no_target"]


def test_the_key_can_name_the_model(listed):
    keys = [b"oslo", b'"oslo"', b'{"schema": null, "payload": {"id": 7}}', None, b"\xff"]
    reader = MessageReader(RecordSpec(targets=("minutes",), model_from_key=True))
    rows, refusals = reader.read(encoded(*[GOOD] * 5), keys)
    assert [row["model"] for row in listed(rows)] == ["oslo", "oslo", "7"]
    assert [refusal.cause for refusal in refusals] == ["no_model"] * 2


@pytest.mark.parametrize(
    ("spec", "record"),
    [
        (FLAT, lambda n: GOOD | {"city": "Oslo", "to": {"a": n or None}}),
        (FLAT, lambda n: {"features": {"km": n}, "target": {"minutes": n}}),
        (FLAT, lambda n: GOOD | {f"word {n}": 1}),
        (RecordSpec(), lambda n: {"features": {"km": n}, "target": n, "model": f"m{n}"}),
        (RecordSpec(), lambda n: {"features": {f"word {n}": 1}, "target": n}),
    ],
)
def test_regular_records_stop_taking_the_general_path(spec, record, monkeypatch):
    values = encoded(*map(record, range(50)))
    reader = MessageReader(spec)
    reader.read(values)
    general = []
    monkeypatch.setattr(schemaless, "decode", lambda value: general.append(value) or record(0))
    rows, _ = reader.read([*values, b"odd", *values])
    assert (len(rows), general) == (101, [b"odd"])


ODD = [None, True, 0, -1, 2.5, 2**60 + 1, 1e200, float("nan"), "", "7", "x", "2020-01-02", [1], {}]
SPECS = [
    RecordSpec(),
    RecordSpec(ignore=("b",), categorical=("a",)),
    RecordSpec(targets=("y",)),
    RecordSpec(("y", "n.z"), (), ("n",), ("a",), "m", "i", "w"),
    RecordSpec(targets=("y",), features=("a", "n"), model_field="m", id_field="i"),
]


def random_record(rng, enveloped, oddness, sparse=False):
    def spoil(record):
        for name in list(record):
            if rng.random() < oddness:
                del record[name]
            elif rng.random() < oddness:
                record[name] = rng.choice([*ODD, {"z": 1}])
        if rng.random() < oddness:
            record[rng.choice(["new", "n.z", "features", "target", "m"])] = rng.choice(ODD)
        return record

    features = {"a": rng.randrange(9), "b": rng.choice("pq"), "n": spoil({"z": rng.random()})}
    if sparse:
        features = {"a": 1, "b": "p"} | {f"k{rng.randrange(999)}": 1 for _ in range(4)}
    if not enveloped:
        return spoil(features | {"y": rng.random(), "m": rng.choice("uv"), "i": 5, "w": 0.5})
    target = spoil({"y": rng.random()}) if enveloped == "named" else rng.random()
    return spoil(
        {"features": spoil(features), "target": target, "model": "u", "id": 5, "weight": 2}
    )


@pytest.mark.parametrize("seed", range(90))
def test_the_fast_path_gives_exactly_what_the_general_path_gives(seed, listed):
    rng = random.Random(seed)
    spec, labels = SPECS[seed % 5], seed % 7 == 0
    enveloped = rng.choice([False, "named"] if spec.targets else ["bare", "named"])
    encode = rng.choice([lambda record: json.dumps(record).encode(), msgpack.packb])
    practised = MessageReader(spec, keep_questions=seed % 2 == 0)
    for oddness in (0, 0.02, 0.2, 0.2, 0.05):
        records = [random_record(rng, enveloped, oddness, sparse=seed % 3 == 0) for _ in range(40)]
        values = encoded(*records[4:], records[:4], encode=encode)
        fast = practised.read(values, labels=labels)
        general = MessageReader(spec, practised.keep_questions).read(values, labels=labels)
        assert (listed(fast[0]), fast[1]) == (listed(general[0]), general[1])


def test_damaged_messages_are_refused_or_read_but_never_raise():
    rng, reader = random.Random(0), MessageReader(SPECS[3])
    for _ in range(20):
        values = []
        for _ in range(200):
            encode = rng.choice([lambda record: json.dumps(record).encode(), msgpack.packb])
            value = bytearray(encode(random_record(rng, rng.choice([False, "named"]), 0.05)))
            value[rng.randrange(len(value))] = rng.randrange(256)
            values.append(bytes(value))
        rows, refusals = reader.read(values)
        assert {*rows.positions.tolist(), *(r.position for r in refusals)} == set(range(200))
