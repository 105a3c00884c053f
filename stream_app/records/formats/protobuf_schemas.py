"""From a registry's Protobuf schemas to descriptors. protoc compiles those that come as text."""

import base64
import re
import subprocess
import sys
from functools import cache
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.type import date_pb2

from stream_app.errors import TreewireError
from stream_app.records.formats.deserializer import Schema
from stream_app.records.limits import RecordError

Files = dict[str, FileDescriptorProto]
_SERIALIZED = re.compile(r"[A-Za-z0-9+/]+=*")
_STANDARD_FOLDERS = {
    "google/protobuf": Path(str(files("grpc_tools")), "_proto", "google", "protobuf"),
    "google/type": Path(date_pb2.__file__).parent,
    "confluent": Path(__file__).parent / "protos" / "confluent",
}
"""The files that a schema may import without a reference."""


def load_schemas(schemas: list[Schema]) -> tuple[DescriptorPool, FileDescriptorProto]:
    """A pool with the last schema and all that it imports, and that schema."""
    known, pool = dict(_standard_files()), DescriptorPool()
    try:
        for name, text in schemas:
            if _SERIALIZED.fullmatch(text):
                file = FileDescriptorProto.FromString(base64.b64decode(text))
            else:
                file = _compile(text, known)
            file.name = name
            known[name] = file
        _add(name, known, pool)
    except (DecodeError, TypeError, ValueError) as error:
        raise RecordError(f"is not valid Protobuf: {str(error)[:200].rstrip('.')}") from None
    return pool, file


def _add(name: str, waiting: Files, pool: DescriptorPool) -> None:
    """A file goes in after its imports. The pool complains of any that is not there."""
    if (file := waiting.pop(name, None)) is not None:
        for imported in file.dependency:
            _add(imported, waiting, pool)
        pool.Add(file)


@cache
def _standard_files() -> Files:
    arguments = []
    for prefix, folder in _STANDARD_FOLDERS.items():
        names = (path.relative_to(folder).as_posix() for path in folder.rglob("*.proto"))
        arguments += [f"--proto_path={prefix}={folder}", *(f"{prefix}/{name}" for name in names)]
    with TemporaryDirectory() as work:
        return {file.name: file for file in _protoc(work, arguments).file}


def _compile(text: str, known: Files) -> FileDescriptorProto:
    with TemporaryDirectory() as work:
        Path(work, "_schema.proto").write_text(text, encoding="utf-8")
        Path(work, "known").write_bytes(FileDescriptorSet(file=known.values()).SerializeToString())
        return _protoc(work, ["--proto_path=.", "--descriptor_set_in=known", "_schema.proto"]).file[
            0
        ]


def _protoc(folder: str, arguments: list[str]) -> FileDescriptorSet:
    """In a process of its own, since it reports errors only on standard error."""
    command = [sys.executable, "-m", "grpc_tools.protoc", "--descriptor_set_out=out", *arguments]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if not run.returncode:
        return FileDescriptorSet.FromString(Path(folder, "out").read_bytes())
    if run.returncode < 0 or run.stderr.startswith("Traceback"):  # no fault of the schema
        raise TreewireError(f"protoc could not be run: {run.stderr[-200:].strip()}")
    lines = run.stderr.splitlines()
    errors = (line for line in lines if not re.match(r"W\d{4} |WARNING|.*: warning:", line))
    raise ValueError(next(errors, "").removeprefix("_schema.proto:"))
