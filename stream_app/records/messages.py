"""The message values of one fetch, as checked rows."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stream_app.records import limits
from stream_app.records.decoding import decode
from stream_app.records.envelopes import flat_record
from stream_app.records.limits import RecordError, shown
from stream_app.records.raw_table import RawTable
from stream_app.records.rows import Refusal, Rows, in_order, places_in
from stream_app.records.spec import CHOOSING, RecordSpec, nearest
from stream_app.records.typed_decoder import Outline, SparseDecoder, TypedDecoder, widen
from stream_app.records.unchecked import UncheckedBatch

if TYPE_CHECKING:
    from stream_app.records.avro import Registry

Part = tuple[UncheckedBatch, NDArray[np.int64], NDArray[np.int32]]
"""Some of a fetch's records, with each one's message and its element in that message."""


class MessageReader:
    """Remembers what a topic's records look like, for speed alone: results never depend on it."""

    def __init__(
        self, spec: RecordSpec, keep_questions: bool = False, registry: "Registry | None" = None
    ) -> None:
        self.spec, self.keep_questions, self.registry = spec, keep_questions, registry
        self._names: set[Any] = set()
        self._habits = {labels: _Habit(spec, labels) for labels in (False, True)}

    def read(
        self,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None] | None = None,
        *,
        labels: bool = False,
    ) -> tuple[Rows, list[Refusal]]:
        """Rows and refusals, both in input order. `labels` says that this is a label topic."""
        messages: Any = values if all(values) else [value or b"" for value in values]
        refusals: list[Refusal] = []
        checked = []
        for unchecked, positions, elements in self._parts(messages, labels, refusals):
            if self.spec.model_from_key:
                names = self._key_names(keys or [None] * len(values))
                unchecked.marks["model"] = [names[position] for position in positions.tolist()]
            rows, refused = unchecked.check(
                self.spec, positions, elements, keep_questions=self.keep_questions, labels=labels
            )
            checked.append(rows)
            refusals += refused
        rows = Rows.concatenate(checked)
        if len(checked) > 1:
            rows = rows.take(np.argsort(rows.positions, kind="stable"))
        return rows, in_order(refusals)

    def unmatched_options(self) -> list[str]:
        """A sentence for each option whose field no record has been seen to hold."""
        names = [name for name in self._names if isinstance(name, str)]
        return [
            f"No record so far has {shown(name)}, which {option} names; the nearest field is "
            f"{shown(nearest(name, names))}."
            for option, name in self.spec.unmatched(names)
            if names and option in CHOOSING
        ]

    def _note_names(self, names: Iterable[Any]) -> None:
        if len(self._names) < limits.FEATURES:
            self._names.update(names)

    def _parts(self, values: Sequence[bytes], labels: bool, refusals: list[Refusal]) -> list[Part]:
        parts: list[Part] = []
        left: Sequence[int] = range(len(values))
        habit = self._habits[labels]
        if not values:
            return parts
        if self.registry and self.registry.holds(values[len(values) // 2]):
            tables, left = self.registry.decode_columns(values, self.spec, labels)
            for columns, positions in tables:
                self._note_names(columns)
                unchecked = UncheckedBatch.from_columns(columns, len(positions), self.spec)
                parts.append((unchecked, positions, np.zeros(len(positions), np.int32)))
        elif habit.shape and (decoded := habit.shape.decode(values)):
            positions, elements = places_in(decoded.counts)
            parts.append((decoded.unchecked, positions, elements))
            habit.taken += len(positions)
            left = decoded.missed
        if left:
            parts += self._read_any(values, left, labels, refusals)
        return parts

    def _read_any(
        self, values: Sequence[bytes], left: Sequence[int], labels: bool, refusals: list[Refusal]
    ) -> list[Part]:
        """The general path."""
        records, flats, positions, elements = [], [], [], []
        for position in left:
            try:
                decoded = self._decode(values[position])
            except RecordError as error:
                refusals.append(Refusal(position, error.cause, str(error), None))
                continue
            for element, record in enumerate(decoded):
                try:
                    flats.append(flat_record(record, self.spec, labels))
                except RecordError as error:
                    refusals.append(Refusal(position, error.cause, str(error), element))
                else:
                    records.append(record)
                    positions.append(position)
                    elements.append(element)
        if not records:
            return []
        raw = RawTable.from_dicts(flats)
        self._note_names(raw.names)
        unchecked = UncheckedBatch.from_raw(raw, self.spec)
        self._habits[labels].notice(records, len(unchecked.features.columns) / len(records))
        return [(unchecked, np.array(positions, np.int64), np.array(elements, np.int32))]

    def _decode(self, value: bytes) -> list[Any]:
        avro = self.registry and self.registry.holds(value)
        decoded = self.registry.decode(value) if self.registry and avro else decode(value)
        if type(decoded) is not list:
            return [decoded]
        if len(decoded) > limits.MESSAGE_RECORDS:
            message = f"The message holds more than {limits.MESSAGE_RECORDS:,} records."
            raise RecordError(message, "too_large")
        return decoded

    def _key_names(self, keys: Sequence[bytes | None]) -> list[Any]:
        names = {key: self._key_name(key) for key in set(keys)}
        return list(map(names.__getitem__, keys))

    def _key_name(self, key: bytes | None) -> Any:
        """A key is text, or one value in Avro or JSON, which may be a record of one field."""
        try:
            if self.registry and key and self.registry.holds(key):
                name = self.registry.decode(key)
            elif key and key[:1] in b'{"':
                name = decode(key)
            else:
                name = (key or b"").decode()
                return name if name.isprintable() else None  # as a binary integer is not
            if type(name) is dict and name.keys() == {"schema", "payload"}:
                name = name["payload"]
        except (RecordError, UnicodeDecodeError):
            return None
        return next(iter(name.values())) if type(name) is dict and len(name) == 1 else name


class _Habit:
    """Decides when the records that took the general path deserve a new shape."""

    SAMPLE = 100
    LONGEST_WAIT = 20_000

    def __init__(self, spec: RecordSpec, labels: bool) -> None:
        self.spec, self.labels = spec, labels
        self.outline: Outline = {}
        self.shape: TypedDecoder | SparseDecoder | None = None
        self.taken = self.missed = 0
        self.wait = 16

    def notice(self, records: list[dict[Any, Any]], features_each: float) -> None:
        self.missed += len(records)
        if self.missed < self.wait:
            return
        rare = self.missed * 50 < self.taken
        self.taken = self.missed = 0
        if rare:  # a few odd records must not slow the others down
            return
        self.wait = min(4 * self.wait, self.LONGEST_WAIT)
        try:
            for record in records[:: len(records) // self.SAMPLE + 1]:
                widen(self.outline, record)
            self.shape = TypedDecoder(self.outline, self.spec, self.labels)
        except (ValueError, RecursionError):
            self.outline, self.shape = {}, None
            return
        if self.shape.width > 32 + 4 * features_each:
            self.outline, self.shape = {}, SparseDecoder(self.spec)
