"""A file or standard input, decompressed and decoded."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from stream_app.errors import InputError

HEAD_BYTES = 1 << 20
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY&SY": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
# A few accents fit a dozen code pages equally well, so only the commonest is offered.
_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


class FileSource:
    def __init__(self, path: str) -> None:
        self.name = "standard input" if path == "-" else path
        self.file: BinaryIO = sys.stdin.buffer if path == "-" else Path(path).open("rb")  # noqa: SIM115
        self.size = Path(path).stat().st_size if path != "-" and self.file.seekable() else None
        self.head, self.stream = _peek(self.file)
        self.compressed = False

    def close(self) -> None:
        if self.file is not sys.stdin.buffer:
            self.file.close()

    def position(self) -> int:
        """How much of `size` has been read."""
        return self.file.tell() if self.size and not self.file.closed else self.size or 0

    def decompress(self) -> None:
        for start, opener in _DECOMPRESSORS.items():
            if self.head.startswith(start):
                self.head, self.stream = _peek(opener(self.stream))
                self.compressed = True
        if self.head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise InputError("it is a ZIP archive or a workbook; save its table as CSV.")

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
