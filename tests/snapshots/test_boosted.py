import math

import pytest
from msgspec.structs import replace

from stream_app.errors import InputError
from stream_app.snapshots.format import Column, Input, Mix, Node, Output
from stream_app.snapshots.snapshot import Snapshot
from tests.snapshots.made_up import (
    boosted_trips,
    boosting,
    document,
    random_boosted,
    random_records,
)


@pytest.mark.parametrize(
    ("record", "mixed", "shift"),
    [
        ({}, 10.5 / 2 + 1 + 2 * (-1 - 0.5), 0),
        ({"km": 5, "city": "Oslo"}, 12 / 2 + 1 + 2 * (-1 - 0.5), 0),  # on a cut
        ({"km": 6, "city": "Tromsø"}, 12.5 / 2 + 1 + 2 * (3 + 0.25), 0.375),
        ({"km": 25, "city": "Atlantis"}, 35.5 / 2 + 1 + 2 * (3 + 0.25), 1.525),  # the last bin
    ],
)
def test_the_trees_adjust_the_stream_trees_answer(record, mixed, shift):
    snapshot = boosted_trips()
    assert snapshot.predict_one(record) == snapshot.predict([record])[0]
    assert snapshot.predict_one(record) == pytest.approx(mixed + shift)


def test_the_mixs_calibration_shapes_the_interval():
    record, prediction = {"km": 6, "city": "Tromsø"}, 14.125
    expected = pytest.approx((prediction - 2, prediction + 2 * 2.375))
    assert boosted_trips().interval_one(record) == expected
    assert boosted_trips().intervals([record])[0] == expected


def test_each_split_is_credited_to_its_feature():
    why = boosted_trips().explain({"km": 5, "city": "Oslo"})
    mixed_base, base = 20.5 / 2 + 1 + 2 * 1, 20.5 / 2 + 1 + 2 * 1 + 0.325
    slope = (4 - base) / (4 - mixed_base)
    parts = {"km": slope * (-10 / 2 + 2 * -2), "city": slope * (1.5 / 2 + 2 * -0.5)}
    assert (why.base, why.contributions) == (pytest.approx(base), pytest.approx(parts))


def test_classes_are_mixed_as_logarithms_of_probabilities_with_a_floor():
    outputs = [Output("minutes", label) for label in "abc"]
    mixes = [Mix(0.5, 0, 1), Mix(0.5, 1, 1), Mix(0.5, 0, 2, values=0)]
    added = boosting([], mixes, [0], [(0, 0, 0, [3])])
    fields = {"task": "classification", "sharpness": 1, "outputs": outputs, "boosting": added}
    snapshot = Snapshot(document(**fields, nodes=[Node(9, [50, 50, -50])]))
    weights = [0.5**0.5, 0.5**0.5 * math.e, 1e-6**0.5 * math.e**6]
    expected = pytest.approx([weight / sum(weights) for weight in weights])
    assert list(snapshot.probabilities_one({}).values()) == expected
    assert snapshot.probabilities([{}])[0] == expected


def test_a_category_that_only_a_column_lists_can_make_its_feature_categorical():
    nodes = [(0, 1, 0b10, [0]), (0, 1, 0, [1]), (0, 2, 0, [2])]
    added = boosting([Column(0, categories=["10001"])], [Mix(0, 0, 1, 0)], [0], nodes)
    fields = {"inputs": [Input("zip", "category")], "outputs": [Output("minutes")]}
    snapshot = Snapshot(document(**fields, nodes=[Node(1, [0])], boosting=added))
    assert snapshot.predict([{"zip": 10001}, {"zip": 7}]).tolist() == [2, 1]


def test_a_table_longer_than_a_block_gets_what_its_rows_get():
    snapshot, records = random_boosted(4, trees=40, splits=30), random_records(5, 600)
    assert snapshot.predict(records).tolist() == list(map(snapshot.predict_one, records))


def trees(roots, *nodes):
    packed = boosting([], [], roots, nodes)
    return {name: getattr(packed, name) for name in ("roots", "column", "left", "mask", "values")}


LEAVES = (0, 1, 0, [0]), (0, 2, 0, [0])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"mixes": []}, "a mix per output"),
        ({"mixes": [Mix(1, 0, 1, values=1)]}, "names no value"),
        ({"columns": [Column(2)]}, "names no input"),
        ({"columns": [Column(1, cuts=[1])]}, "does not suit its kind"),
        ({"columns": [Column(0, cuts=[*range(63)])]}, "too many bins"),
        ({"columns": [Column(0, cuts=[2, 1])]}, "out of order"),
        ({"mask": b"short"}, "differ in length"),
        ({"roots": [6]}, "has no root"),
        ({"roots": [0, 1]}, "do not form trees"),
        (trees([0], (0, 0, 1, [0])), "neither a leaf nor a split"),
        (trees([0], (0, 2, 1, [0]), *LEAVES), "neither a leaf nor a split"),
        (trees([0], (2, 1, 1, [0]), *LEAVES), "neither a leaf nor a split"),
        (trees([0], (0, 0, 0, [math.nan])), "not finite"),
    ],
)
def test_damage_is_refused_by_name(change, cause):
    with pytest.raises(InputError, match=cause):
        boosted_trips(boosting=replace(boosted_trips().boosting, **change))


@pytest.mark.parametrize("to", ["rules", "dot", "svg"])
def test_what_shows_only_the_stream_tree_says_so(to):
    assert "adjusts its answers with 2 boosted trees" in boosted_trips().export(to)


def test_show_names_the_boosted_trees(treewire, tmp_path):
    (tmp_path / "model.json").write_bytes(boosted_trips().to_json())
    summary, *_, note, _ = treewire("show", tmp_path / "model.json").stdout.splitlines()
    assert summary == "boosted/trips version 1, 100 records, 5 nodes, 2 boosted trees"
    assert note.startswith("This is the stream tree alone.")
