import bz2
import datetime as dt
import gzip
import json
import random
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet
import pytest

from stream_app.errors import InputError
from stream_app.records import limits
from stream_app.records.files import json_lines, outgoing, reader
from stream_app.records.files.layout import FileLayout
from stream_app.records.files.outgoing import records_by_model
from stream_app.records.files.reader import FileReader
from stream_app.records.messages import MessageReader
from stream_app.records.rows import Rows
from stream_app.records.spec import RecordSpec

CLEAN = """day,city,km,°C,y
2024-02-01,São Paulo,1234.5,7,1
2024-02-02,Oslo,,8,2.5
2024-02-13,Zürich,0.25,-9,3
"""
RECORDS = [
    {"day": "2024-02-01", "city": "São Paulo", "km": 1234.5, "°C": 7, "y": 1},
    {"day": "2024-02-02", "city": "Oslo", "km": None, "°C": 8, "y": 2.5},
    {"day": "2024-02-13", "city": "Zürich", "km": 0.25, "°C": -9, "y": 3},
]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)
LINES = "".join(f"{json.dumps(record)}\n" for record in RECORDS)
Y = RecordSpec(targets=("y",))


def dated(*days):
    return (
        CLEAN.replace("2024-02-01", days[0])
        .replace("2024-02-02", days[1])
        .replace("2024-02-13", days[2])
    )


def parquet(records):
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.Table.from_pylist(records), sink)
    return sink.getvalue().to_pybytes()


@pytest.fixture
def opened(tmp_path):
    def opened(content, spec=Y, keep_questions=False, typed=True, **layout):
        path = tmp_path / "table"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return FileReader(
            [str(path)], spec, FileLayout(**layout), keep_questions=keep_questions, typed=typed
        )

    return opened


@pytest.fixture
def read(opened, listed):
    def read(*arguments, **options):
        stretches = list(opened(*arguments, **options))
        rows = listed(Rows.concatenate([stretch.rows for stretch in stretches]))
        return rows, [(r.position, r.cause) for stretch in stretches for r in stretch.refusals]

    return read


@pytest.fixture(params=[limits.FILE_CHUNK, 8], ids=["whole", "in pieces"])
def any_chunk_size(request, monkeypatch):
    monkeypatch.setattr(limits, "FILE_CHUNK", request.param)


def content(rows):
    return [{key: value for key, value in row.items() if key != "at"} for row in rows]


AS_SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"$1,234.50"'),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r").rstrip(),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "padded": CLEAN.replace(",", " , "),
    "quoted": "".join(f'"{line}"\n'.replace(",", '", " ') for line in CLEAN.splitlines()),
    "markers": CLEAN.replace("Oslo,,", "Oslo,?,"),
    "day first": dated("01/02/2024", "02/02/2024", "13/02/2024"),
    "month first": dated("2/1/24 12:00 AM", "2/2/24 0:00", "2/13/24 0:00"),
    "month names": dated("1 Feb 2024", '"February 2, 2024"', "13-Feb-24"),
    "empty rows and columns": CLEAN.replace("\n", ",,\n\n") + ",,,,,,\n" * 3,
    "title": f"Trips, by day\n,,,,\nExported,today\n{CLEAN}",
    "declared separator": f"sep=;\n{EUROPEAN}",
    "other case": CLEAN.replace(",y\n", ",Y \n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "lz4": pa.compress(CLEAN.encode(), "lz4", asbytes=True),
    "quick bzip2": bz2.compress(CLEAN.encode(), 1),
    "hive": CLEAN.replace(",", "\x01"),
    "row names": HEADER + "".join(f'\n"{n}",{row}' for n, row in enumerate(BODY.splitlines())),
    "delimiter after each row": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "write.table": '"day" "city" "km" "°C" "y"\n"1" 2024-02-01 "São Paulo" 1234.5 7 1\n'
    '"2" 2024-02-02 "Oslo" NA 8 2.5\n"3" 2024-02-13 "Zürich" 0.25 -9 3\n',
    "accounts": CLEAN.replace("-9", "($9.00)"),
    "padded target": CLEAN.replace(",3\n", ",03\n"),
    "json lines": LINES,
    "json with markers": LINES.replace("null", '"NA"'),
    "json array": json.dumps(RECORDS, indent=2),
    "parquet": parquet([r | {"day": dt.date.fromisoformat(r["day"])} for r in RECORDS]),
    "gzipped parquet": gzip.compress(parquet(RECORDS)),
}


@pytest.mark.usefixtures("any_chunk_size")
@pytest.mark.parametrize("saved", AS_SAVED)
def test_a_file_as_people_save_it_gives_the_rows_of_its_records(saved, read, listed):
    expected, _ = MessageReader(Y).read([json.dumps(RECORDS).encode()])
    rows, refused = read(AS_SAVED[saved])
    assert (content(rows), refused) == (content(listed(expected)), [])


@pytest.mark.parametrize(
    ("text", "words", "settled_by"),
    [
        (
            "d,y\n01/02/2024,1\n",
            "'01/02/2024' in 'd' on line 2.*--date-order",
            {"date_order": "day-first"},
        ),
        ("a;y\n1,234;1\n", "'1,234' in 'a' on line 2.*--decimal", {"decimal": "comma"}),
        ("1,a,2\n3,b,4\n", "looks like data.*--columns.*--no-header", {"columns": ("a", "b", "y")}),
        (
            ("a,y\n" + "b,1\n" * 300_000 + "é,1\n").encode("cp1252"),
            "--encoding",
            {"encoding": "cp1252"},
        ),
    ],
    ids=["dates", "decimal mark", "no header", "late accent"],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(text, words, settled_by, opened):
    with pytest.raises(InputError, match=words):
        list(opened(text))
    assert sum(len(stretch.rows) for stretch in opened(text, **settled_by))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        ("a,yy\n1,2\n", "no column 'y' for --target; the nearest is 'yy'"),
        ("a,kind\np,n\nq,y\nq,n\n", "no column 'y'"),
        ('{"yy": 1}\n', "the nearest is 'yy'"),
        ("y,a,y\n1,2,3\n", "more than one column called 'y'"),
        ('a,y\nb,1\n"c,2\nd,3\n"e",4\n', "line 3 opens a quote"),
        ("d,y\n13/01/2024,1\n01/13/2024,2\n", "written both ways"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (parquet(RECORDS)[:-9], "not valid Parquet"),
        (pa.compress(CLEAN.encode(), "zstd", asbytes=True)[:-5], "cut short"),
        (b"PK\x03\x04...", "save its table as CSV"),
        ("% trips\n@RELATION t\n@attribute y numeric\n@data\n1\n", "it is ARFF"),
        ("y" + ",a" * 20_000, "more than 20,000 columns"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_one_sentence(text, words, opened):
    with pytest.raises(InputError, match=words):
        list(opened(text))


@pytest.mark.usefixtures("any_chunk_size")
@pytest.mark.parametrize(
    ("rows", "layout", "texts"),
    [
        (r'"say \"hi\", ok",1|C:\temp,1|"5\"",1', {}, ['say "hi", ok', r"C:\temp", '5"']),
        (r'"a \"b\"|c",1|"d""e",1', {}, ['a "b"\nc', 'd"e']),
        ('"Weird Al\t1|b\t1|"c" d\t1|"e"\t1', {}, ['"Weird Al', "b", '"c" d', "e"]),
        ('"Weird\t1|b\t1|5"\t1', {}, ['"Weird', "b", '5"']),
        ('"b\tc"\t1|"d|e"\t1', {}, ["b\tc", "d\ne"]),
        ('"b" ,1|"c" ,1', {}, ["b", "c"]),
        ('"b,1|c",1', {"quote": ""}, ['"b', 'c"']),
        ("'b,c',1|d,1", {"quote": "'"}, ["b,c", "d"]),
        (r"b\,c,1|d,1", {"escape": "\\"}, ["b,c", "d"]),
    ],
)
def test_quotes_are_read_in_the_files_own_dialect(rows, layout, texts, read):
    mark = "\t" if "\t" in rows else ","
    found, refused = read(f"a{mark}y\nplain{mark}1\n" + rows.replace("|", "\n"), **layout)
    assert ([row["features"]["a", "category"] for row in found[1:]], refused) == (texts, [])


def test_a_delete_among_change_events_is_passed_over(read):
    row, source = {"a": 1, "y": 2}, {"connector": "postgresql", "table": "t"}
    events = [{"op": "c", "before": None, "after": row}, {"op": "d", "before": row, "after": None}]
    rows, refused = read("\n".join(json.dumps(event | {"source": source}) for event in events))
    assert ([row["features"] for row in rows], refused) == ([{("a", "number"): 1}], [])


def test_an_array_of_too_many_records_is_refused_before_it_is_parsed(opened, monkeypatch):
    monkeypatch.setattr(json_lines, "DOCUMENT_RECORDS", 10)
    with pytest.raises(InputError, match="one record a line"):
        list(opened("[" + "{}," * 30 + "not even JSON"))


def test_text_that_parquet_stores_once_is_not_copied_for_each_row(opened):
    texts = pa.DictionaryArray.from_arrays([0] * 2000, ["x" * 100_000])
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.table({"a": texts, "y": [1] * 2000}), sink, store_schema=False)
    before = pa.default_memory_pool().total_bytes_allocated()
    assert sum(len(chunk.refusals) for chunk in opened(sink.getvalue().to_pybytes())) == 2000
    assert pa.default_memory_pool().total_bytes_allocated() - before < 20_000_000


def test_a_new_file_is_read_as_the_training_data_was(opened, read):
    training = opened("d;a;b;y\n13/02/2024;1.500,0;7;1\n")
    list(training)
    assert training.reading.conventions == {"d": "day-first", "a": "comma", "b": "comma"}
    [row], _ = read("d,a,y\n01/02/2024,1.500,1\n", conventions=training.reading.conventions)
    assert (row["features"]["d", "month"], row["features"]["a", "number"]) == (2, 1500)


def test_the_look_ahead_is_bounded(opened, monkeypatch):
    monkeypatch.setattr(limits, "FILE_CHUNK", 100)
    text = "d,y\n" + "01/02/2024,1\n" * 100 + "13/02/2024,1\n"
    assert next(iter(opened(text))).rows.batch.features.row(0)["d", "month"] == 2
    monkeypatch.setattr(reader, "LOOK_AHEAD", 50)
    with pytest.raises(InputError, match="--date-order"):
        list(opened(text))


@pytest.mark.usefixtures("any_chunk_size")
def test_no_row_vanishes_and_each_is_named_by_its_line(read):
    rows, refused = read(
        'a,b,y\n"two\nlines",1,1\n\nshort,1\nc,1,NA\n,,\nd,1,2,9\na,b,y\n5" nail,1,3\n'
        "Total,4,6\n,,\n"
    )
    assert [(row["at"][0], row["features"]["a", "category"]) for row in rows] == [
        (2, "two\nlines"),
        (10, '5" nail'),
    ]
    causes = ["wrong_width", "no_target", "no_target", "wrong_width", "header", "total"]
    assert refused == list(zip([5, 6, 7, 8, 9, 11], causes, strict=True))


def test_a_row_of_units_and_a_stray_word_do_not_decide_the_task(read):
    rows, refused = read("a,y\nkm,min\n1,soon\n" + "2,3\n" * 3)
    assert (len(rows), refused) == (3, [(2, "units"), (3, "text_target")])


@pytest.mark.parametrize("repeats", [1, 1000])
def test_a_cell_means_what_it_would_in_a_message(read, repeats):
    lines = [f"0{n},{n},None,1\n-01,5more,x,1\n1,{n}.5,NA,1\n" for n in range(1, repeats + 1)]
    rows, _ = read("zip,doors,note,y\n" + "".join(lines))
    assert [list(row["features"].values()) for row in rows[:3]] == [
        ["01", 1, "None"],
        ["-01", "5more", "x"],
        [1, 1.5, "NA"],
    ]


@pytest.mark.parametrize(
    ("cells", "task", "targets"),
    [
        ("05 07 12", None, [5, 7, 12]),
        ("05 07", None, ["05", "07"]),
        ("05 07", "regression", [5, 7]),
        ("05 12", "classification", ["05", 12]),
    ],
)
def test_a_padded_target_is_a_number_among_numbers(cells, task, targets, read):
    rows, _ = read("\n".join(["y", *cells.split()]), RecordSpec(targets=("y",), task=task))
    assert [value for row in rows for value in row["targets"].values()] == targets


def test_named_markers_are_missing_however_a_number_is_spelled(read):
    rows, _ = read("a;b;c;y\n-200;-200,0;unknown;1\n1;2,5;x;1\n", missing=("-200", "unknown"))
    assert [len(row["features"]) for row in rows] == [0, 3]


def test_points_group_thousands_where_other_columns_have_decimal_commas(read):
    rows, _ = read("a;b;y\n1.234;1,234;1\n12;0,5;1\n12;NA;1\n")
    assert rows[0]["features"] == {("a", "number"): 1234, ("b", "number"): 1.234}


def test_a_file_without_a_header_has_numbered_columns(read):
    rows, _ = read("1,a\n2,b\n", RecordSpec(targets=("column_2",)))
    assert [row["targets"] for row in rows] == [{("column_2", "category"): c} for c in "ab"]


def test_a_first_row_of_mostly_gaps_is_no_title_in_a_file_without_a_header(read):
    rows, _ = read(",,,1\n" + "a,b,c,2\n" * 3, columns=tuple("abcy"))
    assert len(rows) == 4


def test_numbers_in_a_local_spelling_are_sent_as_numbers(opened):
    [value] = messages(opened('a,y\n"$1,234.50",(2)\n', typed=False))
    assert json.loads(value) == [{"features": {"a": 1234.5}, "target": {"y": -2}}]


def test_what_was_assumed_is_said(opened):
    file = opened(f"Trips\n{CLEAN}2024-02-14,OSLO,far,1,1\n".encode("cp1252"))
    list(file)
    for note, words in zip(
        file.notes, ["cp1252", "line 2", "'OSLO'", "'far' on line 6"], strict=True
    ):
        assert words in note


def messages(file, most_records=1000, most_bytes=10**6, model=None):
    return [
        value
        for chunk in file
        for _, records in records_by_model(chunk, file.spec, model)
        for value, _ in records.messages(most_records, most_bytes)
    ]


MARKED = RecordSpec(targets=("y",), ignore=("x",), model_field="m", id_field="i", weight_field="w")
MARKED_CSV = f"""m,i,w,x,day,"k in \"\"\",y
u,{2**60 + 1},2,s,13/1/2024,NA,1
v,b,,s,2/1/2024,0.1,
u,c,-1,s,,3,1
u,d,1,s,,4,2
"""
MARKED_RECORDS = [
    {"m": m, "i": 2**60 + 1, "w": 1, "x": b"s", "n": {"k": Decimal("0.1")}, "y": True} for m in "uv"
]


@pytest.mark.parametrize("saved", [MARKED_CSV, parquet(MARKED_RECORDS)], ids=["csv", "parquet"])
@pytest.mark.parametrize(
    ("sender", "worker"),
    [(MARKED, MARKED), (MARKED, RecordSpec()), (RecordSpec(ignore=("x",)), MARKED), (Y, MARKED)],
)
def test_what_is_sent_is_read_as_the_file_is(saved, sender, worker, opened, read, listed):
    sender = RecordSpec(**vars(sender) | {"ignore": ("x",)})
    values = messages(opened(saved, sender, keep_questions=True, typed=False))
    received, _ = MessageReader(worker).read(values)
    assert content(listed(received)) == content(read(saved, MARKED)[0])
    assert str(received.ids[0]) == str(2**60 + 1)


@pytest.mark.parametrize("gap", [{"b": None}, {}], ids=["dense", "sparse"])
@pytest.mark.parametrize("odd", ["c", "c" * 10_001], ids=["short", "too long"])
def test_sent_records_keep_every_value_and_each_models_order(gap, odd, opened, monkeypatch):
    monkeypatch.setattr(outgoing, "PIECE_BYTES", 500)
    values = [1, -0.5, 1e-7, 1_700_000_000_000, 2**60 + 1, 'é,"\\', "007", True, None, odd]
    records = [{'a,"': a, "b": n, "m": "uv"[n % 2], "y": 1} for n, a in enumerate(values)]
    records.append({'a,"': 1, **gap, "m": "v", "y": 1})
    text = "\n".join(map(json.dumps, records))
    usable = [record for record in records if len(str(record['a,"'])) < 100]
    sent = messages(opened(text, RecordSpec(model_field="m"), True, typed=False), 3, 100)
    assert max(map(len, sent)) <= 100
    assert [r for value in sent for r in json.loads(value)] == sorted(usable, key=lambda r: r["m"])
    first = json.loads(messages(opened(text, typed=False), 1, model="w")[0])
    assert first == {"features": {'a,"': 1, "b": 0, "m": "u"}, "target": {"y": 1}, "model": "w"}


def test_a_damaged_file_is_read_or_refused_but_never_crashes(opened):
    rng, outcomes = random.Random(0), set()
    pieces = [b"", b'"', b",", b";", b"\n", b"\0", b"\xff", b"[", b"{", b"1e999", b" ", b"0/", b"-"]
    for saved in list(AS_SAVED.values()) * 6:
        damaged = bytearray(saved if isinstance(saved, bytes) else saved.encode())
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(damaged) + 1)
            damaged[at : at + rng.choice([0, 1, 9])] = rng.choice(pieces)
        spec = rng.choice([Y, RecordSpec()])
        try:
            for value in messages(opened(bytes(damaged), spec, keep_questions=True)):
                json.loads(value)
            outcomes.add("read")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}
