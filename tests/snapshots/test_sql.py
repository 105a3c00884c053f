import math
import random
from datetime import date, datetime

import pytest

from stream_app.errors import InputError
from stream_app.snapshots.format import Input, Node, Output
from stream_app.snapshots.outline import spell_class
from stream_app.snapshots.snapshot import Snapshot
from tests.snapshots.made_up import (
    INPUT_RANGES,
    ODD_TEXT,
    document,
    random_records,
    random_snapshot,
    trips,
)

NUMBER = "DOUBLE PRECISION"
TYPES = {name: NUMBER for name, kind in INPUT_RANGES if kind == "number"}
TYPES |= {"at": "TIMESTAMP", "city": "TEXT", "doors": "TEXT", "paid": "BOOLEAN", "zip": "TEXT"}


def assert_agrees(database, snapshot, records, types=TYPES, **options):
    names, rows = database.predict(snapshot, records, types, **options)
    assert names == snapshot.targets
    expected = snapshot.predict(records).reshape(len(records), -1).tolist()
    for record, row, answers in zip(records, rows, expected, strict=True):
        exact = snapshot.task == "classification"
        assert list(row) == (answers if exact else pytest.approx(answers, abs=1e-9, rel=0)), record
    assert len(set(rows)) > 1


def test_the_query_predicts_what_the_snapshot_does(database, case):
    assert_agrees(database, *case, table='Bob\'s "trips"')


@pytest.mark.filterwarnings("ignore::stream_app.errors.UnusedInputWarning")
def test_the_query_gives_the_snapshots_probabilities(database, case):
    snapshot, records = case
    if snapshot.task == "regression":
        with pytest.raises(InputError, match="no probabilities"):
            snapshot.export("sql", probabilities=True)
        return
    names, rows = database.predict(snapshot, records[:40], TYPES, probabilities=True)
    for record, row in zip(records, rows, strict=False):
        said, shares = snapshot.predict_one(record), snapshot.probabilities_one(record)
        if len(snapshot.targets) == 1:
            said, shares = ({snapshot.targets[0]: each} for each in (said, shares))
        said |= {
            f"{target}_{spell_class(label)}": pytest.approx(own[label], abs=1e-9)
            for target, own in shares.items()
            for label in sorted(own)
        }
        assert list(zip(names, row, strict=True)) == list(said.items())


@pytest.mark.outside
@pytest.mark.parametrize(
    "size",
    [
        {"nodes": 4095, "shape": "balanced"},
        {"nodes": 129, "shape": "deep"},
        {"nodes": 8000, "plain": True, "task": "classification"},
    ],
    ids=["wide", "deep", "id3"],
)
def test_the_largest_trees_run(database, size):
    assert_agrees(database, random_snapshot(9, **size), random_records(10, 200))


@pytest.mark.filterwarnings("ignore::stream_app.errors.UnusedInputWarning")
def test_text_columns_are_typed_as_records_are(database):
    records = [dict.fromkeys(TYPES, text) for text in ODD_TEXT]
    records += [
        x | {name: t}
        for x, t in zip(random_records(1, 99), ODD_TEXT, strict=False)
        for name in ("city", "zip")
    ]
    records = [{name: x if x is None else str(x) for name, x in r.items()} for r in records]
    assert_agrees(database, random_snapshot(11, nodes=200), records, dict.fromkeys(TYPES, "TEXT"))


def test_columns_of_the_databases_own_types_are_read(database):
    days = [date(2024, 2, 29), date(1969, 12, 28), None, date(1970, 1, 1), date(1970, 3, 9)]
    numbers = [math.inf, -math.inf, math.nan, 1e200, 5e-324]
    records = [
        {"at": day and day.isoformat(), "km": km, "zip": 10001 + place % 2, "doors": place}
        for place, (day, km) in enumerate(zip(days, numbers, strict=True))
    ]
    types = TYPES | {"at": "DATE", "zip": "INTEGER", "doors": "DECIMAL(5, 2)"}
    assert_agrees(database, random_snapshot(12, nodes=200), records, types)


def steps(source, **split):
    """A root whose children answer with their own number."""
    children = list(range(1, len(split.get("groups") or [*split["cuts"], None]) + 1))
    root = Node(1, [0], None, source.name, 0, children=children, **split)
    nodes = [root, *(Node(1, [child]) for child in children)]
    return Snapshot(document(inputs=[source], outputs=[Output("minutes")], nodes=nodes))


def test_a_value_on_a_cut_goes_left_to_the_last_bit(database):
    rng = random.Random(13)
    misread_by_sqlite = [27.415991, 4.2473109, 48.683643]
    cuts = sorted(misread_by_sqlite + [rng.lognormvariate(0, 9) for _ in range(50)])
    records = [{"km": x} for cut in cuts for x in (cut, math.nextafter(cut, math.inf))]
    assert_agrees(database, steps(Input("km", "number"), cuts=cuts), records, {"km": NUMBER})


def test_a_second_on_a_cut_of_the_clock_goes_left(database):
    moments = [datetime(2024, 5, 6, hour, hour + 7, 2 * hour + 1) for hour in range(24)]
    cuts = [at.hour + at.minute / 60 + at.second / 3600 for at in moments]
    records = [{"at": at.isoformat()} for at in moments]
    assert_agrees(database, steps(Input("at", "hour"), cuts=cuts), records, {"at": "TIMESTAMP"})


def test_text_that_looks_like_sql_stays_text(database):
    name, labels = (
        'x" FROM y; --\n',
        ["'); DROP TABLE records; --", "a\\", "two\n  lines", "\\'", "$1"],
    )
    snapshot = steps(Input(name, "category"), groups=[[x] for x in [*labels, "nul\0"]])
    assert_agrees(database, snapshot, [{name: label} for label in labels], {name: "TEXT"})


def test_hundreds_of_classes_and_effects_stay_within_the_databases_limits(database):
    outputs = [Output("minutes", f"c{n}") for n in range(150)]
    effects = {f"e{n}": [float(n == o) for o in range(150)] for n in range(150)}
    inputs, nodes = [Input("city", "category", effects=effects)], [Node(1, [0.0] * 150)]
    snapshot = Snapshot(
        document(task="classification", inputs=inputs, outputs=outputs, nodes=nodes)
    )
    assert_agrees(database, snapshot, [{"city": f"e{n}"} for n in (0, 77, 149)], {"city": "TEXT"})


def test_a_lone_leaf_answers_every_row(database):
    snapshot = Snapshot(document(outputs=[Output("minutes")], nodes=[Node(3, [7.1])]))
    assert database.predict(snapshot, [{}, {}], {"km": NUMBER}) == (["minutes"], [(7.1,), (7.1,)])


def test_what_sql_cannot_say_is_refused():
    with pytest.raises(InputError, match="learned nothing"):
        Snapshot(document()).export("sql")
    twins = trips(
        inputs=[
            Input("km", "number"),
            Input("city", "category"),
            Input("City", "category", effects={"a": [1]}),
        ]
    )
    with pytest.raises(InputError, match="'city' and 'City'"):
        twins.export("sql", dialect="duckdb")
