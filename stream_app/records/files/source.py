"""A file or standard input, decompressed and decoded."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from stream_app.errors import InputError
from stream_app.records.files.parts import Part

HEAD_BYTES = 1 << 20


def _arrow_stream(codec: str, stream: BinaryIO) -> Any:
    import pyarrow

    return pyarrow.CompressedInputStream(stream, codec)


_BY_CONTENT: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
    rb"\x28\xb5\x2f\xfd": partial(_arrow_stream, "zstd"),
    rb"\x04\x22\x4d\x18": partial(_arrow_stream, "lz4"),
}
_BY_SUFFIX = {".br": partial(_arrow_stream, "brotli"), ".deflate": partial(_arrow_stream, "gzip")}
"""These have no signature. Arrow's gzip reads zlib's format too."""
_OTHER_CODECS = (".snappy", ".lz4", ".lzo", ".lzo_deflate")
_OTHER_FORMATS = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a ZIP archive or a workbook",
    rb"(?i)(?:\s*%[^\n]*+)*+\s*@relation\s": "ARFF",
    rb"Obj\x01": "an Avro container",
    rb"ORC[^\n]{0,200}\0": "ORC",
    rb"ARROW1\0": "an Arrow file",
}
# A few accents fit a dozen code pages equally well, so only the commonest is offered.
_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


class FileSource(ExitStack):
    def __init__(self, part: Part) -> None:
        super().__init__()
        self.part = part
        self.file: BinaryIO = (
            sys.stdin.buffer if part.path == "-" else self.enter_context(Path(part.path).open("rb"))  # noqa: SIM115
        )
        self.head, self.stream = _peek(self.file)
        self.compressed = False

    def position(self) -> int:
        """How many bytes of the file have been read. 0 for a pipe."""
        return self.file.tell() if self.part.size and not self.file.closed else 0

    def decompress(self) -> None:
        suffix = Path(self.part.path).suffix.lower()
        openers = (opener for start, opener in _BY_CONTENT.items() if re.match(start, self.head))
        if opener := next(openers, _BY_SUFFIX.get(suffix)):
            self.head, self.stream = _peek(opener(self.stream))
            self.compressed = True
        elif suffix in _OTHER_CODECS and self.head and not self.head.startswith(b"PAR1"):
            raise InputError(f"Hadoop's {suffix} files are not read; export with gzip or zstd.")
        for start, what in _OTHER_FORMATS.items():
            if re.match(start, self.head):
                raise InputError(f"it is {what}; save its table as CSV or Parquet.")

    def text(self, encoding: str | None, note: Callable[[str], None]) -> tuple[str, TextIO]:
        """The text's beginning, and the whole of it with every kind of line end made a newline."""
        if encoding is None or codecs.lookup(encoding).name == "utf-8":
            encoding = "utf-8-sig" if encoding else self._encoding(note)
        beginning = io.TextIOWrapper(io.BytesIO(self.head), encoding, "replace").read()
        return beginning, io.TextIOWrapper(self.stream, encoding)

    def _encoding(self, note: Callable[[str], None]) -> str:
        # UTF-8 is the standard. The head may end inside a character, and UTF-16 is full of zeros.
        head = self.head
        errors = head.decode(errors="replace").count("\ufffd") - head.count("\ufffd".encode())
        if errors <= (len(head) == HEAD_BYTES) and head.count(0) * 4 <= len(head):
            return "utf-8-sig"
        from charset_normalizer import from_bytes

        found = from_bytes(self.head, cp_isolation=_ENCODINGS).best()
        if found is None:
            raise InputError("it is not text in a known encoding; name one with --encoding.")
        if not found.encoding.startswith("utf"):
            note(f"The file is not UTF-8 and was read as {found.encoding}; --encoding sets that.")
        return found.encoding


class _PeekedStream(io.RawIOBase):
    """Bytes already read from a stream that may be a pipe, then the rest of it."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self.head, self.rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self.head.readinto(buffer) or self.rest.readinto(buffer)


def _peek(stream: Any) -> tuple[bytes, BinaryIO]:
    head = stream.read(HEAD_BYTES)
    return head, io.BufferedReader(_PeekedStream(head, stream), HEAD_BYTES)
