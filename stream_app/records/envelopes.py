"""Brings a decoded record of any form to one: a flat dict of names and slots."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from stream_app.records.formats.connect import is_wrapped, unwrap
from stream_app.records.formats.debezium import ChangeEvent, may_be_event, names_event_fields
from stream_app.records.limits import RecordError, shown
from stream_app.records.spec import DEFAULT_TARGET, RecordSpec, Role
from stream_app.records.values import flatten

ENVELOPE_KEYS = frozenset({"features", "target", "model", "id", "weight"})


class Slot(Struct, frozen=True, cache_hash=True):
    """The key of a value whose role its envelope gave. No feature's name can equal it."""

    role: Role
    name: str = ""


_METADATA = {"model": Slot("model"), "id": Slot("id"), "weight": Slot("weight")}
SLOTS = _METADATA | {"target": Slot("target", DEFAULT_TARGET)}
"""Where the value under each of an envelope's keys goes."""


def role_of(key: str | Slot, spec: RecordSpec) -> tuple[Role, str]:
    return (key.role, key.name) if isinstance(key, Slot) else (spec.role(key), key)


def is_envelope(record: dict[Any, Any], spec: RecordSpec) -> bool:
    """With --target, a record is flat unless it is an envelope that names only those targets.

    That lets `send --target` write one form for every worker.
    """
    if not spec.targets:
        return True
    return (
        type(record.get("features")) is dict
        and type(record.get("target")) is dict
        and record.keys() <= ENVELOPE_KEYS
        and all(name in spec.targets for name in record["target"])
    )


def flat_record(record: Any, spec: RecordSpec, labels: bool = False) -> dict[Any, Any] | None:
    """Leaves the record as it is. The result may be the same object.

    None for a change event with nothing to learn, such as a delete.
    """
    if event := ChangeEvent.of(record, spec):
        return event.row_to_learn()
    if type(record) is dict and is_wrapped(record):
        record = unwrap(record)
    if type(record) is not dict:
        raise RecordError(f"A record must be an object, not {shown(record)}.", "not_an_object")
    if not is_envelope(record, spec):
        return _flat(record)
    if not labels and not record.keys() <= ENVELOPE_KEYS:
        unknown = next(key for key in record if key not in ENVELOPE_KEYS)
        raise RecordError(
            f"The key {shown(unknown)} is none of features, target, model, id and weight; "
            "flat records need --target.",
            "unknown_key",
        )
    features, target = record.get("features"), record.get("target")
    if features is not None and type(features) is not dict:
        raise RecordError(f"The features must be an object, not {shown(features)}.")
    flat = dict(_flat(features)) if features else {}
    if type(target) is dict:
        for name, value in flatten(target).items():
            flat[name if spec.targets else Slot("target", name)] = value
    elif target is not None:
        flat[SLOTS["target"]] = target
    for key, slot in _METADATA.items():
        if (value := record.get(key)) is not None:
            flat[getattr(spec, f"{key}_field") or slot] = value
    return flat


def flat_template(template: dict[Any, Any], spec: RecordSpec, labels: bool) -> dict[Any, Any]:
    """A fast path's columns: `flat_record` of a record that has a placeholder for each value.

    Raises ValueError if some field would not become a column of its own.
    """
    if {"schema", "payload"} <= template.keys():
        raise ValueError("Connect's schema says what the payload means")
    if may_be_event(template) and not names_event_fields(spec):
        raise ValueError("each change event says what its row means")
    flat = flat_record(template, spec, labels) or {}
    if len(flat) != len(list(leaves_of(template))) or dict in map(type, flat.values()):
        raise ValueError("two fields have one name")
    return flat


def leaves_of(record: dict[Any, Any]) -> Iterator[Any]:
    for value in record.values():
        yield from leaves_of(value) if type(value) is dict else [value]


def _flat(record: dict[Any, Any]) -> dict[Any, Any]:
    try:
        "".join(record)  # the quickest way to learn that every key is text
    except TypeError:
        return flatten(record)
    return flatten(record) if dict in map(type, record.values()) else record
