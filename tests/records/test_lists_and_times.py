import datetime as dt
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.errors import InputError
from stream_app.records import limits
from stream_app.records.feature_names import is_named_like_time
from stream_app.records.frames import feature_table
from stream_app.records.messages import MessageReader
from stream_app.records.one_record import type_feature, type_record
from stream_app.records.spec import FeatureSpec, RecordSpec

NEW = FeatureSpec.of()


def from_messages(records, encode=msgspec.json.encode, **options):
    """Twice, since the first fetch teaches the fast path."""
    reader = MessageReader(RecordSpec(targets=("y",), **options))
    messages = [encode(record | {"y": 1}) for record in records]
    (first, _), (rows, refusals) = reader.read(messages), reader.read(messages)
    assert listed(first.batch.features) == listed(rows.batch.features)
    return rows.batch.features, refusals


def listed(table):
    return list(map(table.row, range(len(table))))


SOURCES = {
    "dicts": feature_table,
    "pandas": lambda rows: feature_table(pd.DataFrame(rows)),
    "pandas of arrays": lambda rows: feature_table(pa.Table.from_pylist(rows).to_pandas()),
    "polars": lambda rows: feature_table(pl.DataFrame(rows)),
    "arrow": lambda rows: feature_table(pa.Table.from_pylist(rows)),
    "json": lambda rows: from_messages(rows)[0],
    "msgpack": lambda rows: from_messages(rows, msgspec.msgpack.encode)[0],
}


@pytest.mark.parametrize("source", SOURCES)
def test_lists_give_the_same_features_from_every_source(source):
    rows = [
        {"tags": ["b", "a", "b"], "v": [0.5, None, 2.0], "km": 1},
        {"tags": [], "v": None, "km": 2},
        {"tags": ["12"], "v": [3.0], "km": None},
    ]
    a, b, twelve = ((f'tags["{member}"]', "category") for member in ("a", "b", "12"))
    first, third, km = (("v[#0]", "number"), ("v[#2]", "number"), ("km", "number"))
    assert listed(SOURCES[source](rows)) == [
        {a: "true", b: "true", first: 0.5, third: 2, km: 1},
        {km: 2},
        {twelve: "true", first: 3},
    ]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"v": [1.0] * (limits.FEATURES + 1)}, "too_many_features"),
        ({"v": [1.0] * limits.FEATURES, "km": 1}, "too_many_features"),
        ({"v": ["x" * limits.NAME_LENGTH]}, "too_long"),
        ({"v": [[1], [2]]}, "bad_value"),
        ({"v": ["a", {"b": 1}]}, "bad_value"),
        ({"v": [1], "v[#0]": 2}, "bad_value"),
    ],
)
def test_a_list_past_the_limits_costs_only_its_own_record(record, cause):
    table, refusals = from_messages([{"v": [4]}, record, {"v": ["a"]}])
    assert [(each.position, each.cause) for each in refusals] == [(1, cause)]
    assert listed(table) == [{("v[#0]", "number"): 4}, {('v["a"]', "category"): "true"}]
    with pytest.raises(InputError):
        type_record(record, NEW)


def test_options_that_name_a_list_cover_its_features():
    spec = RecordSpec(features=("tags", "v"), ignore=("w",))
    roles = list(map(spec.role, ['tags["a"]', "v[#3]", "w[#0]", "v[3]"]))
    assert roles == ["feature", "feature", "ignored", "ignored"]


def test_long_ids_stay_apart():
    ids = [10**18 + n for n in range(4)]
    spec, expected = FeatureSpec.of(["id"]), [{("id", "category"): str(each)} for each in ids]
    for rows in ([{"id": each} for each in ids], [{"id": str(each)} for each in ids]):
        assert listed(feature_table(rows, spec)) == expected
        assert listed(feature_table(pa.Table.from_pylist(rows), spec)) == expected
        assert listed(feature_table(pd.DataFrame(rows), spec)) == expected
        assert listed(from_messages(rows, categorical=("id",))[0]) == expected


@pytest.mark.parametrize(
    "record",
    [{"n": {"z": 1}, "n.z": None}, {"n.z": None, "n": {"z": 1}}, {"n.z": 1, "n": {"z": None}}],
)
def test_a_null_hides_no_value_of_the_same_name(record):
    expected = [{("n.z", "number"): 1}] * 3
    assert listed(from_messages([record] * 3)[0]) == listed(feature_table([record] * 3)) == expected


def test_names_of_times_are_told_from_names_of_durations():
    times = (
        "ts TS eventTime created_at event.timestamp_ms date_of_sale createdOn @timestamp __ts_ms"
    )
    others = "response_time cpu_time_ns points format rate candidate time_to_live id at_risk ms"
    assert [
        name for name in f"{times} {others}".split() if is_named_like_time(name)
    ] == times.split()


@pytest.mark.parametrize("zone", ["Europe/Oslo", "Australia/Lord_Howe", "Africa/Casablanca"])
def test_a_zones_clock_is_that_of_the_standard_library(zone):
    seconds = np.random.default_rng(0).integers(-2 * 10**9, 4 * 10**9, 2000).tolist()
    clocks = [dt.datetime.fromtimestamp(each, ZoneInfo(zone)) for each in seconds]
    naive = feature_table([{"t": each.replace(tzinfo=None)} for each in clocks])
    spec = FeatureSpec.of(timestamps=["t"], time_zone=zone)
    assert listed(feature_table([{"t": each} for each in seconds], spec)) == listed(naive)
    hours = [each.hour + each.minute / 60 + each.second / 3600 for each in clocks]
    assert [type_feature("t", each, spec).hour for each in seconds] == hours


def test_options_that_cannot_hold_are_refused():
    with pytest.raises(InputError, match="nearest is 'Europe/Oslo'"):
        RecordSpec(time_zone="europe/oslo")
    with pytest.raises(InputError, match="both categorical and a timestamp"):
        RecordSpec(categorical=("t",), timestamps=("t",))


scalars = (
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.sampled_from(
        [
            1.7e9,
            1_700_000_000_123_456_789,
            "1700000000",
            "2021-03-04T05:06-07",
            "1.500",
            "a",
            "",
            -200,
        ]
    )
)
records = st.dictionaries(
    st.sampled_from(["ts", "a", "b"]), scalars | st.lists(scalars, max_size=3)
)
SPECS = [
    NEW,
    FeatureSpec(),
    FeatureSpec.of(["a"], ["b"], "Asia/Tokyo"),
    FeatureSpec(missing=("-200", "a"), conventions={"b": "comma"}),
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(records, max_size=4), st.sampled_from(SPECS))
def test_many_records_are_read_as_each_alone_is(rows, spec):
    alone = [zip(*type_record(row, spec), strict=True) for row in rows]
    expected = [{f: v if isinstance(v, str) else float(v) for f, v in each} for each in alone]
    assert listed(feature_table(rows, spec)) == expected
