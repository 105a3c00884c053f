"""The message values of one fetch, as checked rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stream_app.records import limits
from stream_app.records.batch import pick
from stream_app.records.changes import ChangedTargets, Changes, Treatment
from stream_app.records.envelopes import flat_record
from stream_app.records.formats.debezium import ChangeEvent
from stream_app.records.formats.deserializer import Deserializer
from stream_app.records.formats.framing import Framed, Headers
from stream_app.records.formats.json_columns import UniformJson
from stream_app.records.formats.registry import Registry
from stream_app.records.formats.schemaless import decode
from stream_app.records.limits import RecordError, shown
from stream_app.records.parsed import parse_each
from stream_app.records.rows import Refusal, Rows, in_order
from stream_app.records.spec import CHOOSING, RecordSpec, nearest
from stream_app.records.unchecked import UncheckedBatch

EVENTS_TO_JUDGE = 1_000


class MessageReader:
    """Remembers what a topic's records look like, for speed alone: rows never depend on it."""

    def __init__(
        self,
        spec: RecordSpec,
        keep_questions: bool = False,
        registry: Registry | None = None,
        topic: str = "",
        default_label: dict[str, Any] | None = None,
    ) -> None:
        self.spec, self.keep_questions, self._topic = spec, keep_questions, topic
        self._framed_keys = registry and Framed(registry, topic, "key")
        self._framed = registry and Framed(registry, topic, "value")
        self._names: set[Any] = set()
        self._schemaless = {labels: UniformJson() for labels in (False, True)}
        self._events, self._default_label = 0, default_label
        self._changed = ChangedTargets(spec)
        self.doubts: dict[str, None] = {}
        """Sentences on what the change events held, in the order in which they arose."""

    def read(
        self,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None] | None = None,
        headers: Sequence[Headers] = (),
        *,
        labels: bool = False,
    ) -> tuple[Rows, list[Refusal]]:
        """Rows and refusals, both in input order. `labels` says that this is a label topic."""
        if not values:
            return Rows.concatenate([]), []
        keys = keys or [None] * len(values)
        if self._framed and self._framed_keys and any(headers):
            values = self._framed.with_prefixes(values, headers)
            if self.spec.model_from_key:
                keys = self._framed_keys.with_prefixes(keys, headers)
        messages: Any = values if all(values) else [value or b"" for value in values]
        batches, refusals = self._deserialize(messages, keys, labels)
        names = self._key_names(keys) if self.spec.model_from_key else None
        checked = []
        for batch, treatment in batches:
            if len(self._names) < limits.FEATURES:
                self._names.update(batch.names)
            if names:
                batch.metadata["model"] = pick(names, batch.positions)
            rows, refused = batch.check(
                self.spec, treatment.keep_questions, labels=treatment.labels
            )
            if treatment.change:
                rows = replace(rows, changes=np.full(len(rows), treatment.change, np.int8))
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
            if names and option in (*CHOOSING, "--id-field", "--weight-field")
        ]

    def _deserialize(
        self, values: Sequence[bytes], keys: Sequence[bytes | None], labels: bool
    ) -> tuple[list[tuple[UncheckedBatch, Treatment]], list[Refusal]]:
        """By the fast path of the middle message's format, and what that leaves one at a time."""
        usual = Treatment(self.keep_questions, labels)
        deserializer = self._deserializer(values[len(values) // 2], labels)
        fast, left = deserializer.decode_many(values, self.spec, labels)
        batches = [(batch, usual) for batch in fast]
        if not left:
            return batches, []
        changes = Changes(self.spec, usual, self._topic, keys, self._default_label)

        def records_at(position: int) -> Any:
            decoded = self._decode(values[position])
            if not (event := ChangeEvent.of(decoded, self.spec)):
                return decoded
            if self._events < EVENTS_TO_JUDGE:
                self.doubts |= dict.fromkeys(event.doubts(self.spec))
            if not self._default_label and not labels:
                self.doubts |= dict.fromkeys(self._changed.doubts(event))
            self._events += 1
            changes.add(event, position)
            return []

        parsed = parse_each(
            zip(left, left, strict=True),
            records_at,
            lambda record: flat_record(record, self.spec, labels),
        )
        batches += [(UncheckedBatch.from_parsed(parsed, self.spec), usual), *changes.batches()]
        return batches, [
            each
            for each in parsed.refusals
            if each.cause != "tombstone" or not self._follows_delete(keys[each.position] or b"")
        ]

    def _follows_delete(self, key: bytes) -> bool:
        """Whether a tombstone is Debezium's. Before any event, only its key can show a table's."""
        is_record = key.startswith(b"{") or (self._framed_keys and self._framed_keys.accepts(key))
        return bool(self._events or (self.spec.targets and is_record))

    def _deserializer(self, value: bytes, labels: bool = False) -> Deserializer:
        if self._framed and self._framed.accepts(value):
            return self._framed
        return self._schemaless[labels]

    def _decode(self, value: bytes) -> Any:
        decoded = self._deserializer(value).decode(value)
        if type(decoded) is list and len(decoded) > limits.MESSAGE_RECORDS:
            message = f"The message holds more than {limits.MESSAGE_RECORDS:,} records."
            raise RecordError(message, "too_large")
        return decoded

    def _key_names(self, keys: Sequence[bytes | None]) -> list[Any]:
        names = {key: self._key_name(key or b"") for key in set(keys)}
        return list(map(names.__getitem__, keys))

    def _key_name(self, key: bytes) -> Any:
        """A key is text, or one encoded value, which may be a record of one field."""
        try:
            if self._framed_keys and self._framed_keys.accepts(key):
                name = self._framed_keys.decode(key)
            elif key.startswith((b"{", b'"')):
                name = decode(key)
            else:
                name = key.decode()
                return name if name.isprintable() else None  # a binary integer is no name
        except (RecordError, UnicodeDecodeError):
            return None
        if type(name) is dict and name.keys() == {"schema", "payload"}:
            name = name["payload"]
        return next(iter(name.values())) if type(name) is dict and len(name) == 1 else name
