"""The records of a JSON Lines file, or of a file that is one JSON array."""

import io
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TextIO

from stream_app.errors import InputError
from stream_app.records import limits
from stream_app.records.envelopes import ENVELOPE_KEYS, flat_record
from stream_app.records.formats.schemaless import decode
from stream_app.records.parsed import Parsed, parse_each
from stream_app.records.spec import DEFAULT_TARGET, RecordSpec

DOCUMENT_SIZE = 100_000_000
"""Characters in a file that is one array, which must be held whole."""


def is_document(beginning: str) -> bool:
    """Whether the file is one array, rather than a value on each line."""
    first, _, rest = beginning.lstrip().partition("\n")
    return first.startswith("[") and not (first.rstrip().endswith("]") and rest.strip())


def document_lines(text: TextIO) -> TextIO:
    whole = text.read(DOCUMENT_SIZE + 1)
    if len(whole) > DOCUMENT_SIZE:
        raise InputError("it is one JSON array too large to hold; write one record a line.")
    try:
        return io.StringIO("".join(f"{json.dumps(record)}\n" for record in json.loads(whole)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}.") from None


def json_chunks(text: TextIO, spec: RecordSpec) -> Iterator[Parsed]:
    # In a topic, --target says whether records are flat or envelopes. A file that is only sent or
    # predicted may have no --target, so each of its records is judged by its own keys.
    flat = spec if spec.targets else replace(spec, targets=("",))
    enveloped = replace(spec, targets=()) if spec.targets == (DEFAULT_TARGET,) else spec

    def flatten(record: Any) -> dict[Any, Any]:
        return flat_record(record, enveloped if _looks_enveloped(record) else flat)

    line = 0
    while True:
        lines, size = [], 0
        while size < limits.FILE_CHUNK and (written := _read_line(text)):
            line, size = line + 1, size + len(written)
            if not written.isspace() and not written.startswith(("```", "//")):
                lines.append((line, written.encode()))
        if not size:
            return
        yield parse_each(lines, partial(decode, what="line"), flatten)


def _looks_enveloped(record: Any) -> bool:
    return (
        type(record) is dict
        and record.keys() <= ENVELOPE_KEYS
        and (type(record.get("features")) is dict or {"id", "target"} <= record.keys())
    )


def _read_line(text: TextIO) -> str:
    """A line, cut just past the longest that can be used."""
    line = rest = text.readline(limits.MESSAGE_BYTES + 1)
    while rest and not rest.endswith("\n"):
        rest = text.readline(limits.MESSAGE_BYTES)
    return line
