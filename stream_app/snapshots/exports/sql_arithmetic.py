"""Sums, limits and calibration as SQL expressions."""

import math
from collections.abc import Callable

from stream_app.snapshots.calibration import slopes
from stream_app.snapshots.exports.dialects import Dialect
from stream_app.snapshots.format import Output, limits

_GROUP = 40
"""Databases limit the arguments of a function and the depth of a sum, so long lists are nested."""
_LEAST_EXPONENT = -100
"""PostgreSQL raises where EXP would underflow."""


def in_groups(items: list) -> list[list]:
    return [items[start : start + _GROUP] for start in range(0, len(items), _GROUP)]


def total(parts: list[str], space: str = " ") -> str:
    return _nest(parts, lambda group: "(" + f"{space}+ ".join(group) + ")")


def greatest(parts: list[str], sql: Dialect) -> str:
    return _nest(parts, lambda group: f"{sql.greatest}({', '.join(group)})")


def clip(value: str, low: float, high: float, sql: Dialect) -> str:
    for function, bound in [(sql.greatest, low), (sql.least, high)]:
        if math.isfinite(bound):
            value = f"{function}({value}, {sql.number(bound)})"
    return value


def exp(value: str, sql: Dialect) -> str:
    return f"EXP({clip(value, _LEAST_EXPONENT, math.inf, sql)})"


def calibrated(score: str, output: Output, sql: Dialect) -> str:
    if output.calibration is None:
        return score
    curve = output.calibration.knots, output.calibration.shifts
    knots, shifts, rises = ([*map(sql.number, x)] for x in (*curve, slopes(*curve)))
    rows = [f"WHEN {score} < {knots[0]} THEN {shifts[0]}"] + [
        f"WHEN {score} < {end} THEN {shift} + {rise} * ({score} - {start})"
        for start, end, shift, rise in zip(knots, knots[1:], shifts, rises, strict=False)
    ]
    shifted = "\n    ".join([f"{score} + CASE", *rows, f"ELSE {shifts[-1]}"]) + "\n  END"
    return clip(shifted, *limits(output), sql)


def _nest(parts: list[str], combine: Callable[[list[str]], str]) -> str:
    while len(parts) > 1:
        parts = [combine(group) if len(group) > 1 else group[0] for group in in_groups(parts)]
    return parts[0]
