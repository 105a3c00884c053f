"""How long a record waits for its label, and what becomes of it if none comes."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

from stream_app.errors import InputError
from stream_app.records.limits import shown
from stream_app.records.spec import DEFAULT_TARGET

LABEL_WAIT = 250_000
MOST_RECORDS = 100_000_000
_MILLISECONDS = {"ms": 1, "s": 1_000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_LONGEST = 3_650 * _MILLISECONDS["d"]


@dataclass(frozen=True)
class LabelPolicy:
    wait: int | str = LABEL_WAIT
    """A number of the model's records, or a duration in event time, such as "3h"."""
    default: dict[str, Any] | None = None
    """By target, the label of a record whose wait ends without one."""

    @property
    def duration(self) -> int | None:
        """The wait in milliseconds, unless it is a count."""
        return _milliseconds(self.wait) if isinstance(self.wait, str) else None

    def __str__(self) -> str:
        return self.wait if isinstance(self.wait, str) else f"{self.wait:,} records"


def parse_wait(text: str) -> int | str:
    text = text.strip()
    if re.fullmatch(r"[0-9][0-9_]{0,15}", text):
        if not 1 <= (count := int(text.replace("_", ""))) <= MOST_RECORDS:
            raise InputError(f"A count of records must be from 1 to {MOST_RECORDS:,}.")
        return count
    if not 1 <= _milliseconds(text) <= _LONGEST:
        raise InputError("A duration must be from 1ms to 3650d.")
    return text


def spell_wait(milliseconds: float) -> str:
    """A round duration that is at least this long."""
    fitting = [unit for unit, size in _MILLISECONDS.items() if 2 * size <= milliseconds]
    unit = fitting[-1] if fitting else "ms"
    return f"{max(math.ceil(milliseconds / _MILLISECONDS[unit]), 1)}{unit}"


def _milliseconds(text: str) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(ms|s|m|h|d)", text)):
        raise InputError(
            f"{shown(text)} is neither a count of records nor a duration such as 90s, 3h or 7d."
        )
    return round(float(match[1]) * _MILLISECONDS[match[2]])


def parse_default(text: str | None, targets: tuple[str, ...]) -> dict[str, Any] | None:
    """JSON, as a label would have it, or else plain text. An object gives a value by target."""
    from stream_app.records.values import flatten, type_target

    if text is None:
        return None
    try:
        value = json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        value = text
    given = value if isinstance(value, dict) else dict.fromkeys(targets or [DEFAULT_TARGET], value)
    values = flatten(given).items()
    default = {name: None if isinstance(v, list) else type_target(v) for name, v in values}
    if not default or None in default.values():
        raise InputError(f"--default-label must be a number or a class, not {shown(text)}.")
    if targets and (unknown := default.keys() - set(targets)):
        raise InputError(f"--default-label names {shown(min(unknown))}, which is no --target.")
    return default
