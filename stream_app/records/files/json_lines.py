"""The records of a JSON Lines file, or of a file that is one JSON array."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TextIO

from stream_app.errors import InputError
from stream_app.records import limits
from stream_app.records.envelopes import ENVELOPE_KEYS, flat_record
from stream_app.records.files.layout import MOST_COLUMNS
from stream_app.records.formats.schemaless import decode
from stream_app.records.parsed import Parsed, parse_each
from stream_app.records.spec import DEFAULT_TARGET, RecordSpec
from stream_app.records.values import too_many

DOCUMENT_SIZE = 100_000_000
"""Characters in a file that is one array, which must be held whole."""
DOCUMENT_RECORDS = 2_000_000


def is_document(beginning: str) -> bool:
    """Whether the file is one array, rather than a value on each line."""
    first, _, rest = beginning.lstrip().partition("\n")
    return first.startswith("[") and not (first.rstrip().endswith("]") and rest.strip())


def document_lines(text: TextIO) -> Iterator[str]:
    whole = text.read(DOCUMENT_SIZE + 1)
    too_large = InputError("it is one JSON array too large to hold; write one record a line.")
    # Counted before parsing, since {} takes twenty times its length in memory.
    if len(whole) > DOCUMENT_SIZE or whole.count("{") + whole.count("[") > 2 * DOCUMENT_RECORDS:
        raise too_large
    try:
        records = json.loads(whole)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}.") from None
    if len(records) > DOCUMENT_RECORDS:
        raise too_large
    return map(json.dumps, records)


def text_lines(text: TextIO) -> Iterator[str]:
    """Each is cut just past the longest that can be used."""
    while line := text.readline(limits.MESSAGE_BYTES + 1):
        rest = line
        while rest and not rest.endswith("\n"):
            rest = text.readline(limits.MESSAGE_BYTES)
        yield line


def json_chunks(written: Iterable[str], spec: RecordSpec) -> Iterator[Parsed]:
    # In a topic, --target says whether records are flat or envelopes. A file that is only sent or
    # predicted may have no --target, so each of its records is judged by its own keys.
    flat = spec if spec.targets else replace(spec, targets=("",))
    enveloped = replace(spec, targets=()) if spec.targets == (DEFAULT_TARGET,) else spec

    def flatten(record: Any) -> dict[Any, Any] | None:
        fields = flat_record(record, enveloped if _looks_enveloped(record) else flat)
        if fields and len(fields) > MOST_COLUMNS:
            raise too_many("fields", MOST_COLUMNS)
        return fields

    parse = partial(parse_each, decode=partial(decode, what="line"), flatten=flatten)
    lines, size = [], 0
    for number, line in enumerate(written, 1):
        if not line.isspace() and not line.startswith(("```", "//")):
            lines.append((number, line.encode()))
            size += max(len(line), 40)  # even an empty record costs memory
        if size >= limits.FILE_CHUNK:
            yield parse(lines)
            lines, size = [], 0
    if lines:
        yield parse(lines)


def _looks_enveloped(record: Any) -> bool:
    return (
        type(record) is dict
        and record.keys() <= ENVELOPE_KEYS
        and (type(record.get("features")) is dict or {"id", "target"} <= record.keys())
    )
