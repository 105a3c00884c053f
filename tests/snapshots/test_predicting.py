import copy
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_app.errors import InputError
from stream_app.snapshots.format import Input, Node, Output
from stream_app.snapshots.snapshot import Snapshot
from tests.snapshots.made_up import (
    calibrated_trips,
    document,
    random_records,
    random_snapshot,
    trips,
)

BY_HAND = [
    ({"km": 6.0}, 10 + 2 * 1 + 0.5),
    ({"km": "6", "city": "Oslo"}, 10 + 2 * 1 + 1.5 + 0.5),
    ({"km": 10}, 19 + 0.5),  # on the cut, and clipped to the leaf's high
    ({"km": -100}, 2 + 0.5),
    ({}, 10.5),
    ({"km": math.inf}, 10.5),
    ({"km": 1e200}, 10.5),
    ({"km": "far"}, 10.5),
    ({"km": 25, "city": "Oslo"}, 30 + 1.5 + 0.5),
    ({"km": 25, "city": "Bodø"}, 45 + 5 + 0.5),
    ({"km": 1000, "city": "Bergen"}, 60),  # clipped to the output's high
    ({"km": 25, "city": "Atlantis"}, 35.5),  # no branch, so the inner node answers
    ({"km": 25, "tags": ["not", "read"]}, 35.5),
]


@pytest.mark.parametrize(("record", "expected"), BY_HAND)
def test_predictions_follow_the_rules_of_the_format(record, expected):
    assert trips().predict_one(record) == expected
    assert trips().predict([record]).tolist() == [expected]


def test_the_interval_is_the_margin_of_the_node_reached():
    assert trips().interval_one({"km": 6}) == (10.5, 14.5)
    assert trips().intervals([{"km": 6}, {"km": 25}]).tolist() == [[10.5, 14.5], [27.5, 43.5]]
    assert trips().probabilities_one({"km": 6}) is None


@pytest.mark.parametrize(
    ("record", "prediction", "interval"),
    [
        ({"km": 9, "city": "Oslo"}, 20, (20 - 2 * 0.75, 20 + 2 * 2.5)),  # halfway between knots
        ({"km": 4.75}, 8, (8 - math.hypot(2, 3), 8 + 5)),  # on a knot, and without the city
        ({"km": 0, "city": "Bodø"}, 1, (1, 1 + 2 * 2)),  # shifted below the output's low
        ({"km": 25, "city": "Oslo"}, 34, (34 - 4 * 0.5, 34 + 4 * 3)),  # past the last knot
        ({"km": 1000, "city": "Bergen"}, 60, (60 - 5 * 0.5, 60)),
    ],
)
def test_calibration_shifts_the_prediction_and_shapes_the_interval(record, prediction, interval):
    snapshot = calibrated_trips()
    assert snapshot.predict_one(record) == snapshot.predict([record])[0] == prediction
    assert snapshot.interval_one(record) == pytest.approx(interval)
    assert snapshot.intervals([record])[0] == pytest.approx(interval)


def test_only_format_2_clips_an_interval_to_the_limits():
    record = {"km": 1000, "city": "Bergen"}
    assert trips().interval_one(record) == (55, 65)
    assert trips(format=2).interval_one(record) == (55, 60)


def test_many_records_get_what_each_gets_alone(case):
    snapshot, records = case

    def of(answer, target):
        return answer[target] if len(snapshot.targets) > 1 else answer

    table = snapshot.predict(records).reshape(len(records), -1)
    for column, target in zip(table.T.tolist(), snapshot.targets, strict=True):
        alone = [of(snapshot.predict_one(x), target) for x in records]
        assert repr(column) == repr(alone)
        assert len(set(alone)) > 1
        if snapshot.task == "classification":
            shares = [list(of(snapshot.probabilities_one(x), target).values()) for x in records]
            np.testing.assert_allclose(of(snapshot.probabilities(records), target), shares)
        elif snapshot.learner != "id3":
            intervals = [of(snapshot.interval_one(x), target) for x in records]
            np.testing.assert_allclose(of(snapshot.intervals(records), target), intervals)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_gets_what_its_rows_get(frame):
    snapshot, records = random_snapshot(3), random_records(4, 200)
    assert snapshot.predict(frame(records)).tolist() == list(map(snapshot.predict_one, records))


def test_nested_objects_are_read_under_dotted_names():
    snapshot = random_snapshot(5)
    for record in random_records(6, 30):
        expected = snapshot.predict_one(record)
        record["pickup"] = {"zone": record.pop("pickup.zone")}
        assert snapshot.predict_one(record) == expected


def test_a_feature_learned_as_categorical_takes_numbers_as_its_categories():
    nodes = [
        Node(9, [0], None, "zip", 0, groups=[["10001"]], children=[1], other=2, missing=3),
        *(Node(3, [value]) for value in (1, 2, 3)),
    ]
    inputs, outputs = [Input("zip", "category")], [Output("minutes")]
    snapshot = Snapshot(document(inputs=inputs, outputs=outputs, nodes=nodes))
    records = [{"zip": value} for value in (10001, 10001.0, "10001", 7, None)]
    assert list(map(snapshot.predict_one, records)) == [1, 1, 1, 2, 3]
    assert snapshot.predict(records).tolist() == [1, 1, 1, 2, 3]


def test_a_tie_goes_to_the_first_class_and_classes_keep_their_type():
    outputs = [Output("minutes", label) for label in ("a", True, 1)]
    tied = document(task="classification", outputs=outputs, nodes=[Node(5, [0.2, 0.4, 0.4])])
    assert Snapshot(tied).predict_one({}) is True
    assert Snapshot(tied).predict([{}])[0] is True


def test_a_model_that_has_learned_nothing_predicts_none():
    snapshot = Snapshot.from_json(Snapshot(document(targets=[])).to_json())
    assert snapshot.predict_one({"km": 1}) is None
    assert snapshot.interval_one({}) is None
    assert snapshot.explain({}).prediction is None
    assert np.isnan(snapshot.predict([{"km": 1}, {}])).tolist() == [True, True]
    assert Snapshot(document(task="classification")).predict([{}]).tolist() == [None]


def test_a_value_that_is_no_feature_is_refused_by_name():
    with pytest.raises(InputError, match="'km' holds an array"):
        trips().predict_one({"km": [1, 2]})
    with pytest.raises(InputError, match="dict of features, not list"):
        trips().predict_one([1, 2])


def test_a_snapshot_that_was_used_can_be_copied():
    snapshot = trips()
    snapshot.predict([{"km": 1}])
    assert copy.deepcopy(snapshot) == snapshot


def test_predicting_one_record_loads_no_compiler():
    code = (
        "import sys; from tests.snapshots.made_up import trips; trips().explain({'km': 3}); "
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_table_of_plain_numbers_gets_what_its_rows_get_however_it_lies_in_memory():
    nodes = [
        Node(9, [0], None, "x1", 0, cuts=[0.3, 0.5, 0.6], children=[1, 2, 3, 4], missing=2),
        *(Node(1, [n], terms=[1], centers=[0.5], slopes=[[n]]) for n in range(1, 5)),
    ]
    inputs = [Input("x1", "number"), Input("x2", "number", 0.1, 0.9)]
    snapshot = Snapshot(document(inputs=inputs, outputs=[Output("minutes")], nodes=nodes))
    matrix = np.random.default_rng(0).random((300, 3)).round(1)
    matrix[:4, 1] = matrix[2:6, 2] = [np.nan, np.inf, -np.inf, 1e200]
    frame = pd.DataFrame(matrix).add_prefix("x")
    expected = list(map(snapshot.predict_one, frame.to_dict("records")))
    strided = np.repeat(matrix, 2, axis=1)[:, ::2]
    polars = pl.DataFrame(matrix, ["x0", "x1", "x2"], nan_to_null=True)
    for table in (matrix, np.asfortranarray(matrix), strided, frame[["x2", "x1"]], polars):
        assert snapshot.predict(table).tolist() == expected
    assert snapshot.predict(np.array([[0, 1, 1]])).tolist() == [4 + 4 * (0.9 - 0.5)]
    for large in (2**60 + 1, 10**400, True):
        record = {"x1": large, "x2": 1}
        assert snapshot.predict([record]).tolist() == [snapshot.predict_one(record)]
    assert snapshot.predict(matrix[:0]).tolist() == []
