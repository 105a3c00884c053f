import datetime as dt
import math
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.errors import InputError
from stream_app.records import limits
from stream_app.records.batch import Batch
from stream_app.records.frames import feature_table, table_batch, to_batch
from stream_app.records.one_record import type_feature, type_record
from stream_app.records.spec import FeatureSpec
from stream_app.records.times import Moment
from stream_app.records.values import (
    category_text,
    type_target,
)

THURSDAY = Moment(hour=13.5, weekday=3, day=2, month=1, date=18263)


@pytest.mark.parametrize(
    ("value", "typed"),
    [
        *[
            (number, 14.5)
            for number in (14.5, "14.5", "+1.45e1", Decimal("14.5"), np.float32(14.5))
        ],
        *[(text, text) for text in ("01234", "NA", "None", "5more", "1_000", "٣", "2020-13-01")],
        *[(gap, None) for gap in (None, "", math.nan, math.inf, "NaN", "-Infinity", pd.NA, pd.NaT)],
        *[(huge, None) for huge in (1e200, -1e101, 10**400, "1e999")],
        *[(true, "true") for true in (True, np.True_, "TRUE", "True")],
        ("2020-01-02T22:30:00.9+09:00", THURSDAY),
        ("2020-01-02 13:30", THURSDAY),
        ("20200102T133000", THURSDAY),
        (dt.datetime(2020, 1, 2, 13, 30), THURSDAY),
        (np.datetime64("2020-01-02T13:30"), THURSDAY),
        (dt.date(2020, 1, 2), THURSDAY._replace(hour=0)),
    ],
)
def test_a_value_is_typed_alone(value, typed):
    assert type_feature("a", value, FeatureSpec.of()) == typed


def test_targets_keep_their_type():
    assert [type_target(v) for v in (True, "TRUE", "2020-01-02", "7")] == [
        True,
        "TRUE",
        "2020-01-02",
        7,
    ]
    assert type_target(True) is True


def test_every_spelling_of_a_number_is_one_category():
    assert {category_text(value) for value in (12, 12.0, "12", "12.0", np.int8(12))} == {"12"}


scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.floats(),
    st.integers(),
    st.sampled_from(["a", "7", "07", "", "TRUE", "2020-01-02", "2021-03-04T05:06:07Z", 10**400]),
)
fields = st.dictionaries(st.sampled_from("abc"), scalars)
records = st.dictionaries(st.sampled_from("abcd"), scalars | fields)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(records, max_size=5), st.sampled_from([(), ("a", "a.a", "a.b", "a.c")]))
def test_many_records_are_typed_as_each_alone_is(rows, categorical):
    table = feature_table(rows, FeatureSpec.of(categorical))
    alone = [type_record(row, FeatureSpec.of(categorical)) for row in rows]
    expected = [
        {f: v if isinstance(v, str) else float(v) for f, v in zip(*typed, strict=True)}
        for typed in alone
    ]
    assert [table.row(row) for row in range(len(rows))] == expected


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(records, min_size=1, max_size=4), st.lists(records, min_size=1, max_size=4))
def test_rows_survive_joining_reordering_and_compacting(first, second):
    joined = Batch.concatenate([to_batch(first), to_batch(second)])
    moved = joined.take(np.arange(len(joined))[::-1]).slice(1, len(joined)).compact().features
    expected = feature_table((first + second)[::-1][1:])
    assert list(map(moved.row, range(len(moved)))) == list(map(expected.row, range(len(expected))))
    assert set(moved.fields) == {field for row in range(len(moved)) for field in moved.row(row)}
    assert moved.counts().tolist() == [len(moved.row(row)) for row in range(len(moved))]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_frames_give_what_their_records_give(frame):
    rows = [
        {"n": 1, "s": "x", "b": True, "t": dt.datetime(2020, 1, 2, 13, 30), "d": Decimal("1.5")},
        {"n": None, "s": None, "b": None, "t": None, "d": None},
        {"n": 3, "s": "12", "b": False, "t": dt.datetime(1960, 5, 6), "d": Decimal("2.0")},
    ]
    rows = [row | {"took": dt.timedelta(milliseconds=1500)} for row in rows]
    table, expected = feature_table(frame(rows)), feature_table(rows)
    assert list(map(table.row, range(3))) == list(map(expected.row, range(3)))
    assert len(table.row(0)) == 10


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_frames_timestamps_keep_their_zone(frame):
    table = pd.DataFrame({"t": pd.to_datetime(["2020-01-02 13:30"]).tz_localize("Asia/Tokyo")})
    for zone, hour in [("as-written", 13.5), ("UTC", 4.5), ("Europe/Oslo", 5.5)]:
        typed = feature_table(frame(table), FeatureSpec.of(time_zone=zone))
        assert tuple(typed.row(0).values()) == THURSDAY._replace(hour=hour)


def test_columns_and_targets_get_names():
    batch = to_batch(np.eye(2), pd.Series(["u", "v"], name="kind"), weights=[1, 2])
    assert batch.features.row(1) == {("x0", "number"): 0, ("x1", "number"): 1}
    assert batch.targets.row(1) == {("kind", "category"): "v"}
    assert to_batch([[1, "a"]], [[2, 3]]).targets.row(0) == {
        ("y0", "number"): 2,
        ("y1", "number"): 3,
    }


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: to_batch(np.eye(2), [1]), "2 rows of features but 1 targets"),
        (lambda: to_batch(np.eye(2), [1, 2], [1, -1]), "not negative"),
        (lambda: to_batch(np.ones(3)), "2-D array"),
        (lambda: to_batch({"a": 1}), "not one record"),
        (lambda: to_batch([{"a": 1}, {"a": [[1]]}]), "Row 1: The field 'a' holds a list with an"),
        (lambda: to_batch(np.ones((1, limits.FEATURES + 1))), "more than 2,000 features"),
        (lambda: type_record(dict.fromkeys(range(limits.FEATURES + 1), 1.0)), "2,000 features"),
        (lambda: table_batch([{"price": 1, "a": 2}], ["prize"]), "nearest is 'price'"),
    ],
)
def test_bad_tables_are_refused_by_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_arrays_need_no_heavy_library():
    script = (
        "import sys; from stream_app.records.frames import to_batch; to_batch([[1.0]], [2.0]);"
        "print(sorted({'pyarrow', 'pandas', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
