"""What is known of each column of a dense row: its kind and the range of its values.

An *input* is one kind of value of one feature. An *output* is one number that the model fits: a
regression target, or one class of a target as 0 or 1. A value is *wild* if it is far outside its
column's range. The range takes it in only once such values keep coming.
"""

import numpy as np

from stream_app.jit.component import Array, Changed, Component, Record, array, record
from stream_app.jit.kernels import inlined

RARE = -1.0
"""Stands for every category that has no id of its own."""
WILD_MARGIN = 2.0
"""In widths of the range. It is more while the range rests on few values."""
MOST_WILD = 16
"""How many wild values it takes to move a range. One that rests on few values needs fewer."""
WILD_MEMORY = 30_000
"""The count of them fades over this many rows."""
WEIGHT_ROWS = 5000
MOST_WEIGHT = 1000.0
"""In mean weights."""

_RANGE = {
    "seen": "i8",
    "low": "f8",
    "high": "f8",
    "last": "f8",
    "changes": "i8",  # values unlike the one before
    "last_seen": "i8",  # a serial
    "wild": "f8",
    "wild_at": "i8",  # the `seen` at which `wild` was last faded
}
INPUT = record(
    categorical="?",
    novel="i8",  # values that look like a fresh id
    total_variation="f8",  # the sum of its steps from row to row
    **_RANGE,
)
OUTPUT = record(
    id="f8",
    target="i8",
    hidden="?",  # a target that too few records have had, to be left out of answers
    whole="?",  # every value was a whole number
    born="i8",  # a serial
    count="i8",  # the rows that had this target or were of this class
    weight="f8",
    mean="f8",
    variance="f8",
    median="f8",
    **_RANGE,
)


class Columns(Component):
    input_count: int = 0
    """In use. The axis has spare entries, so that most new inputs move no array."""
    numeric_count: int = 0
    mean_weight: float = 0.0
    wild_targets: int = 0
    """Those that were not learned."""
    inputs: Array = array(INPUT, "inputs")
    outputs: Array = array(OUTPUT, "outputs")


@inlined
def clip(value: float, bounds: Record) -> float:
    return min(max(value, bounds.low), bounds.high)


@inlined
def _admit(column: Changed[Record], value: float, trusting: bool) -> bool:
    """Widen the range to `value`, unless it is wild."""
    if column.seen == 0:
        column.low = column.high = column.last = value
    elif value < column.low or value > column.high:
        jump = max(column.low - value, value - column.high)
        margin = WILD_MARGIN * (1 + 200 / max(column.changes, 8))
        if jump > margin * (column.high - column.low) and not trusting:
            column.wild = column.wild * np.exp((column.wild_at - column.seen) / WILD_MEMORY) + 1
            column.wild_at = column.seen
            if column.changes >= 8 and column.wild < min(2 + column.changes / 50, MOST_WILD):
                return False
            column.wild = 0.0
        column.low, column.high = min(column.low, value), max(column.high, value)
    column.seen += 1
    column.changes += value != column.last
    return True


@inlined
def update_inputs(columns: Changed[Columns], values: Array, serial: int) -> bool:
    """Returns whether the row has a rare category."""
    has_rare = False
    for index in range(columns.input_count):
        input, value = columns.inputs[index], values[index]
        if np.isnan(value):
            continue
        input.last_seen = serial
        if input.categorical:
            input.seen += 1
            has_rare |= value == RARE
        else:
            input.novel += value == input.high + 1
            if _admit(input, value, False):
                input.total_variation += abs(value - input.last)
                input.last = value
    return has_rare


@inlined
def update_outputs(
    columns: Changed[Columns],
    values: Changed[Array],
    weight: float,
    serial: int,
    classifies: bool,
    trusting: bool,
) -> None:
    """Wild targets become missing in `values`, unless it is `trusting`."""
    for index in range(len(values)):
        output, value = columns.outputs[index], values[index]
        if np.isnan(value):
            continue
        if not _admit(output, value, trusting or classifies):
            values[index] = np.nan
            columns.wild_targets += 1
            continue
        output.whole = (output.whole or output.seen == 1) and value == np.floor(value)
        output.weight += weight
        share = weight / output.weight
        output.mean += share * (value - output.mean)
        output.variance += share * ((value - output.mean) * (value - output.mean) - output.variance)
        if not classifies:  # a step toward the value, of a size that suits the values' spread
            step = max(3 * share, 1e-3) * (
                abs(output.last - output.mean) + abs(output.mean - output.median)
            )
            output.median += min(max(value - output.median, -step), step)
        if value == 1 or not classifies:
            output.count, output.last_seen = output.count + 1, serial
        output.last = value


@inlined
def admit_weight(columns: Changed[Columns], weight: float, serial: int) -> float:
    """Returns the weight, capped so that one wild row cannot outweigh all others."""
    weight = min(weight, MOST_WEIGHT * columns.mean_weight) if serial >= 32 else weight
    columns.mean_weight += (weight - columns.mean_weight) / min(serial + 1, WEIGHT_ROWS)
    return weight
