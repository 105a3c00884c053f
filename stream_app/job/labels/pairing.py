"""Joins one model's questions and labels by id, whichever comes first.

What pairs and what expires depends on the rows and their order alone. The worker, the rebuild
worker and `treewire learn` all pair through this.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from stream_app.job.labels.buffer import JoinBuffer, PredictionRecords, stacked
from stream_app.job.labels.deadlines import Deadlines
from stream_app.job.labels.default_label import DefaultLabel
from stream_app.job.labels.event_clock import EventClock
from stream_app.job.labels.index import IS_LABEL, IS_OPEN, NONE, Entries, Event, JoinIndex
from stream_app.job.labels.policy import LabelPolicy
from stream_app.records.batch import Batch
from stream_app.records.blocks import NO_TIME, Block, Times
from stream_app.records.limits import shown

if TYPE_CHECKING:
    from stream_app.models.stream import Learned, StreamModel

QUESTIONS_TO_JUDGE = 100
"""After so many have ended, the share that expired means something."""


class Pairing:
    def __init__(self, model: str, policy: LabelPolicy) -> None:
        self.model, self.policy = model, policy
        self.seen = 0
        """The model's rows so far, which is the serial of the next one."""
        self.expired = 0
        """Questions whose wait ended without a label, and that were not learned."""
        self.time = NO_TIME
        """Of the last message that was answered or learned as it came."""
        self.stale = 0
        """Rows below this serial were answered by a model that has since been replaced."""
        self.index, self.buffer = JoinIndex(), JoinBuffer()
        self.default = DefaultLabel(policy.default) if policy.default else None
        self.deadlines = Deadlines(policy.duration) if policy.duration else None

    @property
    def waiting_questions(self) -> int:
        return int(np.count_nonzero(self.index.entries.flags & (IS_OPEN | IS_LABEL) == IS_OPEN))

    @property
    def is_waiting(self) -> bool:
        return bool(self.index.counts["open"])

    @property
    def memory(self) -> int:
        return self.index.memory + self.buffer.memory

    @property
    def due(self) -> int | None:
        """The watermark at which a wait ends, even if the model gets no more rows."""
        return self.deadlines.due if self.deadlines and self.is_waiting else None

    @property
    def expired_share(self) -> float | None:
        """Of the recent questions."""
        counts = self.index.counts
        return float(counts["expired_share"]) if counts["ended"] >= QUESTIONS_TO_JUDGE else None

    @property
    def lone_labels(self) -> int:
        """Those that have met no question: the unmatched, and those that still wait for one."""
        _, _, flags, partners = self.index.entries
        waiting = np.count_nonzero((flags & IS_LABEL > 0) & (partners == NONE))
        return int(self.index.counts["unmatched"] + waiting)

    @property
    def warnings(self) -> list[str]:
        counts, warnings = self.index.counts, []
        if (self.expired_share or 0) > 0.5:
            warnings.append(
                f"Most of this model's records get no label within {self.policy} and are never "
                "learned, so its answers may be far off. If only positives are reported, give "
                "--default-label. If labels take longer, raise --label-wait."
            )
        if counts["shown_unmatched_share"] > 0.1:
            fate = "learned with the default label" if self.default else "not learned"
            warnings.append(
                f"Over a tenth of this model's recent labels met no record within {self.policy}. "
                f"If they came late, their records were {fate}, so raise --label-wait."
            )
        return warnings

    def steps(self, block: Block, rows: range, now: int) -> Iterator["Step"]:
        """Takes in these rows, and then goes on to the watermark `now`.

        The caller is done with each step before it asks for the next.
        """
        start, span, done = rows.start, slice(rows.start, rows.stop), 0
        for reached, events in self.index.join(
            self.seen,
            block.kinds[span],
            block.id_hashes[span],
            self._horizons(block, span, now),
            holds_pairs=self.default is not None,
            changes=block.rows.each_change(span),
        ):
            step = Step(self, block, range(start + done, start + reached), events)
            self.expired += step.expired
            self.time = int(step.times[-1]) if len(step) else self.time
            yield step
            if len(step.closed):
                self.buffer.remove(step.closed)
            if len(waiting := self.index.open_from(self.seen)):
                new = waiting - self.seen
                self.buffer.add(block.take(start + done + new), waiting, step.given_to(new))
            self.seen, done = self.seen + reached - done, reached

    def _horizons(self, block: Block, rows: slice, now: int) -> NDArray[np.int64]:
        count = rows.stop - rows.start
        if self.deadlines is None:
            return np.arange(self.seen, self.seen + count + 1) - int(self.policy.wait)
        columns = block.event_times, block.watermarks
        times, marks = (np.full(count, NO_TIME) if each is None else each[rows] for each in columns)
        return self.deadlines.horizons(self.seen, times, marks, now)


class Step:
    """Some rows as the model is to see them: questions where they came, pairs where they are due.

    They are put together from a *pool*: the rows that arrive, then the waiting rows that are
    needed, and then the default label.
    """

    def __init__(
        self, pairing: Pairing, block: Block, arrivals: range, events: NDArray[np.int64]
    ) -> None:
        self._pairing, self._block, self._arrivals = pairing, block, arrivals
        kinds, serials = events[:, 0], events[:, 1:]
        is_old = (serials != NONE) & (serials < pairing.seen)
        self.closed = np.sort(serials[is_old])
        """The serials of the waiting rows that leave."""
        is_read = (kinds != Event.EXPIRED) & (kinds != Event.CORRECTED)
        needed = np.sort(serials[is_old & is_read[:, None]])
        self._waiting = pairing.buffer.take(needed) if len(needed) else None
        self._is_stale = needed < pairing.stale

        # The events again, with rows of the pool in place of serials.
        pooled = np.where(serials == NONE, NONE, serials - pairing.seen)
        pooled[is_old] = len(arrivals) + needed.searchsorted(serials[is_old])
        self._default_row = len(arrivals) + len(needed)
        pooled[kinds == Event.DEFAULTED, 1] = self._default_row
        self._orphans = pooled[kinds == Event.UNMATCHED, 1]

        for_model = np.flatnonzero(np.isin(kinds, (Event.ASKED, Event.LEARNED, Event.DEFAULTED)))
        self._questions, self._labels = pooled[for_model].T
        self.labelled = self._labels != NONE
        """For each row of `batch`, whether it is to be learned. The others are to be answered."""
        self.asked = arrivals.start + self._questions[~self.labelled]
        """Where in the block the rows to answer are."""
        self.times = self._times()
        """For each row of `batch`, the time of its last message. For a row that is learned when its
        wait ends, that of the row before it."""
        expired = np.cumsum(kinds == Event.EXPIRED)
        self.expired, self.expired_before = int(expired[-1:].sum()), expired[for_model]
        """How many questions expire: in all, and before each row of `batch`."""
        self._has_strays = bool((kinds == Event.STRAY).any())

        # A prediction record for each of the pool's questions and complete records.
        self._has_record = np.zeros(self._default_row, bool)
        self._has_record[self._questions] = True
        self._record_rows = np.cumsum(self._has_record) - 1
        self._places = self._record_rows[self._questions]
        self.answer_places = self._places[~self.labelled]
        """Where in the model's answers those to `asked` are."""
        self._given: PredictionRecords = np.empty((np.count_nonzero(self._has_record), 0))

    def __len__(self) -> int:
        return len(self.labelled)

    @cached_property
    def batch(self) -> Batch:
        arrived = self._block.rows.batch.slice(self._arrivals.start, self._arrivals.stop)
        if len(arrived.features.categories) > len(arrived):  # most are other models'
            arrived = arrived.compact()
        default = self._pairing.default
        parts = [
            arrived,
            self._waiting.batch if self._waiting else None,
            default.row if default else None,
        ]
        pool = Batch.concatenate([part for part in parts if part is not None])
        targets = pool.targets.take_or_empty(self._labels, self.labelled)
        if default:
            targets = default.fit(targets, self.labelled)
        return Batch(pool.features.take(self._questions), targets, pool.weights[self._questions])

    def learn(self, model: "StreamModel") -> "Learned":
        """Each pair is scored by the answer that its question got, in this step or an earlier."""
        learned = self._run(model, self.batch, self._places)
        return learned._replace(
            refused=[each for each in learned.refused if self.labelled[each.position]]
        )

    def answer(self, model: "StreamModel") -> "Learned":
        """Gives the same answers as `learn`, but learns nothing."""
        questions = self.batch.take(np.flatnonzero(~self.labelled))
        return self._run(model, questions, self.answer_places)._replace(refused=[])

    def pairs(self) -> tuple[Block, PredictionRecords]:
        """The rows that are to be learned, with the answers that they got."""
        rows = np.flatnonzero(self.labelled)
        origins = self.origins(rows)
        paired = replace(origins.rows, batch=self.batch.take(rows))
        block = replace(origins, rows=paired, timestamps=self.times[rows])
        return block, self._given[self._places[rows]]

    def given_to(self, arrivals: NDArray[np.int64]) -> PredictionRecords:
        """A copy, with NaN for a label."""
        has_record = self._has_record[arrivals]
        if has_record.all():
            return self._given.take(self._record_rows[arrivals], axis=0)
        given = np.full((len(arrivals), self._given.shape[1]), np.nan, self._given.dtype)
        given[has_record] = self._given[self._record_rows[arrivals[has_record]]]
        return given

    def origins(self, rows: Sequence[int] | NDArray[np.intp]) -> Block:
        """The label of each of these rows of `batch`, or its question if it got the default."""
        labels = self._labels[rows]
        return self._pool.take(np.where(labels == self._default_row, self._questions[rows], labels))

    @property
    def unmatched(self) -> Block | None:
        """The labels whose wait ended without a question."""
        return self._pool.take(self._orphans) if len(self._orphans) else None

    @property
    def doubts(self) -> Iterator[str]:
        """Sentences on rows that were probably not meant as they were taken."""
        if self._has_strays:
            yield (
                "A record with the id of a waiting question has features besides its target, so it "
                "is learned by itself. If it is a label, --ignore its other fields or give labels "
                "a --label-topic."
            )
        if (default := self._pairing.default) and self.labelled.any():
            names = {field.name for field in self.batch.targets.compact().fields}
            if others := names - default.targets:
                yield (
                    f"Labels have the target {shown(min(others))}, for which --default-label has "
                    "no value. Give it a JSON object with a value for each target."
                )

    def _times(self) -> Times:
        arrived = len(self._arrivals)
        last = np.where(self._questions < arrived, self._questions, NONE)
        if self._pairing.default:  # so every pair waits to the end
            last[self.labelled & (self._labels != self._questions)] = NONE
        else:
            last = np.maximum(last, np.where(self._labels < arrived, self._labels, NONE))
        known = np.append(self._block.times(self._arrivals), self._pairing.time)
        return known[np.maximum.accumulate(last)]

    def _run(self, model: "StreamModel", batch: Batch, places: NDArray[np.intp]) -> "Learned":
        new = np.count_nonzero(self._has_record[: len(self._arrivals)])
        given = [self._given[:new]]
        if self._waiting:
            has_record = self._has_record[len(self._arrivals) :]
            given.append(self._waiting.given[has_record])
            given[1][self._is_stale[has_record]] = np.nan
        learned = model.learn(batch, given=stacked(given), places=places, report=True)
        assert learned.answers is not None
        self._given = learned.answers.records
        return learned

    @cached_property
    def _pool(self) -> Block:
        parts = [self._block.take(np.arange(self._arrivals.start, self._arrivals.stop))]
        if self._waiting:
            parts.append(self._pairing.buffer.as_block(self._waiting, self._pairing.model))
        return Block.concatenate(parts)


def compile_kernels() -> None:
    """So that no record has to wait for them."""
    block = replace(Block.empty(), timestamps=np.empty(0, np.int64))
    pairing = Pairing("warm-up", LabelPolicy("1s"))
    pairing.index.restore(Entries.empty())
    list(pairing.steps(EventClock(1).stamp(block), range(0), NO_TIME))
