"""Python, SQL and JavaScript read each value as the table of cases says."""

import json
from datetime import UTC, date, datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from stream_app.errors import InputError, UnusedInputWarning
from stream_app.records.spec import FeatureSpec
from stream_app.snapshots.format import Input, Node, Output
from stream_app.snapshots.snapshot import Snapshot
from tests.snapshots.javascript import javascript_answers
from tests.snapshots.made_up import document, trips

pytestmark = pytest.mark.filterwarnings("ignore::stream_app.errors.UnusedInputWarning")

MISSING = 0
TIME_SLOPES = {"hour": 1, "weekday": 100, "day": 1e3, "month": 1e5, "date": 1e7}
NUMBER = Input("v", "number", low=-1e12, high=1e12)
TIME = [Input("v", kind) for kind in TIME_SLOPES]


def category(name="v", **effects):
    return Input(name, "category", effects={key: [effect] for key, effect in effects.items()})


def echo(inputs, spec):
    """A leaf whose answer shows what was read: a number itself, a category's effect, or `at`."""
    terms = [index for index, source in enumerate(inputs) if source.kind != "category"]
    slopes = [TIME_SLOPES.get(inputs[term].kind, 1) for term in terms]
    leaf = Node(1, [0], terms=terms, centers=[0] * len(terms), slopes=[slopes])
    made = Snapshot(document(inputs=inputs, outputs=[Output("minutes")], nodes=[leaf]))
    return Snapshot.from_json(made.with_reading(spec).to_json())


def at(clock):
    time = datetime.fromisoformat(clock)
    hour, days = time.hour + time.minute / 60 + time.second / 3600, time.date() - date(1970, 1, 1)
    return float(
        np.dot([*TIME_SLOPES.values()], [hour, time.weekday(), time.day, time.month, days.days])
    )


def epoch(clock):
    return int(datetime.fromisoformat(clock).replace(tzinfo=UTC).timestamp())


class Case(NamedTuple):
    snapshot: Snapshot
    read_as: list
    """Pairs of a value and its answer."""
    column: str = "TEXT"


NINE = epoch("2024-02-13 21:00")
SPELLINGS = [
    *["2024-02-13T21:00Z", "2024-02-13T15:00-06:00", "2024-02-14 02:30:00.75+0530"],
    *["2024-02-13 21:00:00 UTC", "2024-02-13 22:00 +01", NINE, NINE + 0.5, str(NINE * 1000)],
    *[NINE * 10**3 + 999, NINE * 10**6, NINE * 10**9],
]
IDS = [str(10**18 + n) for n in range(1, 4)]
CASES = {
    "one instant": Case(
        echo([*TIME, NUMBER], FeatureSpec(time_zone="UTC", epochs=("v",))),
        [(each, at("2024-02-13 21:00")) for each in SPELLINGS]
        + [(250, 250), (9e10, 9e10), ("2024-02-13", at("2024-02-13")), (None, MISSING)]
        + [("2024-02-13+09:00", at("2024-02-13")), ("2024-02-13 10:00+24:00", MISSING)],
    ),
    "a zone's clock": Case(
        echo(TIME, FeatureSpec(time_zone="America/Chicago", epochs=("v",))),
        [(each, at("2024-02-13 15:00")) for each in SPELLINGS]
        + [
            ("2024-03-10T07:59:59Z", at("2024-03-10 01:59:59")),
            ("2024-03-10T08:00:00Z", at("2024-03-10 03:00")),
            (epoch("2085-07-01 03:00"), at("2085-06-30 22:00")),
            ("2024-07-01 08:30", at("2024-07-01 08:30")),
            ("0001-01-01T00:00Z", at("0001-01-01")),
        ],
    ),
    "named timestamps": Case(
        echo(TIME, FeatureSpec.of(timestamps=["v"], time_zone="Asia/Kolkata")),
        [
            (0, at("1970-01-01 05:30")),
            (-0.5, at("1970-01-01 05:29:59")),
            (1e30, MISSING),
            (epoch("1950-06-01") * 1000, at("1950-06-01 05:30")),
        ],
        "DOUBLE PRECISION",
    ),
    "as written": Case(
        echo(TIME, FeatureSpec()),
        [("2024-02-13T15:00-06:00", at("2024-02-13 15:00")), (NINE, MISSING)],
    ),
    "gaps": Case(
        echo([NUMBER, category(other=7)], FeatureSpec(missing=("-200", "other"))),
        [(-200, MISSING), ("-200.0", MISSING), ("other", MISSING), (-201, -201)],
    ),
    "decimal commas": Case(
        echo([NUMBER], FeatureSpec(missing=("-200",), conventions={"v": "comma"})),
        [
            ("1.500", 1500),
            ("1.500,25", 1500.25),
            ("-2,5 €", -2.5),
            ("1.5", 1.5),
            ("0.500", 0.5),
            ("1.5000", 1.5),
            ("12", 12),
            ("-200,0", MISSING),
            ("1,2,3", MISSING),
            ("x", MISSING),
        ],
    ),
    "numbers have no spelling": Case(
        echo([NUMBER], FeatureSpec(conventions={"v": "comma"})),
        [(1.125, 1.125), (1500, 1500)],
        "DOUBLE PRECISION",
    ),
    "grouped thousands": Case(
        echo([NUMBER], FeatureSpec(conventions={"v": "point"})),
        [("$1,500.25", 1500.25), ("1.500", 1.5), ("12%", 12), ("1,5", MISSING)],
    ),
    "day first": Case(
        echo(TIME, FeatureSpec(time_zone="UTC", conventions={"v": "day-first"})),
        [
            ("01/02/2024", at("2024-02-01")),
            ("1.2.2024 8:30", at("2024-02-01 08:30")),
            ("13-2-2024 18:30:05+01:00", at("2024-02-13 17:30:05")),
            ("02/13/2024", MISSING),
            ("2024-01-02", at("2024-01-02")),
        ],
    ),
    "month first": Case(
        echo(TIME, FeatureSpec(conventions={"v": "month-first"})),
        [("01/02/2024", at("2024-01-02")), ("2/13/2024", at("2024-02-13"))],
    ),
    "booleans asked as numbers": Case(
        echo([category(true=5, false=3)], FeatureSpec()),
        [(True, 5), (1, 5), ("1.0", 5), (0, 3), ("FALSE", 3), (2, MISSING)],
    ),
    "numbers asked as booleans": Case(
        echo([Input("v", "number", low=0, high=1)], FeatureSpec()),
        [(True, 1), (False, 0), (None, MISSING)],
        "BOOLEAN",
    ),
    "a quantity is no flag": Case(echo([NUMBER], FeatureSpec()), [(True, MISSING), (1, 1)]),
    "categorical flags": Case(
        echo([category(**{"0": 3, "1": 5})], FeatureSpec.of(["v"])),
        [(True, 5), (1, 5), (False, 3)],
    ),
    "long ids": Case(
        echo([category(**{id_: n for n, id_ in enumerate(IDS, 1)})], FeatureSpec.of(["v"])),
        [(id_, n) for n, id_ in enumerate(IDS, 1)],
        "BIGINT",
    ),
    "long ids that were learned rounded": Case(
        echo([category(**{str(10**18): 4})], FeatureSpec()), [(id_, 4) for id_ in IDS]
    ),
    "a set": Case(
        echo(
            [category('v["a"]', true=1), category('v["b\'"]', true=2), category('v["12"]', true=4)],
            FeatureSpec.of(),
        ),
        [(["a"], 1), (["b'", "a", "a", "new"], 3), (["12.0", None], 4), ([], 0), (None, 0)],
        "TEXT[]",
    ),
    "a set of numbers": Case(
        echo(
            [category('v["7"]', true=1), category(f'v["{2**40}"]', true=2)], FeatureSpec.of(["v"])
        ),
        [([7], 1), ([2**40, 7], 3), ([8], 0)],
        "BIGINT[]",
    ),
    "a vector": Case(
        echo([Input("v[#0]", "number"), Input("v[#2]", "number")], FeatureSpec.of()),
        [([0.5, 9.0, 2.25], 2.75), ([None, 9.0, 2.0], 2), ([4.0], 4), (None, 0)],
        "DOUBLE PRECISION[]",
    ),
}


@pytest.fixture(params=CASES)
def asked(request):
    snapshot, read_as, column = CASES[request.param]
    answers = pytest.approx([answer for _, answer in read_as], abs=1e-4, rel=1e-15)
    return snapshot, [{"v": value} for value, _ in read_as], answers, column


def test_python_reads_one_record_and_many(asked):
    snapshot, records, answers, _ = asked
    assert list(map(snapshot.predict_one, records)) == answers
    assert snapshot.predict(records).tolist() == answers


def test_sql_reads_columns(database, asked):
    snapshot, records, answers, column = asked
    values = [record["v"] for record in records]
    if column == "TEXT":
        values = [None if value is None else str(value) for value in values]
    elif column.endswith("[]") and database.dialect == "sqlite":
        values, column = list(map(json.dumps, values)), "TEXT"
    _, rows = database.predict(snapshot, [{"v": value} for value in values], {"v": column})
    assert [answer for (answer,) in rows] == answers


@pytest.mark.outside
def test_javascript_reads_records(asked):
    snapshot, records, answers, _ = asked
    assert [
        each["minutes"]["prediction"] for each in javascript_answers(snapshot, records)
    ] == answers


def test_only_a_reading_that_bears_on_the_inputs_raises_the_format():
    zoned = FeatureSpec.of(["gone"], ["ts"], "Europe/Oslo")
    assert trips().with_reading(zoned) == trips()
    assert echo(TIME, FeatureSpec.of(time_zone="as-written")).format == 1
    assert echo(TIME, zoned).format == echo([NUMBER], FeatureSpec(missing=("?",))).format == 3


@pytest.mark.parametrize("ask", [Snapshot.predict_one, lambda tree, x: tree.predict([x])])
@pytest.mark.parametrize(
    ("snapshot", "record", "cause"),
    [
        (CASES["month first"].snapshot, {"v": 45_000}, "learned times.*serial numbers"),
        (trips(), {"km": "15,000"}, "'km' holds categories, where the model learned numbers"),
        (trips(), {"KM": 3}, "No field is one of the model's features"),
        (CASES["a set"].snapshot, {"v": "a"}, "learned lists of categories"),
        (CASES["a vector"].snapshot, {"v": ["a"]}, "learned lists of numbers"),
    ],
)
def test_a_value_that_cannot_be_used_is_named(ask, snapshot, record, cause):
    with pytest.warns(UnusedInputWarning, match=cause):
        ask(snapshot, record)


@pytest.mark.filterwarnings("error")
def test_gaps_and_new_categories_need_no_word():
    records = [{"km": "NA", "city": "Atlantis", "other": [[]]}, {"km": None}, {}]
    assert trips().predict(records).tolist() == list(map(trips().predict_one, records))


def test_unread_names_each_field_that_is_not_used():
    unread = trips().unread({"km": "0955", "city": "Atlantis", "to": {"zone": 1}})
    assert list(unread) == ["km", "to.zone"]
    assert "leading zeros" in unread["km"]
    assert "an array" in trips().unread({"km": [1]})["km"]
    assert CASES["a set"].snapshot.unread({"v": ["new"]}) == {}


def test_the_wrong_table_is_refused():
    by_place = echo([Input("x0", "number"), Input("x1", "number")], FeatureSpec())
    assert by_place.predict(np.ones((1, 2))).tolist() == [2]
    assert by_place.predict(np.array([[1, 1, np.nan]])).tolist() == [2]
    for snapshot, table, cause in [
        (trips(), np.ones((3, 2)), "have no names.*'km'"),
        (trips(), [[3, "Oslo"]], "have no names"),
        (trips(), pd.DataFrame({"KM": [1], "town": ["Oslo"]}), "none of .* nearest column is 'KM'"),
        (by_place, np.ones((3, 3)), "has 3 columns, and the model reads 2"),
        (by_place, np.ones((3, 1)), "has 1 columns"),
        (by_place, pd.DataFrame({"a": [1], "b": [2]}), "none of the model's features"),
    ]:
        with pytest.raises(InputError, match=cause):
            snapshot.predict(table)
    with pytest.warns(UnusedInputWarning, match="lacks 'km'.*nearest column is 'KM'"):
        trips().predict(pd.DataFrame({"KM": [1], "city": ["Oslo"]}))


def test_a_split_on_a_member_reads_as_has_and_lacks():
    split = Node(2, [0], None, 'v["a"]', 0, groups=[["true"]], children=[1], other=2, missing=2)
    parts = {"inputs": [category('v["a"]')], "nodes": [split, Node(1, [1]), Node(1, [2])]}
    snapshot = Snapshot(document(outputs=[Output("minutes")], **parts)).with_reading(FeatureSpec())
    assert snapshot.features == ["v"]
    assert snapshot.explain({"v": ["a"]}).conditions == ['v has "a"']
    assert snapshot.explain({"v": ["b"]}).conditions == ['v lacks "a"']
