"""The message values of one fetch, as checked rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_app.records import limits
from stream_app.records.envelopes import flat_record
from stream_app.records.formats.deserializer import Deserializer
from stream_app.records.formats.schemaless import Schemaless, decode
from stream_app.records.limits import RecordError, shown
from stream_app.records.parsed import parse_each
from stream_app.records.rows import Refusal, Rows, in_order
from stream_app.records.spec import CHOOSING, RecordSpec, nearest
from stream_app.records.unchecked import UncheckedBatch

if TYPE_CHECKING:
    from stream_app.records.formats.registry import Registry


class MessageReader:
    """Remembers what a topic's records look like, for speed alone: results never depend on it."""

    def __init__(
        self, spec: RecordSpec, keep_questions: bool = False, registry: "Registry | None" = None
    ) -> None:
        self.spec, self.keep_questions, self.registry = spec, keep_questions, registry
        self._names: set[Any] = set()
        self._schemaless = {labels: Schemaless() for labels in (False, True)}

    def read(
        self,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None] | None = None,
        *,
        labels: bool = False,
    ) -> tuple[Rows, list[Refusal]]:
        """Rows and refusals, both in input order. `labels` says that this is a label topic."""
        if not values:
            return Rows.concatenate([]), []
        messages: Any = values if all(values) else [value or b"" for value in values]
        batches, refusals = self._deserialize(messages, labels)
        checked = []
        for batch in batches:
            if len(self._names) < limits.FEATURES:
                self._names.update(batch.names)
            if self.spec.model_from_key:
                names = self._key_names(keys or [None] * len(values))
                batch.metadata["model"] = [names[position] for position in batch.positions.tolist()]
            rows, refused = batch.check(self.spec, self.keep_questions, labels=labels)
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

    def _deserialize(
        self, values: Sequence[bytes], labels: bool
    ) -> tuple[list[UncheckedBatch], list[Refusal]]:
        """By the fast path of the middle message's format, and what that leaves one at a time."""
        usual = self._deserializer(values[len(values) // 2], labels)
        batches, left = usual.decode_many(values, self.spec, labels)
        if not left:
            return batches, []
        parsed = parse_each(
            ((position, values[position]) for position in left),
            self._decode,
            lambda record: flat_record(record, self.spec, labels),
        )
        return [*batches, UncheckedBatch.from_parsed(parsed, self.spec)], parsed.refusals

    def _deserializer(self, value: bytes, labels: bool = False) -> Deserializer:
        if self.registry and self.registry.accepts(value):
            return self.registry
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
            if self.registry and self.registry.accepts(key):
                name = self.registry.decode(key)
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
