"""What a branch asks of a record, and how to say it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, timedelta

from stream_app.records.batch import Kind
from stream_app.records.feature_names import split_list_feature
from stream_app.snapshots.format import Document, Node

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_EPOCH = date(1970, 1, 1)
_WHOLE_RANGES = {
    "weekday": (0, 6),
    "day": (1, 31),
    "month": (1, 12),
    "date": ((date.min - _EPOCH).days, (date.max - _EPOCH).days),
}
CATEGORIES_SHOWN = 5


@dataclass(frozen=True)
class Condition:
    """The values of one input that pass. With no bound and no categories, none that is present."""

    feature: str
    kind: Kind
    above: float | None = None
    up_to: float | None = None
    among: tuple[str, ...] | None = None
    except_for: tuple[str, ...] | None = None
    missing: bool = False

    def __str__(self) -> str:
        return self.words()

    def __and__(self, later: "Condition") -> "Condition":
        both = replace(self, missing=self.missing and later.missing)
        if self._passes_none or later._passes_none:
            return Condition(self.feature, self.kind, missing=both.missing)
        if self.kind != "category":
            lows = [c.above for c in (self, later) if c.above is not None]
            highs = [c.up_to for c in (self, later) if c.up_to is not None]
            if highs and set(lows) == {-math.inf}:  # any bound says that the value is present
                lows = []
            if lows and highs and max(lows) >= min(highs):
                lows = highs = []
            return replace(both, above=max(lows, default=None), up_to=min(highs, default=None))
        barred = dict.fromkeys((self.except_for or ()) + (later.except_for or ()))
        lists = [c.among for c in (self, later) if c.among is not None]
        if not lists:
            return replace(both, except_for=tuple(barred))
        allowed = set(lists[-1]).difference(barred)
        return replace(both, among=tuple(x for x in lists[0] if x in allowed), except_for=None)

    def words(self, categories_shown: int | None = CATEGORIES_SHOWN) -> str:
        if membership := self._membership_words():
            return membership
        subject = input_name(self.feature, self.kind)
        if self._passes_none:
            return f"{subject} is missing" if self.missing else "no record"
        if self.except_for == () or (self.above == -math.inf and self.up_to is None):
            return "any record" if self.missing else f"{subject} is present"
        if self.among is not None:
            test = f"is {_list_categories(self.among, categories_shown, 'one of ')}"
        elif self.except_for is not None:
            test = f"is not {_list_categories(self.except_for, categories_shown, 'one of ')}"
        else:
            test = self._calendar_words() if self.kind in _WHOLE_RANGES else self._range_words()
        return f"{subject} {test}{' or missing' if self.missing else ''}"

    @property
    def _passes_none(self) -> bool:
        return not self.among and (self.above, self.up_to, self.except_for) == (None, None, None)

    def _membership_words(self) -> str | None:
        """For a member of a list, which is either true or missing."""
        name, member = split_list_feature(self.feature) or (None, None)
        if not isinstance(member, str) or self.kind != "category":
            return None
        has = (
            "true" in (self.among or ())
            if self.except_for is None
            else "true" not in self.except_for
        )
        return None if has == self.missing else f'{name} {"has" if has else "lacks"} "{member}"'

    def _range_words(self) -> str:
        spell = _clock if self.kind == "hour" else _cut
        bounds = [(">", self.above), ("≤", self.up_to)]
        return " and ".join(f"{sign} {spell(x)}" for sign, x in bounds if x is not None)

    def _calendar_words(self) -> str:
        least, most = _WHOLE_RANGES[self.kind]
        first = least if self.above is None else max(least, math.floor(self.above) + 1)
        last = most if self.up_to is None else min(most, math.floor(self.up_to))
        if first > last:
            return "is out of range"
        start, end = (_calendar_name(self.kind, number) for number in (first, last))
        if first == last:
            return f"is {start}"
        if self.kind == "date" and None in (self.above, self.up_to):
            return f"≤ {end}" if self.above is None else f"≥ {start}"
        return f"is {start} to {end}"


def input_name(feature: str, kind: Kind) -> str:
    return feature if kind in ("number", "category") else f"{feature} ({kind})"


def merge(path: Iterable[Condition]) -> list[Condition]:
    """One condition per input, in the order in which the path first asks about each."""
    merged: dict[tuple[str, Kind], Condition] = {}
    for condition in path:
        key = condition.feature, condition.kind
        merged[key] = merged[key] & condition if key in merged else condition
    return list(merged.values())


def in_words(path: Iterable[Condition]) -> str:
    return ", ".join(map(str, merge(path)))


def branches(document: Document, node: Node) -> dict[int, Condition]:
    """The condition that leads to each node directly below this one."""
    if node.input is None:
        return {}
    source = document.inputs[node.input]
    nothing = Condition(source.name, source.kind)
    children = node.children or []
    if node.groups is None:
        bounds = [None, *node.cuts, None] if node.cuts else [-math.inf, None]
        found = {
            child: replace(nothing, above=bounds[i], up_to=bounds[i + 1])
            for i, child in enumerate(children)
        }
    else:
        groups = dict(zip(children, node.groups, strict=True))
        found = {child: replace(nothing, among=tuple(group)) for child, group in groups.items()}
        if node.other is not None:
            rest = (x for child, group in groups.items() if child != node.other for x in group)
            found[node.other] = replace(nothing, except_for=tuple(rest))
    if node.missing is not None:
        found[node.missing] = replace(found.get(node.missing, nothing), missing=True)
    return found


def _list_categories(categories: tuple[str, ...], shown: int | None, lead: str) -> str:
    quoted = [f'"{category}"' for category in categories[:shown]]
    if len(categories) == 1:
        return quoted[0]
    more = f", and {len(categories) - len(quoted):,} more" if len(quoted) < len(categories) else ""
    return f"{lead}[{', '.join(quoted)}{more}]"


def _cut(number: float) -> str:
    """Six digits, or more for a large number, whose neighbours may differ only in the last."""
    digits = max(6, len(f"{abs(number):.0f}") + 3)
    return f"{number:.{digits if digits <= 18 else 6}g}"


def _clock(hour: float) -> str:
    # The thousandth keeps 14:20, which no float holds exactly, from reading as 14:19:59.
    minutes, seconds = divmod(math.floor(min(max(hour, 0), 24) * 3600 + 0.001), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else "")


def _calendar_name(kind: Kind, number: int) -> str:
    if kind == "date":
        return str(_EPOCH + timedelta(days=number))
    if kind == "day":
        return str(number)
    return _WEEKDAYS[number] if kind == "weekday" else _MONTHS[number - 1]
