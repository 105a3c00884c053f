"""A column of maps or dicts is read as the objects of a JSON record are."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from stream_app import TreeRegressor
from stream_app.cli.main import treewire

OBJECTS = [{"a": 1.0, "b": 2.0}, {"a": 5.0}, {}, None, {"b": 7.0}] * 20
RECORDS = [{"x": n % 3, "m": each} for n, each in enumerate(OBJECTS)]
Y = [n % 5 + 0.5 for n in range(100)]
TABLE = pa.Table.from_pylist(
    RECORDS, pa.schema({"x": pa.int64(), "m": pa.map_(pa.string(), pa.float64())})
)


def run(*arguments):
    result = CliRunner().invoke(treewire, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    "options", [["y"], ["y", "--features", "m.a"], ["y", "--ignore", "m"], ["m.a"]]
)
def test_a_parquet_map_is_an_object(options, tmp_path):
    parquet, lines, tree = (tmp_path / name for name in ("a.parquet", "a.jsonl", "tree.json"))
    pq.write_table(TABLE.append_column("y", [Y]), parquet)
    lines.write_text("\n".join(json.dumps(r | {"y": y}) for r, y in zip(RECORDS, Y, strict=True)))
    tree.write_text(run("learn", parquet, "--json", "--target", *options))
    assert tree.read_text() == run("learn", lines, "--json", "--target", *options)
    assert run("predict", tree, parquet) == run("predict", tree, lines)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("table", [TABLE, TABLE.to_pandas(), pd.DataFrame(RECORDS)])
def test_a_frames_column_may_hold_objects(table):
    tree, expected = TreeRegressor().fit(table, Y), TreeRegressor().fit(RECORDS, Y)
    assert list(tree.feature_names_in_) == ["x", "m.a", "m.b"]
    assert list(tree.predict(table)) == list(expected.predict(RECORDS))
    assert list(tree.snapshot().predict(table)) == list(expected.snapshot().predict(RECORDS))
