"""The change events of one fetch, as rows that the join of labels learns once for each table row.

An event alone does not always say whether the target is new. So a row that is inserted without
one waits as a question, and an update that may be a repeat counts only if its row is waiting.
With a default label, a target that holds that value is not yet known either.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from stream_app.records.envelopes import SLOTS
from stream_app.records.formats.debezium import ChangeEvent, has_target, targets_of
from stream_app.records.limits import shown
from stream_app.records.parsed import Parsed
from stream_app.records.raw_table import RawTable
from stream_app.records.rows import FIRST_CHANGE, LATER_CHANGE, NO_CHANGE
from stream_app.records.spec import RecordSpec
from stream_app.records.unchecked import UncheckedBatch

INSERTS_TO_JUDGE = 100
"""After so many with one value of a target, that is taken for the column's default."""


class Treatment(NamedTuple):
    """How the records of a batch are checked, and marked in `Rows.changes`."""

    keep_questions: bool
    labels: bool
    change: int = NO_CHANGE


class Changes:
    def __init__(
        self,
        spec: RecordSpec,
        usual: Treatment,
        topic: str,
        keys: Sequence[bytes | None],
        default: dict[str, Any] | None,
    ) -> None:
        self._default = {} if usual.labels else default or {}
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
        had_target = event.had_target
        if has_id and event.is_insert and self._is_default(row):
            row = row | dict.fromkeys(spec.targets)
        elif has_id and self._is_default(event.before):
            if self._is_default(row):
                return
            had_target = False
        if event.is_update or has_target(row, spec):
            # With a default label, a row that was learned at its update would pass the others.
            is_late = event.is_update and has_id and bool(spec.id_field or self._default)
            is_label = usual.labels or is_late
            change = FIRST_CHANGE if had_target is False else LATER_CHANGE
            self._rows[Treatment(False, is_label, change)][position] = row
        elif not row.keys() & spec.targets and not (usual.keep_questions and not usual.labels):
            self._rows[usual][position] = row  # to be refused, since --target may be misspelt
        elif not usual.labels:
            self._rows[Treatment(True, False, FIRST_CHANGE)][position] = row

    def batches(self) -> Iterator[tuple[UncheckedBatch, Treatment]]:
        for treatment, rows in self._rows.items():
            parsed = Parsed(RawTable.from_dicts(list(rows.values())), np.array(list(rows)), [])
            yield UncheckedBatch.from_parsed(parsed, self._spec), treatment

    def _is_default(self, row: dict[Any, Any]) -> bool:
        targets = self._default and targets_of(row, self._spec)
        return bool(targets) and targets.items() <= self._default.items()


class ChangedTargets:
    """Notices updates to a target that was already learned, since those teach nothing."""

    def __init__(self, spec: RecordSpec) -> None:
        self._spec, self._inserts = spec, 0
        self._inserted: dict[str, Any] = {}
        """The targets that had one value in all inserts. It stands in for a missing `before`."""

    def doubts(self, event: ChangeEvent) -> Iterator[str]:
        if event.is_insert and (self._inserted or not self._inserts):
            now = targets_of(event.row or {}, self._spec)
            self._inserted = dict(now.items() & self._inserted.items()) if self._inserts else now
            self._inserts += 1
        elif event.is_update and event.row:
            is_assumed = event.had_target is None and self._inserts >= INSERTS_TO_JUDGE
            before = self._inserted if is_assumed else targets_of(event.before, self._spec)
            for name, value in targets_of(event.row, self._spec).items() if before else ():
                if before.get(name, value) != value:
                    yield (
                        f"Updates change {shown(name)} in rows that were already learned, and are "
                        "passed over. If rows are inserted with a default, such as false, give "
                        "that as --default-label, with --predict and --label-wait."
                    )
