"""The model file: whole models, able to go on learning, for commands and Python classes alike.

It is a fixed prefix and then a MessagePack map: each model's name, to its parts by name, each an
LZ4 block. The parts are those of `StreamModel.save`. Whoever keeps more with a model adds parts
under a prefix of their own, such as "worker/", and other readers pass over them.
"""

import os
import struct
from collections.abc import Mapping
from pathlib import Path
from secrets import token_hex
from typing import TypeVar

import lz4.block
import msgspec
from xxhash import xxh3_64_intdigest

from stream_app.errors import InputError, NewerFormatError
from stream_app.records.limits import shown
from stream_app.records.spec import nearest

MAGIC = b"\x89Treewire model\n"
FORMAT = 1
MOST_EXPANSION = 255
"""LZ4 can do no better, so a part that claims more is refused before any memory is taken."""

_PREFIX = struct.Struct(f"<{len(MAGIC)}sIQQ")
"""The magic, the format, and the length and checksum of the rest."""

Models = dict[str, dict[str, bytes]]
T = TypeVar("T")


def encode_models(models: Mapping[str, Mapping[str, bytes]]) -> bytes:
    body = msgspec.msgpack.encode(
        {
            model: {name: lz4.block.compress(part) for name, part in parts.items()}
            for model, parts in models.items()
        },
        order="sorted",
    )
    return _PREFIX.pack(MAGIC, FORMAT, len(body), xxh3_64_intdigest(body, seed=FORMAT)) + body


def decode_models(data: bytes, source: str = "The file") -> Models:
    """`source` is what errors call the data. `StreamModel.load` checks what the parts hold."""
    _check_magic(data, source)
    if len(data) < _PREFIX.size:
        raise InputError(f"{source} is a model file that was cut short.")
    _, version, length, checksum = _PREFIX.unpack_from(data)
    NewerFormatError.check(source, version, FORMAT)
    body = memoryview(data)[_PREFIX.size :]
    if len(body) < length:
        raise InputError(
            f"{source} is a model file that was cut short: it has {len(data):,} of its "
            f"{_PREFIX.size + length:,} bytes."
        )
    try:
        if (len(body), xxh3_64_intdigest(body, seed=version)) != (length, checksum):
            raise ValueError("its checksum does not match")
        packed = msgspec.msgpack.decode(body, type=dict[str, dict[str, memoryview]])
        return {
            model: {name: _decompressed(part) for name, part in parts.items()}
            for model, parts in packed.items()
        }
    except (ValueError, msgspec.DecodeError, lz4.block.LZ4BlockError) as error:
        raise InputError(f"{source} is a damaged model file: {error}.") from None


def read_models(path: str | os.PathLike[str]) -> Models:
    with Path(path).open("rb") as file:
        start = file.read(len(MAGIC))
        _check_magic(start, str(path))  # before the rest of a large file of another kind is read
        return decode_models(start + file.read(), str(path))


def write_models(path: str | os.PathLike[str], models: Mapping[str, Mapping[str, bytes]]) -> None:
    """After a crash the path holds the old file or the new one, whole."""
    target = Path(path).resolve()
    check_replaceable(target)
    draft = target.with_name(f".treewire-{token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():  # a model holds recent records, so a private file stays private
                draft.chmod(target.stat().st_mode)
            file.write(encode_models(models))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def check_replaceable(path: Path) -> None:
    """A slip in the order of arguments must not cost someone their data."""
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path} is not a regular file, so a model cannot be saved as it.")
    with path.open("rb") as file:
        if not MAGIC.startswith(file.read(len(MAGIC))):
            raise InputError(f"{path} exists and is not a model file, so it is not written over.")


def choose_model(models: Mapping[str, T], name: str | None, source: str = "The file") -> T:
    """The only model, whatever its name, or else the one of this name."""
    if len(models) == 1:
        return next(iter(models.values()))
    if name is not None and name in models:
        return models[name]
    if not models:
        raise InputError(f"{source} holds no model.")
    held = f"{source} holds {len(models):,} models"
    if name is None:
        raise InputError(f"{held}, such as {shown(min(models))}. Name the one to use.")
    near = shown(nearest(name, models))
    raise InputError(f"{held}, and none is named {shown(name)}; the nearest is {near}.")


def _check_magic(data: bytes, source: str) -> None:
    start = data[: len(MAGIC)]
    if start and MAGIC.startswith(start):
        return
    if not start:
        kind = "is empty"
    elif start.lstrip().startswith(b"{"):
        kind = "is JSON, such as a snapshot, which can predict but cannot go on learning"
    elif start.startswith(b"\x80"):
        kind = "looks like a pickle, which Treewire never opens"
    else:
        kind = "is not a model file"
    raise InputError(
        f"{source} {kind}. A model file is written by `treewire learn --save`, "
        "`treewire models save` or a Python model's `save`."
    )


def _decompressed(part: memoryview) -> bytes:
    if int.from_bytes(part[:4], "little") > MOST_EXPANSION * len(part):
        raise ValueError("a part claims more bytes than it can hold")
    return lz4.block.decompress(part)
