"""`treewire learn` in event time: each row is a question at one time and a label at another."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_app.cli.file_input import FileInput
from stream_app.cli.replay import Outcome, Replay, halves
from stream_app.errors import InputError
from stream_app.job.labels.event_clock import EventClock
from stream_app.job.labels.policy import spell_wait
from stream_app.records.blocks import NO_TIME
from stream_app.records.files.reader import Chunk
from stream_app.records.limits import RecordError, shown
from stream_app.records.rows import Refusal, Rows
from stream_app.records.spec import RecordSpec, nearest
from stream_app.records.values import MISSING_MARKERS, type_target

EVENTS_AT_ONCE = 65_536
UNREADABLE = np.inf


@dataclass(frozen=True)
class Backtest:
    question_time: str
    label_time: str
    spec: RecordSpec
    """As the user gave it."""

    @property
    def reading(self) -> RecordSpec:
        """With both columns among the features, so that the reader keeps them."""
        spec, columns = self.spec, (self.question_time, self.label_time)
        return replace(
            spec,
            features=spec.features and (*spec.features, *columns),
            ignore=tuple(name for name in spec.ignore if name not in columns),
        )

    def run(self, file: FileInput, replay: Replay) -> Iterator[Outcome]:
        """Holds the whole file in memory, since its rows may come in any order."""
        parts = [self._timed(chunk, file) for chunk in file.chunks() if len(chunk.rows)]
        outcome = Outcome(replay.named(Rows.concatenate([rows for rows, _ in parts])))
        if not (size := len(outcome.rows)):
            return
        times = np.concatenate([times for _, times in parts], axis=1)
        del parts
        times[1, outcome.rows.batch.targets.counts() == 0] = np.nan
        # Questions are the first `size` events, so at equal times they come before labels.
        events = np.argsort(times, axis=None, kind="stable")[: np.count_nonzero(times == times)]
        stamps = times.ravel()[events].astype(np.int64)
        stamps += max(1 - stamps[0], 0)  # as Kafka's, which are positive
        clock = EventClock(wait) if (wait := replay.labels.duration) else None
        for start in range(0, len(events), EVENTS_AT_ONCE):
            some = slice(start, start + EVENTS_AT_ONCE)
            block = halves(outcome.rows, events[some] % size, events[some] >= size, 0)
            if clock:
                block = clock.stamp(replace(block, timestamps=stamps[some]))
            replay.pair(block, outcome, now=clock.watermark if clock else NO_TIME)
        file.reader.notes += _account(replay, times[1] - times[0])
        yield outcome

    def _timed(self, chunk: Chunk, file: FileInput) -> tuple[Rows, NDArray[np.float64]]:
        """The rows that can be used, and their times: (2, rows) milliseconds, NaN for no label."""
        columns = self.question_time, self.label_time
        times = np.array([_column_times(chunk, name, file) for name in columns])
        refused = []
        for name, is_bad in zip(columns, [~np.isfinite(times[0]), np.isinf(times[1])], strict=True):
            message = f"{shown(name)} holds no timestamp, and no number of seconds since 1970."
            refused += [Refusal(row, "no_time", message) for row in np.flatnonzero(is_bad).tolist()]
            times[:, is_bad] = 0
        refused = list({each.position: each for each in reversed(refused)}.values())[::-1]
        file.skip(chunk.rows.positions, refused)
        kept = np.delete(np.arange(len(chunk.rows)), [each.position for each in refused])
        return self._without_times(chunk.rows.take(kept)), times[:, kept]

    def _without_times(self, rows: Rows) -> Rows:
        """A question cannot know when its label will come. Its own time is a feature like any."""
        hidden = {self.label_time}
        if self.spec.role(self.question_time) == "ignored":
            hidden.add(self.question_time)
        return replace(rows, batch=rows.batch.without(hidden.__contains__))


def _column_times(chunk: Chunk, name: str, file: FileInput) -> NDArray[np.float64]:
    if name not in file.reader.names:
        near = shown(nearest(name, file.reader.names))
        raise InputError(f"There is no column {shown(name)}; the nearest is {near}.")
    names = list(chunk.raw.names)
    if name not in names:
        return np.full(len(chunk.rows), np.nan)
    times = np.array([_milliseconds(value) for value in chunk.raw.column(names.index(name))])
    return np.delete(times, list(chunk.faults))


def _milliseconds(value: Any) -> float:
    """Since 1970. NaN for a gap."""
    try:
        typed = type_target(value)
        if typed is None or typed in MISSING_MARKERS:
            return np.nan
        if isinstance(typed, str):
            return _parsed(typed)
    except (RecordError, ValueError):
        return UNREADABLE
    # Whichever of seconds, milliseconds, microseconds and nanoseconds is before the year 5138.
    scale = next((each for each in (1e3, 1.0, 1e-3, 1e-6) if abs(typed) * each < 1e14), None)
    return round(typed * scale) if scale and not isinstance(typed, bool) else UNREADABLE


@lru_cache(maxsize=4096)
def _parsed(text: str) -> int:
    at = datetime.fromisoformat(text.removesuffix("UTC").strip())
    return round(1000 * (at if at.tzinfo else at.replace(tzinfo=UTC)).timestamp())


def _account(replay: Replay, delays: NDArray[np.float64]) -> list[str]:
    """`delays` are from each question to its label, in milliseconds, and NaN without one."""
    pairings, notes = replay.pairings.values(), []
    if lone := sum(each.lone_labels for each in pairings):
        delays = delays[~np.isnan(delays)]
        longest = delays[np.argsort(np.abs(delays))[-lone:]]
        when = "too late" if (longest >= 0).all() else "too late or too early"
        fate = "learned with the default label" if replay.labels.default else "not learned"
        enough = spell_wait(np.quantile(np.abs(longest), 0.95, method="higher"))
        notes.append(
            f"{lone:,} of {len(delays):,} labels came {when} for a wait of {replay.labels}, so "
            f"their rows were {fate}. --label-wait {enough} would have caught most of them."
        )
    if expired := sum(each.expired for each in pairings):
        notes.append(f"{expired:,} rows got no label within {replay.labels}, and were not learned.")
    if waiting := sum(each.waiting_questions for each in pairings):
        notes.append(f"{waiting:,} rows were still waiting at the end, and were not learned.")
    return notes + sorted({warning for each in pairings for warning in each.warnings})
