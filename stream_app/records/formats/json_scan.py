"""Reads JSON messages that differ from each other only in their values.

It converts the numbers that it can convert exactly. Any other value is left to a JSON parser.
"""

import numpy as np

from stream_app.jit.kernels import inlined, lean_kernel
from stream_app.records.formats.slices import are_equal

_QUOTE, _BACKSLASH, _COMMA, _CLOSE, _MINUS, _POINT, _ZERO, _SPACE = b'"\\,}-.0 '
_NULL = tuple(b"null")
_IN_WORDS = np.array([byte in b"true false null +-.0123456789eE" for byte in range(256)])
_POWERS = np.array([float(10**power) for power in range(23)])
"""Those that a float holds exactly."""
_EXACT = 2**53


@inlined
def _halves(number: float) -> tuple[float, float]:
    """Two floats of 26 bits whose sum it is, so that their products are exact (Dekker, 1971)."""
    scaled = number * (2**27 + 1)
    high = scaled - (scaled - number)
    return high, number - high


@inlined
def _divide(digits: int, power: float) -> float:
    """The float nearest to the quotient, or NaN if that is too close to call."""
    rounded = float(digits)
    quotient = rounded / power
    if digits < _EXACT:
        return quotient
    (a, b), (c, d), product = _halves(quotient), _halves(power), quotient * power
    error = a * c - product + a * d + b * c + b * d
    correction = (rounded - product - error + (digits - int(rounded))) / power
    nearest = quotient + correction * (1 - 1e-6)
    return nearest if nearest == quotient + correction * (1 + 1e-6) else np.nan


@inlined
def _digits(data: np.ndarray, at: int, digits: int) -> tuple[int, int]:
    """Appends up to 18 digits in all, and gives the place after them."""
    while _ZERO <= data[at] <= _ZERO + 9 and digits < 10**17:
        digits, at = 10 * digits + (data[at] - _ZERO), at + 1
    return digits, at


@inlined
def _number(data: np.ndarray, start: int) -> tuple[float, int]:
    """The plain decimal that starts here, or NaN, and the place after it."""
    first = start + (data[start] == _MINUS)
    digits, point = _digits(data, first, 0)
    if point == first or (data[first] == _ZERO and point > first + 1):
        return np.nan, start
    at, decimals = point, 0
    if data[point] == _POINT:
        digits, at = _digits(data, point + 1, digits)
        decimals = at - point - 1
        if not 0 < decimals < len(_POWERS):
            return np.nan, start
    size = _divide(digits, _POWERS[decimals])
    if size >= _EXACT:  # it may be an id, which must keep every digit
        return np.nan, start
    return -size if first > start else size, at


@inlined
def _ends_value(byte: int) -> bool:
    return byte <= _SPACE or byte in (_COMMA, _CLOSE)


@inlined
def _is_null(data: np.ndarray, at: int) -> bool:
    return (data[at], data[at + 1], data[at + 2], data[at + 3]) == _NULL


@inlined
def _after_value(data: np.ndarray, at: int, end: int) -> int:
    """The place after a string, number or keyword. It is past `end` for anything else."""
    if data[at] == _QUOTE:
        at += 1
        while at < end and data[at] != _QUOTE:
            at += 1 + (data[at] == _BACKSLASH)
        return at + 1
    start = at
    while at < end and not _ends_value(data[at]):
        if not _IN_WORDS[data[at]]:
            return end + 1
        at += 1
    return at if at > start else end + 1


@inlined
def _after_text(data: np.ndarray, at: int, end: int, text: np.ndarray, span: range) -> int:
    """The place after `text[span]`, which is past `end` if the message has something else."""
    stop = at + len(span)
    return stop if stop <= end and are_equal(data, at, text, span.start, len(span)) else end + 1


@lean_kernel
def scan(
    data: np.ndarray,
    starts: np.ndarray,
    text: np.ndarray,
    gaps: np.ndarray,
    matched: np.ndarray,
    numbers: np.ndarray,
    others: np.ndarray,
) -> int:
    """Finds the messages that have the same text around their values. `data` ends in zeros.

    Before value `v` comes `text[gaps[v]:gaps[v + 1]]`, and one more such piece ends a message.
    The values of the messages that are `matched` go to `numbers`, one message after another. For
    a value that is neither converted nor null, a column of `others` gets its index in `numbers`,
    its start and its stop. Returns the number of those.
    """
    width, done, count = len(gaps) - 2, 0, 0
    for message in range(len(matched)):
        end, kept = starts[message + 1], count
        at = _after_text(data, starts[message], end, text, range(gaps[0], gaps[1]))
        for value in range(width):
            if at >= end:
                at = end + 1
                break
            number, after = _number(data, at)
            if number != number or not _ends_value(data[after]):
                number, after = np.nan, _after_value(data, at, end)
                if not (after == at + 4 and _is_null(data, at)):
                    others[0, count], others[1, count], others[2, count] = done + value, at, after
                    count += 1
            numbers[done + value] = number
            at = _after_text(data, after, end, text, range(gaps[value + 1], gaps[value + 2]))
        matched[message] = at == end
        if at == end:
            done += width
        else:
            count = kept
    return count
