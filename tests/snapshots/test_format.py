import contextlib
import copy
import json
import random
from pathlib import Path

import jsonschema
import msgspec
import numpy as np
import pytest

from stream_app.errors import InputError, NewerFormatError
from stream_app.snapshots.format import Document
from stream_app.snapshots.snapshot import Snapshot
from stream_app.snapshots.text import draw_tree
from stream_app.web.dashboard.form import form_fields
from stream_app.web.dashboard.trees import node_views
from tests.snapshots.javascript import javascript_answers
from tests.snapshots.made_up import (
    ODD_TEXT,
    calibrated_trips,
    random_boosted,
    random_records,
    random_snapshot,
    trips,
)

DOCS = Path(__file__).parents[2] / "docs"
SCHEMA = json.loads((DOCS / "snapshot.schema.json").read_text())


@pytest.mark.parametrize("name", ["stream-regression", "stream-classification", "id3"])
def test_format_1_still_predicts_what_it_did(name):
    stored = json.loads((Path(__file__).parent / "format-1" / f"{name}.json").read_bytes())
    jsonschema.validate(stored["snapshot"], SCHEMA)
    snapshot = Snapshot.from_json(stored["snapshot"])
    assert list(map(snapshot.predict_one, stored["records"])) == stored["predictions"]


def test_the_schema_and_the_manual_name_every_field():
    page = (DOCS / "snapshots.md").read_text(encoding="utf-8")
    for name, shape in msgspec.json.schema(Document)["$defs"].items():
        assert set(shape["properties"]) == set(SCHEMA["$defs"][name]["properties"])
        assert [field for field in shape["properties"] if f"`{field}`" not in page] == []


def changed(path, value):
    damaged = holder = json.loads(calibrated_trips().to_json())
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return damaged


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"", "not a snapshot"),
        (b"\xff", "not a snapshot"),
        (None, "not a snapshot"),
        pytest.param(b'{"x":' + b"[" * 100_000, "not a snapshot", id="deep"),
        (b'{"km": 3}', "missing required field `format`"),
        (changed(["format"], 0), "format 0"),
        (changed(["format"], 1), "format 1 does not have its fields"),
        (changed(["outputs", 0, "calibration", "knots"], []), "rising knots"),
        (changed(["outputs", 0, "calibration", "knots"], [1, 1]), "rising knots"),
        (changed(["outputs", 0, "calibration", "above"], [1]), "a number per knot"),
        (changed(["inputs", 1, "margin"], [1, 2]), "a margin per output"),
        (changed(["nodes"], []), "no nodes"),
        (changed(["nodes", 2, "children"], [3, 0]), "does not come after"),
        (changed(["nodes", 2, "children"], [3, 5]), "does not come after"),
        (changed(["nodes", 0, "missing"], 3), "one tree"),
        (changed(["nodes", 0, "input"], -1), "names no input"),
        (changed(["nodes", 0, "cuts"], [1, 2]), "a cut between"),
        (changed(["nodes", 1, "terms"], [1]), "no numeric input"),
        (changed(["nodes", 1, "slopes"], [[]]), "slopes for each term"),
        (changed(["nodes", 1, "value"], [float("nan")]), r"nodes\[1\].value"),
        (changed(["inputs", 1, "effects", "Oslo"], []), "an effect per output"),
    ],
)
def test_damage_is_refused_by_name(value, cause):
    with pytest.raises(InputError, match=cause):
        Snapshot.from_json(value)


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(NewerFormatError, match=r"has format 9.*upgrade"):
        Snapshot.from_json(b'{"format": 9, "nodes": "anything"}')


def test_a_document_has_the_lowest_format_that_predicts_rightly():
    assert (trips().format, calibrated_trips().format) == (1, 2)


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


JUNK = [None, -1, 0, 1, 2, 7, 2**31, 2**70, 0.5, 1e30, "", "km", "hour", True, [], [0], [[]], {}]
FUZZ_ROUNDS = 800


def test_a_damaged_snapshot_is_refused_or_works_everywhere():
    rng, records = random.Random(0), random_records(0, 5)
    whole = [
        random_snapshot(seed, task, plain=plain, nodes=5, calibrated=not plain).to_json()
        for seed, task in enumerate(["regression", "classification"])
        for plain in (False, True)
    ]
    whole += [
        random_boosted(0, task, nodes=3, trees=2).to_json()
        for task in ("regression", "classification")
    ]
    accepted = 0
    for _ in range(FUZZ_ROUNDS):
        damaged = json.loads(rng.choice(whole))
        holder, key = rng.choice(list(places(damaged)))
        holder[key] = copy.deepcopy(rng.choice(JUNK))
        if rng.random() < 0.25:
            del holder[key]
        try:
            snapshot = Snapshot.from_json(damaged)
        except (InputError, NewerFormatError):
            continue
        accepted += 1
        # Plain Python raises at an index that the kernel would follow blindly.
        alone = [snapshot.explain(record).prediction for record in records]
        assert snapshot.predict(records).tolist() == alone
        assert draw_tree(snapshot)
        assert node_views(snapshot.document, next(iter(snapshot.targets), None))
        form_fields([snapshot.document])
        with contextlib.suppress(InputError):
            snapshot.export(rng.choice(["sql", "rules", "dot", "svg"]))
    assert FUZZ_ROUNDS / 10 < accepted < FUZZ_ROUNDS / 2


@pytest.mark.outside
@pytest.mark.filterwarnings("ignore::stream_app.errors.UnusedInputWarning")
def test_the_javascript_example_predicts_what_python_does(case):
    snapshot, records = case
    odd = [*ODD_TEXT, "20240506T0708", "constructor", 1e-5, 10001, True]
    records = records + [dict.fromkeys(snapshot.features, value) for value in odd]
    records += [x | {name: value} for x, value in zip(records, odd, strict=False) for name in x]
    records.append({"pickup": {"zone": 1.7e9 + 70}})
    jsonschema.validate(json.loads(snapshot.to_json()), SCHEMA)
    for record, answers in zip(records, javascript_answers(snapshot, records), strict=True):
        for target, answer in answers.items():
            prediction, interval, shares = (
                part[target] if len(snapshot.targets) > 1 and part else part
                for part in snapshot.answer_one(record)
            )
            assert answer["prediction"] == prediction, record
            assert answer.get("interval") == (interval and pytest.approx(list(interval)))
            np.testing.assert_allclose(answer.get("probabilities", []), [*(shares or {}).values()])
