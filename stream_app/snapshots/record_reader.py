"""One record as the values of a snapshot's inputs."""

import math
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from stream_app.records.batch import Field, Kind
from stream_app.records.feature_names import split_list_feature
from stream_app.records.flags import TRUTH
from stream_app.records.known_features import KnownFeatures, warn_unused
from stream_app.records.limits import LARGEST_NUMBER, RecordError, shown
from stream_app.records.lists import LISTS, list_features
from stream_app.records.one_record import type_feature
from stream_app.records.raw_table import EXACT
from stream_app.records.times import Moment
from stream_app.records.values import MISSING_MARKERS, as_dict, flatten
from stream_app.snapshots.format import Document
from stream_app.snapshots.reading import flags_of, reading_of

_NUMBERS = frozenset({float, int})

Inputs = Sequence[Any]
"""A record as the tree sees it: per input a number, a category, or None if it is missing."""
Report = Callable[[str], object]
"""Takes the sentence that says why a value is not used."""


class RecordReader:
    def __init__(self, document: Document) -> None:
        self.spec, self.flags = reading_of(document), flags_of(document)
        self.known = KnownFeatures(Field(source.name, source.kind) for source in document.inputs)
        self._size = len(document.inputs)
        self._slots: dict[str, dict[str, int]] = {name: {} for name in self.known.forms}
        for index, source in enumerate(document.inputs):
            self._slots.setdefault(source.name, {})[source.kind] = index
        self.names = self._slots.keys()
        """Of the fields that it reads."""
        self._number_slots = {
            name: slots["number"]
            for name, slots in self._slots.items()
            if "number" in slots and not any(self.spec.rule(name))
        }
        """The inputs that take any number just as it is."""
        self._nests = any("." in name for name in self._slots)
        all_numbers = len(self._number_slots) == self._size > 1
        self._pick_numbers = itemgetter(*self._number_slots) if all_numbers else None

    def read(self, record: Mapping[Any, Any], report: Report = warn_unused) -> Inputs:
        """Types the fields that the tree reads. Others may hold anything."""
        fields = record if type(record) is dict else as_dict(record)
        if self._nests and any(isinstance(value, dict) for value in fields.values()):
            fields = flatten(fields)
        if self._pick_numbers:
            try:  # the common case of a number for every input needs no loop
                numbers = self._pick_numbers(fields)
                if _NUMBERS.issuperset(map(type, numbers)) and math.hypot(*numbers) <= EXACT:
                    return numbers
            except (KeyError, OverflowError):
                pass
        inputs: list[Any] = [None] * self._size
        number_slot, least, most = self._number_slots.get, -LARGEST_NUMBER, LARGEST_NUMBER
        has_feature = False
        for name, value in fields.items():
            slot = number_slot(name)
            if slot is not None and (type(value) is float or type(value) is int):
                has_feature = True
                if value >= least and value <= most:
                    inputs[slot] = value + 0.0
            elif (name := str(name)) in self._slots:
                has_feature = True
                self._read_field(name, value, inputs, report)
        if not has_feature and (sentence := self.known.none_among(list(map(str, fields)))):
            report(sentence)
        return inputs

    def takes_as_numbers(self, names: list[str]) -> bool:
        """Whether numbers under these names need no typing."""
        return (self.names & names) <= self._number_slots.keys()

    def unread(self, record: Mapping[Any, Any]) -> dict[str, str]:
        found: dict[str, str] = {}
        inputs = [None] * self._size
        for name, value in flatten(as_dict(record)).items():
            if type(value) in _NUMBERS and name in self._number_slots:
                continue
            sentences: list[str] = []
            if name in self._slots:
                try:
                    self._read_field(name, value, inputs, sentences.append)
                except RecordError as error:
                    sentences.append(str(error))
            elif (split_list_feature(name) or [name])[0] not in self._slots:
                sentences.append(f"{shown(name)} is not one of the model's features.")
            if sentences:
                found[name] = sentences[0]
        return found

    def _read_field(self, name: str, value: Any, inputs: list[Any], report: Report) -> None:
        if isinstance(value, LISTS) and name in self.spec.lists:
            features, values = list_features(name, value, self.spec)
            for feature, item in zip(features, values, strict=True):
                if feature in self._slots and item is not None:
                    self._read_field(feature, item, inputs, report)
            if features and (sentence := self.known.mismatch(Field(features[0], "number"))):
                report(sentence)
            return
        if isinstance(value, dict):
            report(f"{shown(name)} holds an object, which is read as missing.")
            return
        typed, slots = type_feature(name, value, self.spec), self._slots[name]
        if typed is None:
            return
        kind: Kind
        if isinstance(typed, Moment):
            kind = "hour"
            for part, slot in slots.items():
                inputs[slot] = getattr(typed, part, None)
        else:
            if name in self.flags and typed in TRUTH:
                typed = self.flags[name][TRUTH[typed]]
            if (kind := "category" if type(typed) is str else "number") in slots:
                inputs[slots[kind]] = typed
        is_lost = kind not in slots and typed not in MISSING_MARKERS
        if is_lost and (sentence := self.known.mismatch(Field(name, kind))):
            report(sentence)
