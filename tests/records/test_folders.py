import gzip
import zlib

import duckdb
import pyarrow as pa
import pyarrow.dataset
import pytest

from stream_app.errors import InputError
from stream_app.records.files.layout import FileLayout
from stream_app.records.files.reader import FileReader
from stream_app.records.rows import Rows
from stream_app.records.spec import RecordSpec


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if type(content) is str else content)

    return write


def opened(*paths, strict=True, **spec):
    spec = RecordSpec(**{"targets": ("y",)} | spec)
    return FileReader(list(map(str, paths)), spec, FileLayout(), strict=strict)


def records(reader):
    batch = Rows.concatenate([chunk.rows for chunk in reader]).batch
    rows = (batch.features.row(n) | batch.targets.row(n) for n in range(len(batch)))
    return [{name: value for (name, _), value in row.items()} for row in rows]


def test_a_folder_is_its_parts_in_natural_order_without_the_exporters_markers(write, tmp_path):
    write(
        {
            "t/part-10.csv.deflate": zlib.compress(b"y,a\n4,d\n"),
            "t/part-1.csv.gz": gzip.compress(b"a,y\na,1\nb,2\n"),
            "t/part-2.csv": "a,y\n",
            "t/part-3.csv": "",
            "t/part-4.csv.gz": gzip.compress(b""),
            "t/part-5.json": '{"a": "c", "y": 3}\n',
            "t/_SUCCESS": '{"committer": "magic"}',
            "t/.part-1.csv.gz.crc": b"crc\0\1",
            "t/_temporary/0/part-1.csv": "a,y\nz,9\n",
        }
    )
    expected = [{"a": a, "y": y} for y, a in enumerate("abcd", 1)]
    assert records(opened("t")) == expected
    files = [path for path in sorted((tmp_path / "t").iterdir()) if path.is_file()]
    assert sorted(row["y"] for row in records(opened(*files))) == [1, 2, 3, 4]
    assert [row["y"] for row in records(opened("t/part-5.json", "t/part-1.csv.gz"))] == [3, 1, 2]


@pytest.mark.parametrize("writer", ["arrow parquet", "arrow csv", "duckdb parquet", "duckdb csv"])
def test_partition_folders_give_their_columns_back(writer, tmp_path):
    rows = [
        {"month": 2, "city": "São Paulo/SP", "a": "x", "y": 1},
        {"month": 10, "city": "Oslo", "a": "y", "y": 2},
        {"month": 11, "a": "z", "y": 3},
    ]
    table, (library, form) = pa.Table.from_pylist(rows), writer.split()
    if library == "arrow":
        keys = {"partitioning": ["month", "city"], "partitioning_flavor": "hive"}
        pyarrow.dataset.write_dataset(table, tmp_path / "t", format=form, **keys)
    else:
        duckdb.sql(
            f"""COPY "table" TO '{tmp_path}/t' (FORMAT {form}, PARTITION_BY (month, city))"""
        )
    assert records(opened(tmp_path / "t")) == rows


def test_a_folder_can_give_the_model_or_the_target_and_a_padded_month_is_a_number(write):
    write({f"run=7/shop=01/m={m}/y=5/p.json": '{"a": 1}\n{"b": "x"}\n' for m in ("09", "10")})
    reader = opened("run=7/shop=01", model_field="shop")
    assert [chunk.rows.models for chunk in reader] == [["01"], ["01"]]
    assert records(opened("run=7/shop=01")) == [
        row | {"m": m, "y": 5} for m in (9, 10) for row in ({"a": 1}, {"b": "x"})
    ]


def test_a_later_part_settles_the_order_of_dates_and_may_add_a_column(write):
    write({"t/1.csv": "d,y\n01/02/2024,1\n", "t/2.csv": "d,x,y\n13/02/2024,1,1\nshort\n"})
    reader = opened("t", ignore=("x",))
    first, second = reader
    assert first.rows.batch.features.row(0)["d", "month"] == 2
    assert reader.place(second.refusals[0].position) == "line 3 of t/2.csv"
    assert reader.notes == ["Only some files have 'x'; in the others it is missing."]


@pytest.mark.parametrize(
    ("files", "options", "words"),
    [
        ({"t/_SUCCESS": ""}, {}, "no file of data in t"),
        ({"t/1.csv": "a,y\n1,2\n", "t/README": "Trips\n"}, {}, "t/README: it has no column 'y'"),
        (
            {"t/1": "a,y\nb,c\n", "t/2": "d,e\nf,g\n"},
            {"strict": False},
            "none of the columns of t/1",
        ),
        (
            {"t/1.csv": "a,y\n1,2\n", "t/2.gz": gzip.compress(b"a,y\n")[:-4]},
            {},
            "t/2.gz: it is dam",
        ),
        ({"t/1.csv": "a,y\n1,2\n", "t/_delta_log/0.json": "{}"}, {}, "Delta Lake"),
        ({"t/1.csv.snappy": b"\0\0\0\1"}, {}, "Hadoop's .snappy"),
    ],
)
def test_a_folder_that_is_not_one_table_is_refused_by_name(files, options, words, write):
    write(files)
    with pytest.raises(InputError, match=words):
        list(opened("t", **options))


def test_a_small_first_part_does_not_decide_what_a_column_is(write):
    write({"t/1.csv": "region,y\nNA,1\n", "t/2.csv": "region,y\nEU,1\n"})
    assert [row["region"] for row in records(opened("t"))] == ["NA", "EU"]


def test_a_typo_is_found_before_the_first_row(write):
    write({"t/1.csv": "ab,y\n1,2\n", "t/2.csv": "ab,y\n1,2\n"})
    with pytest.raises(InputError, match="no column 'a' for --ignore"):
        next(iter(opened("t", ignore=("a",))))
