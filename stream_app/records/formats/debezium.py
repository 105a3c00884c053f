"""Debezium's change events, which hold a table's row as it was `before` and is `after`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from stream_app.records.formats import connect
from stream_app.records.formats.logical_types import INFINITY
from stream_app.records.limits import RecordError, shown
from stream_app.records.spec import RecordSpec
from stream_app.records.values import flatten, type_target

_INSERT, _UPDATE = "c", "u"
_NEW_ROW = _INSERT, "r"
"""The second is a read of the connector's snapshot."""
_OPERATIONS = (*_NEW_ROW, _UPDATE, "d", "t")
_PADDED_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,5}[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=")


class ChangeEvent:
    def __init__(self, event: dict[str, Any], spec: RecordSpec) -> None:
        self.is_insert, self.is_update = event["op"] == _INSERT, event["op"] == _UPDATE
        self._id_field = spec.id_field
        self.before: dict[Any, Any] = {}
        """What an update with a target shows of the row as it was."""
        self.row: dict[Any, Any] | None = None
        """The row's columns, or None if the event is neither a question nor has a target."""
        self.had_target: bool | None = False
        """Before the event. None if it does not say, as by PostgreSQL's default."""
        if event["op"] in _NEW_ROW:
            self.row = _columns(event.get("after"))
        elif self.is_update and has_target(after := _columns(event.get("after")), spec):
            before = _columns(event.get("before") or {})
            self.row, self.before = after, before
            self.had_target = has_target(before, spec) if before.keys() & spec.targets else None

    @classmethod
    def of(cls, record: Any, spec: RecordSpec) -> "ChangeEvent | None":
        """None for any other record, and if the options name fields of the event itself."""
        is_wrapped = type(record) is dict and connect.is_wrapped(record)
        event = record["payload"] if is_wrapped else record
        if type(event) is not dict or not may_be_event(event) or not any(spec.targets):
            return None
        images = event.get("before"), event.get("after")
        if event["op"] not in _OPERATIONS or dict not in map(type, (event.get("source"), *images)):
            return None
        if names_event_fields(spec):
            return None
        return cls(connect.unwrap(record) if is_wrapped else event, spec)

    def doubts(self, spec: RecordSpec) -> Iterator[str]:
        """A sentence for each column that seems to be a decimal whose scale was not sent."""
        for name, value in (self.row or {}).items():
            is_encoded = type(value) is str and _PADDED_BASE64.fullmatch(value)
            if is_encoded and spec.role(name) in ("feature", "target"):
                yield (
                    f"The column {shown(name)} holds Base64, which is read as text. If it is a "
                    "decimal, send the schemas too, or set decimal.handling.mode=double."
                )

    def row_to_learn(self) -> dict[Any, Any] | None:
        """For a reader that cannot tell this row's events from other rows'."""
        if self.had_target is None:
            name = (
                f"{shown(self._id_field)}, which --id-field names," if self._id_field else "a key"
            )
            raise RecordError(
                f"The update has neither {name} nor the row as it was before, so it may repeat a "
                "row that was learned.",
                "no_id",
            )
        return None if self.had_target else self.row


def may_be_event(record: dict[Any, Any]) -> bool:
    return "op" in record and ("after" in record or "before" in record)


def names_event_fields(spec: RecordSpec) -> bool:
    return any(name.startswith(("after.", "before.")) for name in spec.targets)


def targets_of(row: dict[Any, Any], spec: RecordSpec) -> dict[str, Any]:
    """Those that have a value, typed. None of them if one is unusable, as the checks will say."""
    try:
        typed = {name: type_target(row.get(name)) for name in spec.targets}
    except RecordError:
        return {}
    return {name: value for name, value in typed.items() if value is not None}


def has_target(row: dict[Any, Any], spec: RecordSpec) -> bool:
    try:
        return any(type_target(row.get(name)) is not None for name in spec.targets)
    except RecordError:  # the checks refuse it, and name the field
        return True


def _columns(image: Any) -> dict[Any, Any]:
    if type(image) is not dict:
        raise RecordError(
            f"The event's row must be an object, not {shown(image)}.", "not_an_object"
        )
    return flatten({name: _value(value) for name, value in image.items()})


def _value(value: Any) -> Any:
    """What can be told without a schema: an infinite time, and a decimal of variable scale."""
    if type(value) is int and INFINITY <= abs(value) <= 2**63:
        return None
    if type(value) is dict and value.keys() == {"scale", "value"}:
        with suppress(ValueError, TypeError, ArithmeticError):
            return connect.variable_decimal(value) if type(value["value"]) is str else value
    return value
