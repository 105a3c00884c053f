"""Joins one model's questions and labels by id, whichever comes first.

Waits are counted in the model's own records, so what pairs and what expires depends on the order
of the rows alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_app.errors import InputError
from stream_app.job.labels.waiting import Chunk, JoinBuffer, SavedChunk, Tickets
from stream_app.job.runtime.retries import warn_rarely
from stream_app.job.sourced_rows import EXAMPLE, LABEL, QUESTION, SourcedRows
from stream_app.records.batch import Batch
from stream_app.records.packing import require

LABEL_WAIT = 250_000
_NOT_A_LABEL = (
    "A record with the id of a waiting question has features besides its target, so it is learned "
    "by itself. If it is a label, --ignore its other fields or give labels a --label-topic."
)


@dataclass
class Step:
    """Consecutive arrivals as the model is to see them: a pair stands where its second half came.

    Rows without a target are questions, or labels that have to wait.
    """

    start: int
    stop: int
    batch: Batch
    tickets: Tickets | None
    """What was answered when each pair's question came; NaN for the other rows."""
    labelled: SourcedRows
    label_rows: NDArray[np.intp]
    """Where in `labelled` each row's target came from; -1 if it has none."""
    given: Tickets | None = None
    """For the caller to fill in: the tickets of the answers that it gave to these rows."""


@dataclass
class _Plan:
    stop: int
    waiting: list[int] = field(default_factory=list)
    completing: list[int] = field(default_factory=list)
    partners: list[int] = field(default_factory=list)


class _Saved(msgspec.Struct):
    seen: int
    expired: int
    chunks: list[SavedChunk]
    displaced: list[int]


class Pairing:
    def __init__(self, wait: int) -> None:
        self.wait = wait
        self.expired = 0
        """Questions whose label did not come within `wait` records."""
        self._seen = 0
        self._buffer = JoinBuffer()
        # Each id's latest waiting row. One that a repeated id displaces waits on, in vain.
        self._serials: dict[int, dict[str, int]] = {QUESTION: {}, LABEL: {}}

    @property
    def memory(self) -> int:
        return sum(chunk.memory for chunk in self._buffer.chunks)

    def steps(self, sourced: SourcedRows, start: int, stop: int) -> Iterator[Step]:
        """The caller learns each step before asking for the next."""
        while start < stop:
            plan = self._plan(sourced, start, stop)
            step = self._join(sourced, start, plan)
            yield step
            if plan.waiting:
                rows = np.array(plan.waiting)
                given = np.empty((len(rows), 0)) if step.given is None else step.given[rows]
                waiting = sourced.extract(start + rows)
                self._buffer.add(Chunk(waiting, self._seen + rows, given, np.ones(len(rows), bool)))
            self._seen += plan.stop - start
            start = plan.stop

    def expire(self) -> SourcedRows | None:
        """Ends the waits that are over, and returns the labels that never found their features."""
        old = self._buffer.remove_before(self._seen - self.wait)
        if old is None:
            return None
        for kind, id_, serial in _entries(old):
            if self._serials[kind].get(id_) == serial:
                del self._serials[kind][id_]
        self.expired += int(np.count_nonzero(old.sourced.kinds == QUESTION))
        orphans = np.flatnonzero(old.sourced.kinds == LABEL)
        return old.sourced.take(orphans) if len(orphans) else None

    def save(self) -> bytes:
        chunks = [chunk.remaining() for chunk in self._buffer.chunks if chunk.is_open.any()]
        displaced = []
        if sum(map(len, chunks)) > sum(map(len, self._serials.values())):
            entries = (entry for chunk in chunks for entry in _entries(chunk))
            displaced = [n for kind, id_, n in entries if self._serials[kind].get(id_) != n]
        saved = [chunk.save() for chunk in chunks]
        return msgspec.msgpack.encode(_Saved(self._seen, self.expired, saved, displaced))

    @classmethod
    def load(cls, data: bytes, wait: int) -> "Pairing":
        try:
            saved = msgspec.msgpack.decode(data, type=_Saved)
            chunks = [Chunk.load(chunk) for chunk in saved.chunks]
            serials = np.concatenate([[-1], *(chunk.serials for chunk in chunks), [saved.seen]])
            require((np.diff(serials) > 0).all(), "they are out of order")
            require(all(EXAMPLE not in each.sourced.kinds for each in chunks), "one is complete")
        except (msgspec.DecodeError, ValueError) as error:
            raise InputError(f"The waiting records are damaged: {error}") from None
        pairing, displaced = cls(wait), set(saved.displaced)
        pairing._seen, pairing.expired, pairing._buffer = (
            saved.seen,
            saved.expired,
            JoinBuffer(chunks),
        )
        for kind, id_, serial in (entry for chunk in chunks for entry in _entries(chunk)):
            if serial not in displaced:
                pairing._serials[kind][id_] = serial
        return pairing

    def _plan(self, sourced: SourcedRows, start: int, stop: int) -> _Plan:
        """Matches ids, up to a row whose partner is in this very step and so has no ticket yet."""
        plan, first = _Plan(stop), self._seen
        if not (ids := sourced.rows.ids):
            return plan
        kinds, questions, labels = sourced.kind_list, self._serials[QUESTION], self._serials[LABEL]
        for row in range(stop - start):
            kind, id_ = kinds[start + row], ids[start + row]
            if id_ is None:
                continue
            if kind == EXAMPLE:
                if questions and str(id_) in questions:
                    warn_rarely("label", _NOT_A_LABEL)
                continue
            own, others = (questions, labels) if kind == QUESTION else (labels, questions)
            partner = others.get(key := str(id_))
            if partner is None or first + row - partner > self.wait:
                own[key] = first + row
                plan.waiting.append(row)
            elif partner < first:
                del others[key]
                plan.completing.append(row)
                plan.partners.append(partner)
            else:
                plan.stop = start + row
                break
        return plan

    def _join(self, sourced: SourcedRows, start: int, plan: _Plan) -> Step:
        arrivals, kinds = (
            sourced.rows.batch.slice(start, plan.stop),
            sourced.kinds[start : plan.stop],
        )
        own = np.arange(len(kinds))
        if not plan.partners and LABEL not in kinds:
            label_rows = np.where(kinds == EXAMPLE, start + own, -1)
            return Step(start, plan.stop, arrivals, None, sourced, label_rows)

        pool, tickets, weights = sourced.take(start + own), None, arrivals.weights.copy()
        feature_rows, label_rows = own.copy(), np.where(kinds == EXAMPLE, own, -1)
        if plan.partners:
            order = np.argsort(plan.partners)
            partners = self._buffer.remove(np.array(plan.partners)[order])
            rows, theirs = np.array(plan.completing)[order], len(own) + np.arange(len(order))
            is_label = kinds[rows] == LABEL
            feature_rows[rows] = np.where(is_label, theirs, rows)
            label_rows[rows] = np.where(is_label, rows, theirs)
            weights[rows] = np.where(is_label, partners.sourced.rows.batch.weights, weights[rows])
            if partners.tickets.size:
                tickets = np.full((len(own), partners.tickets.shape[1]), np.nan)
                tickets[rows[is_label]] = partners.tickets[is_label]
            pool = SourcedRows.concatenate([pool, partners.sourced])
        features = pool.rows.batch.features.take(feature_rows)
        targets = pool.rows.batch.targets.take_or_empty(label_rows, label_rows >= 0)
        return Step(start, plan.stop, Batch(features, targets, weights), tickets, pool, label_rows)


def _entries(chunk: Chunk) -> Iterator[tuple[int, str, int]]:
    """Each row's kind, id and serial number."""
    ids = map(str, chunk.sourced.rows.ids or ())
    return zip(chunk.sourced.kinds.tolist(), ids, chunk.serials.tolist(), strict=True)
