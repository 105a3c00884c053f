import pickle

import lz4.block
import pytest

from stream_app.errors import InputError, NewerFormatError
from stream_app.models import model_file
from stream_app.models.model_file import (
    choose_model,
    decode_models,
    encode_models,
    read_models,
    write_models,
)
from stream_app.models.stream import StreamModel
from tests.models.streams import learned, step

MODELS = {"oslo": {"tree": b"abc" * 50, "worker/empty": b""}, "bergen/ø": {"tree": b"d"}}


def test_models_come_back_as_they_were_even_at_the_highest_compression():
    models = MODELS | {"zeros": {"rows": bytes(20_000_000)}}
    assert decode_models(encode_models(models)) == models


def test_a_model_loads_under_another_name_and_passes_over_a_workers_parts():
    model = learned(*step(500))
    data = encode_models({"m": model.save() | {"worker/labels": b"?"}})
    loaded = StreamModel.load(decode_models(data)["m"], "other")
    assert StreamModel.load(loaded.save()).name == "other"
    assert StreamModel.load(loaded.save(), "m").documents() == model.documents()


def test_every_cut_and_every_changed_byte_is_noticed():
    data = encode_models(MODELS)
    for place in range(1, len(data)):
        with pytest.raises(InputError, match="cut short"):
            decode_models(data[:place])
        with pytest.raises((InputError, NewerFormatError)):
            decode_models(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"", "is empty"),
        (b'{"format": 2}', "snapshot"),
        (pickle.dumps(MODELS), "pickle"),
        (b"km,fare\n1,2\n", "not a model file"),
    ],
)
def test_a_file_of_another_kind_is_called_what_it_is(tmp_path, data, said):
    (tmp_path / "fares").write_bytes(data)
    with pytest.raises(InputError, match=f"fares .*{said}"):
        read_models(tmp_path / "fares")


def test_a_newer_format_asks_for_an_upgrade(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT", model_file.FORMAT + 1)
        data = encode_models(MODELS)
    with pytest.raises(NewerFormatError, match="upgrade"):
        decode_models(data)


def test_a_small_part_that_claims_gigabytes_is_refused(monkeypatch):
    monkeypatch.setattr(lz4.block, "compress", lambda part: b"\xff\xff\xff\x70" + part)
    with pytest.raises(InputError, match="claims more bytes"):
        decode_models(encode_models(MODELS))


def test_a_failed_save_leaves_the_old_file_and_a_private_file_stays_private(tmp_path):
    path = tmp_path / "fares.model"
    write_models(path, {"old": {}})
    path.chmod(0o600)
    write_models(path, MODELS)
    with pytest.raises(TypeError):
        write_models(path, {"oslo": {"tree": None}})
    assert read_models(path) == MODELS
    assert list(tmp_path.iterdir()) == [path]
    assert path.stat().st_mode & 0o777 == 0o600


def test_the_only_model_is_chosen_and_one_of_several_by_name():
    assert choose_model({"oslo": 1}, "other") == 1
    assert choose_model({"oslo": 1, "bergen": 2}, "bergen") == 2
    with pytest.raises(InputError, match="nearest is 'bergen'"):
        choose_model({"oslo": 1, "bergen": 2}, "Bergen")
    with pytest.raises(InputError, match="Name the one"):
        choose_model({"oslo": 1, "bergen": 2}, None)
