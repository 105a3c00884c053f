import json

import pytest

from stream_app.job.dead_letters import SIZE_LIMIT
from stream_app.job.runtime import retries
from stream_app.records.spec import RecordSpec
from tests.job.oracle import trips
from tests.job.rig import Rig, message


def test_an_array_with_bad_records_is_one_dead_letter_that_lists_them():
    good, rig = trips(3), Rig()
    array = [good[0], 1, 2, 3, good[1], {"features": {}, "target": 1, "weight": -1}, good[2]]
    rig.produce([array])
    rig.settle()
    (letter,) = rig.dead_letters()
    assert json.loads(letter.value) == array and letter.headers["treewire.elements"] == b"1-3,5"
    assert rig.latest()["records"] == 3


def test_a_dead_letter_is_logged_by_its_place_and_never_by_its_values(caplog, monkeypatch):
    monkeypatch.setattr(retries, "_last_warned", {})
    rig = Rig()
    rig.produce([{"features": {}, "target": 1, "weight": "a secret"}])
    assert b"a secret" in rig.dead_letters()[0].headers["treewire.reason"]
    assert "Offset 0" in caplog.text and "bad_weight" in caplog.text and "secret" not in caplog.text


def test_an_option_that_matches_no_field_is_remarked_on_once(caplog):
    rig = Rig(spec=RecordSpec(ignore=("KM", "hour")))
    rig.produce(trips(500), per_fetch=60)
    (warning,) = caplog.messages
    assert "'KM', which --ignore names; the nearest field is 'km'" in warning


def test_a_large_fetch_keeps_each_rows_offset_and_key():
    rig, padding = Rig(label_wait=100), b" " * 50_000
    asked = [b'{"features": {"km": 1}}' + padding] * 150  # decoded in several slices
    rig.produce([*asked[:100], b"broken", *asked[100:]])
    rig.settle()
    offsets = [offset for offset in range(151) if offset != 100]
    assert [answer["offset"] for answer in rig.predictions()] == offsets
    assert [key for key, _, _ in rig.sent["predictions"]] == [b"key-%d" % n for n in offsets]
    assert [letter.key for letter in rig.dead_letters()] == [b"key-100"]


@pytest.mark.parametrize("large", ["value", "key", "headers"])
def test_a_dead_letter_too_big_for_its_topic_is_cut_short_and_marked(large):
    rig, bulk = Rig(), b"x" * 2_000_000
    rig.input.append(message(0, b"x"))
    setattr(rig.input[0], large, [("blob", bulk)] if large == "headers" else bulk)
    rig.ingest_from(0)
    (letter,) = rig.dead_letters()
    headers = sum(len(name) + len(value) for name, value in letter.headers.items())
    assert len(letter.key or b"") + len(letter.value) + headers <= SIZE_LIMIT
    assert int(letter.headers["treewire.truncated"]) == len(rig.input[0].value)
