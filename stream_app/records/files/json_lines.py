"""The records of a JSON Lines file, or of a file that is one JSON array."""

import io
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TextIO

import numpy as np

from stream_app.errors import InputError
from stream_app.records import limits
from stream_app.records.decoding import decode
from stream_app.records.envelopes import ENVELOPE_KEYS, flat_record
from stream_app.records.files import sheet
from stream_app.records.files.sheet import Sheet
from stream_app.records.limits import RecordError
from stream_app.records.raw_table import RawTable
from stream_app.records.rows import Refusal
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


def json_sheets(text: TextIO, spec: RecordSpec) -> Iterator[Sheet]:
    # With targets a reading takes records as flat, and without them as envelopes. A file that is
    # only sent or predicted names none, so each of its records says which it is.
    flat = spec if spec.targets else replace(spec, targets=("",))
    enveloped = replace(spec, targets=()) if spec.targets == (DEFAULT_TARGET,) else spec
    line = 0
    while True:
        records, lines, elements, refusals, size = [], [], [], [], 0
        while size < sheet.CHUNK_SIZE and (written := _read_line(text)):
            line, size = line + 1, size + len(written)
            if written.isspace() or written.startswith(("```", "//")):
                continue
            try:
                value = decode(written.encode())
            except RecordError as error:
                message = str(error).replace("The message", "The line")
                refusals.append(Refusal(line, error.cause, message))
                continue
            for element, record in enumerate(value if type(value) is list else [value]):
                try:
                    records.append(flat_record(record, enveloped if _has_parts(record) else flat))
                    lines.append(line)
                    elements.append(element)
                except RecordError as error:
                    refusals.append(Refusal(line, error.cause, str(error), element))
        if not size:
            return
        places = np.array(lines, np.int64), np.array(elements, np.int32)
        yield Sheet(RawTable.from_dicts(records), *places, refusals)


def _has_parts(record: Any) -> bool:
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
