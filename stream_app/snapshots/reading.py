"""The part of a model's `FeatureSpec` that its snapshot needs, and the way back."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

from msgspec.structs import replace

from stream_app.errors import InputError
from stream_app.records.batch import Field
from stream_app.records.feature_names import split_list_feature
from stream_app.records.flags import Flag, find_flags
from stream_app.records.limits import shown
from stream_app.records.raw_table import EXACT
from stream_app.records.spec import AS_WRITTEN, UTC, FeatureSpec, covers
from stream_app.records.times import LIKELY_EPOCHS, TIME_KINDS, epoch_clock_seconds
from stream_app.records.values import type_value
from stream_app.snapshots.format import Document, Input


def with_reading(document: Document, spec: FeatureSpec) -> Document:
    """Says only what bears on the document's inputs, so that its format is the lowest."""
    names = dict.fromkeys(source.name for source in document.inputs)
    lists = dict.fromkeys(listed[0] for listed in map(split_list_feature, names) if listed)
    times = dict.fromkeys(source.name for source in document.inputs if source.kind in TIME_KINDS)
    categories = document.categories() if spec.categorical else {}
    forced = [name for name in (*names, *lists) if covers(spec.categorical, name)]
    evident = _evidently_categorical(categories)
    has_ids = any(_is_long_number(text) for name in evident for text in categories[name])
    reading = FeatureSpec(
        categorical=() if evident.issuperset(forced) else spec.categorical,
        exact_ids=spec.exact_ids and has_ids,
        time_zone=spec.time_zone if times else AS_WRITTEN,
        timestamps=spec.timestamps if times else (),
        epochs=tuple(name for name in times if spec.rule(name).may_be_epoch),
        lists=tuple(lists),
        missing=spec.missing,
        conventions={name: each for name, each in spec.conventions.items() if name in names},
    )
    if reading == FeatureSpec():
        return document
    return replace(document, reading=reading, format=max(document.format, 3))


def reading_of(document: Document) -> FeatureSpec:
    reading = document.reading or FeatureSpec()
    evident = _evidently_categorical(document.categories())
    return replace(reading, categorical=tuple(sorted(evident.union(reading.categorical))))


def common_reading(documents: Sequence[Document]) -> FeatureSpec:
    """One for the rows of several models. Each holds only the part that bears on its inputs."""
    readings = list(map(reading_of, documents))
    timed = (any(x.kind in TIME_KINDS for x in document.inputs) for document in documents)
    zones = {reading.time_zone for reading in compress(readings, timed)}
    conventions = {pair for reading in readings for pair in reading.conventions.items()}
    markers = {frozenset(reading.missing) for reading in readings}
    if len(zones) > 1 or len(markers) > 1 or len(dict(conventions)) < len(conventions):
        raise InputError(
            "These models read times, gaps or numbers in different ways: pick one with --model."
        )
    united: dict[str, Any] = {
        name: tuple(sorted({each for reading in readings for each in getattr(reading, name) or ()}))
        for name in ("categorical", "timestamps", "epochs", "lists", "missing")
    }
    common = FeatureSpec(
        exact_ids=any(reading.exact_ids for reading in readings),
        time_zone=min(zones, default=AS_WRITTEN),
        conventions=dict(conventions),
        **united,
    )
    for document in documents if len(documents) > 1 else ():
        if why := misreading(document, common):
            raise InputError(
                f"The model {shown(document.model)} reads its features in another way than the "
                f"others, since {why}: pick one with --model."
            )
    return common


def misreading(document: Document, spec: FeatureSpec) -> str | None:
    """Why records that are read by `spec` would not give the inputs that the tree learned."""
    own = reading_of(document)
    for name in sorted(_evidently_categorical(document.categories())):
        if not spec.rule(name).is_categorical:
            return f"it learned with --categorical {name}"
    for source in document.inputs:
        was, now = own.rule(source.name), spec.rule(source.name)
        if now.is_categorical and not was.is_categorical and source.kind != "category":
            return f"it learned without --categorical {source.name}"
        if source.kind in TIME_KINDS and own.time_zone != spec.time_zone:
            return f"it learned with --time-zone {own.time_zone}"
        if source.kind in TIME_KINDS and was.is_timestamp and not now.is_timestamp:
            return f"it learned with --timestamp {source.name}"
        if source.kind == "number" and now.may_be_epoch and _are_epochs(source):
            return f"it learned {source.name} as a number, as --time-zone {AS_WRITTEN} does"
    return None


def _are_epochs(source: Input) -> bool:
    return epoch_clock_seconds(source.high or 0.0, LIKELY_EPOCHS, UTC) is not None


def flags_of(document: Document) -> dict[str, Flag]:
    inputs = ((Field(x.name, x.kind), x.low, x.high) for x in document.inputs)
    return find_flags(inputs, document.categories())


def _evidently_categorical(categories: dict[str, set[str]]) -> set[str]:
    """Only a categorical feature can have a category that spells a number or a timestamp."""
    return {name for name, known in categories.items() if any(map(_spells_a_value, known))}


def _spells_a_value(text: str) -> bool:
    try:
        return text[:1] in "+-.0123456789" and not isinstance(type_value(text), str | None)
    except InputError:
        return False


def _is_long_number(text: str) -> bool:
    return isinstance(typed := type_value(text), float) and abs(typed) >= EXACT
