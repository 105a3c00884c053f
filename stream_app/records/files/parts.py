"""The files that make up one table, in the order in which they are read."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from stream_app.errors import InputError

_MARKER = re.compile(
    r"_SUCCESS|_(committed|started)_.*|(_|_common_|.*\.)metadata|.*(\.crc|manifest|_\$folder\$)"
)
"""What exporters write beside the parts. A shell's * can bring these in by name."""
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
# These keep the files of deleted rows, and only their log says which files still count.
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


class Part(NamedTuple):
    path: str
    size: int | None
    """None for a pipe."""
    partition: dict[str, str]
    """The columns that its key=value folders give."""

    @property
    def name(self) -> str:
        if self.path == "-":
            return "standard input"
        return self.path if self.path.isprintable() else repr(self.path)


def find_parts(paths: Sequence[str], named: Collection[str] = ()) -> list[Part]:
    """The paths in the order given, with a folder's files in the natural order of their names.

    A key=value folder that holds all the paths gives a column only if its key is `named`.
    """
    given = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100  # keeps links' names
    shared = Path(os.path.commonpath(given))
    above = {key: value for key, value in _partition(shared).items() if key in named}
    parts = []
    for path, absolute in zip(paths, given, strict=True):
        if path != "-" and absolute.is_dir():
            files = list(map(str, _walk(Path(path))))
        else:
            files = [] if len(paths) > 1 and _MARKER.fullmatch(absolute.name) else [path]
        for file in files:
            folder = (absolute / Path(file).relative_to(path)).parent
            below = _partition(Path(*folder.parts[len(shared.parts) :]))
            size = Path(file).stat().st_size if file != "-" and Path(file).is_file() else None
            parts.append(Part(file, size, above | below))
    if not parts:
        raise InputError(f"There is no file of data in {', '.join(paths)}.")
    return parts


def is_read(file: Path, paths: Sequence[str]) -> bool:
    """Whether a file is among these paths or in their folders, or would be once written."""
    given = [Path(path) for path in paths if path != "-"]
    return any(
        file.resolve().is_relative_to(path.resolve()) or (file.exists() and file.samefile(path))
        for path in given
    )


def _walk(folder: Path) -> Iterator[Path]:
    for log, kind in _TABLE_LOGS.items():
        if any(folder.glob(log)):
            raise InputError(f"{folder} is a {kind} table, which is not read; export its rows.")
    for entry in sorted(folder.iterdir(), key=_natural_order):
        hidden = entry.name.startswith(".") or (entry.name[0] == "_" and "=" not in entry.name)
        if not (hidden or _MARKER.fullmatch(entry.name)):
            yield from _walk(entry) if entry.is_dir() else [entry]


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    """Puts month=2 before month=10."""
    pieces = re.split(r"([0-9]+)", unquote(path.name))
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], path.name


def _partition(folder: Path) -> dict[str, str]:
    names = (os.fsencode(name) for name in folder.parts if "=" in name[1:])
    pairs = (map(unquote, name.split(b"=", 1)) for name in names)
    return {key: "" if value == _NO_VALUE else value for key, value in pairs}
