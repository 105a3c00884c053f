"""Files as the commands read them, with the next chunk parsed in another thread."""

import json
import sys
from functools import partial

from stream_app.cli.file_input import FileInput
from stream_app.records import limits
from stream_app.records.files.layout import FileLayout
from stream_app.records.spec import RecordSpec


def test_the_reading_can_be_asked_for_while_new_fields_are_parsed(tmp_path, monkeypatch, request):
    monkeypatch.setattr(limits, "FILE_CHUNK", 5000)
    request.addfinalizer(partial(sys.setswitchinterval, sys.getswitchinterval()))
    sys.setswitchinterval(1e-5)
    rows = [{"y": 1, "cost": "2,5", f"a{n}": 1, f"b{n}": 1} for n in range(2000)]
    (path := tmp_path / "words.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with FileInput([str(path)], RecordSpec(("y",)), FileLayout()) as table:
        readings = [table.reader.reading for _ in table for _ in range(5)]
    assert readings[-1].conventions["cost"] == "comma"
