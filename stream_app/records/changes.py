"""The change events of one fetch, as rows that the join of labels learns once for each table row.

An event alone does not always say whether the target is new. So a row that is inserted without
one waits as a question, and an update that may be a repeat counts only if its row is waiting.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from stream_app.records.envelopes import SLOTS
from stream_app.records.formats.debezium import ChangeEvent, has_target
from stream_app.records.parsed import Parsed
from stream_app.records.raw_table import RawTable
from stream_app.records.rows import FIRST_CHANGE, LATER_CHANGE, NO_CHANGE
from stream_app.records.spec import RecordSpec
from stream_app.records.unchecked import UncheckedBatch


class Treatment(NamedTuple):
    """How the records of a batch are checked, and marked in `Rows.changes`."""

    keep_questions: bool
    labels: bool
    change: int = NO_CHANGE


class Changes:
    def __init__(
        self, spec: RecordSpec, usual: Treatment, topic: str, keys: Sequence[bytes | None]
    ) -> None:
        self._spec, self._usual, self._keys = spec, usual, keys
        self._seed = xxh3_64_intdigest(topic.encode())
        self._rows: dict[Treatment, dict[int, dict[Any, Any]]] = defaultdict(dict)

    def add(self, event: ChangeEvent, position: int) -> None:
        spec, usual, row = self._spec, self._usual, event.row
        if row is None:
            return
        if not spec.id_field and (key := self._keys[position]):  # the table's primary key
            row = row | {SLOTS["id"]: xxh3_64_intdigest(key, self._seed) >> 11}
        has_id = row.get(spec.id_field or SLOTS["id"]) is not None
        if event.is_update and not has_id and not event.row_to_learn():
            return
        if event.is_update or has_target(row, spec):
            is_label = usual.labels or (event.is_update and has_id and bool(spec.id_field))
            change = FIRST_CHANGE if event.had_target is False else LATER_CHANGE
            self._rows[Treatment(False, is_label, change)][position] = row
        elif not row.keys() & spec.targets and not (usual.keep_questions and not usual.labels):
            self._rows[usual][position] = row  # to be refused, since --target may be misspelt
        elif not usual.labels:
            self._rows[Treatment(True, False, FIRST_CHANGE)][position] = row

    def batches(self) -> Iterator[tuple[UncheckedBatch, Treatment]]:
        for treatment, rows in self._rows.items():
            parsed = Parsed(RawTable.from_dicts(list(rows.values())), np.array(list(rows)), [])
            yield UncheckedBatch.from_parsed(parsed, self._spec), treatment
