"""What is known of each column of a dense row: its kind and the range of its values.

An *input* is one kind of value of one feature. An *output* is one number that the model fits: a
regression target, or one class of a target as 0 or 1.
"""

import numpy as np

from stream_app.jit.component import Array, Changed, Component, Record, array, record
from stream_app.jit.kernels import inlined

RARE = -1.0
"""Stands for every category that has no id of its own."""
FIRST_LOOK = 32
"""After this many values, a column is checked for a wild one among them."""

INPUT = record(
    categorical="?",
    seen="i8",
    novel="i8",  # values that look like a fresh id
    low="f8",
    high="f8",
    last="f8",
    total_variation="f8",  # the sum of its steps from row to row
)
OUTPUT = record(target="i8", seen="i8", whole="?", mean="f8", low="f8", high="f8", last="f8")


class Columns(Component):
    input_count: int = 0
    """In use. The axis has spare entries, so that most new inputs move no array."""
    numeric_count: int = 0
    check_due: bool = False
    inputs: Array = array(INPUT, "inputs")
    outputs: Array = array(OUTPUT, "outputs")


@inlined
def clip(value: float, bounds: Record) -> float:
    return min(max(value, bounds.low), bounds.high)


@inlined
def _widen(column: Changed[Record], value: float) -> float:
    """Widen a range toward `value`, but at most threefold. Returns the value clipped to it."""
    if column.seen == 0:
        column.low = column.high = value
    elif value < column.low or value > column.high:
        margin = 2 * (column.high - column.low)
        if margin > 0 and column.seen >= 8:
            value = min(max(value, column.low - margin), column.high + margin)
        column.low, column.high = min(column.low, value), max(column.high, value)
    column.seen += 1
    return value


@inlined
def update_inputs(columns: Changed[Columns], values: Array) -> bool:
    """Returns whether the row has a rare category."""
    has_rare = False
    for index in range(columns.input_count):
        input, value = columns.inputs[index], values[index]
        if np.isnan(value):
            continue
        if input.categorical:
            input.seen += 1
            has_rare |= value == RARE
        else:
            input.novel += value == input.high + 1
            clipped = _widen(input, value)
            columns.check_due |= input.seen == FIRST_LOOK
            input.total_variation += abs(clipped - input.last) if input.seen > 1 else 0.0
            input.last = clipped
    return has_rare


@inlined
def update_output(columns: Changed[Columns], index: int, value: float, rows: float) -> float:
    """`rows` is how many values its mean is over. Returns the value clipped to the new range."""
    output = columns.outputs[index]
    output.last = value
    output.whole = (output.whole or output.seen == 0) and value == np.floor(value)
    clipped = _widen(output, value)
    columns.check_due |= output.seen == FIRST_LOOK
    output.mean += (value - output.mean) / rows
    return clipped
