"""Records as a parser gives them: flat, but with no roles or types yet."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.records.limits import RecordError
from stream_app.records.raw_table import RawTable
from stream_app.records.rows import Refusal


class Parsed(NamedTuple):
    raw: RawTable
    positions: NDArray[np.int64]
    refusals: list[Refusal]
    elements: NDArray[np.int32] | None = None
    """As in `Rows`. None if no record came in an array."""
    decimal_commas: Collection[str] = ()
    """The columns of a file whose numbers were written with them."""


def parse_each(
    values: Iterable[tuple[int, Any]],
    decode: Callable[[Any], Any],
    flatten: Callable[[Any], dict[Any, Any] | None],
) -> Parsed:
    """The general path: numbered messages or lines, each a record or an array of records.

    `flatten` gives None for a record that holds nothing to learn.
    """
    records, positions, elements, refusals = [], [], [], []
    for position, value in values:
        try:
            decoded = decode(value)
        except RecordError as error:
            refusals.append(Refusal(position, error.cause, str(error), None))
            continue
        for element, record in enumerate(decoded if type(decoded) is list else [decoded]):
            try:
                if (flat := flatten(record)) is not None:
                    records.append(flat)
                    positions.append(position)
                    elements.append(element)
            except RecordError as error:
                refusals.append(Refusal(position, error.cause, str(error), element))
    raw = RawTable.from_dicts(records)
    return Parsed(raw, np.array(positions, np.int64), refusals, np.array(elements, np.int32))
