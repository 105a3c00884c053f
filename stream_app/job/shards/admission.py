"""Which models a partition holds, once more have come than it may hold.

A model that is refused may replace one that has gone quiet with next to no records. It must first
show that it is live, so a flood of one-record models deletes nothing.
"""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from stream_app.job.ports import DamageError
from stream_app.records.rows import Rows

FEW_RECORDS = 10
"""A model with fewer can be replaced, by one that has sent as many since its last record."""
MOST_CANDIDATES = 10_000


class _Activity(NamedTuple):
    records: int
    offset: int
    """Of a small model's last block, or of a candidate's first."""


class _State(msgspec.Struct):
    established: dict[str, None] = {}
    small: dict[str, _Activity] = {}
    """In the order of their last records, as the candidates are."""
    candidates: dict[str, _Activity] = {}
    """Models that were refused."""


class Verdict(NamedTuple):
    refused: list[int]
    """Indexes into the block's models."""
    replaced: dict[str, str]
    """The models to delete before the block is learned, each with the one that takes its place."""


class Admission:
    """It is saved with the cursor and sees every block from there, so a replay decides the same."""

    def __init__(self, limit: int, saved: bytes) -> None:
        self._limit = limit
        try:
            self._state = msgspec.msgpack.decode(saved, type=_State)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise DamageError(f"The list of models is damaged: {error}.") from error

    @staticmethod
    def first_state(models: Mapping[str, tuple[int, int]]) -> bytes:
        """For a cursor that has none, as in format 1: from each model's records and offset."""
        state = _State()
        for name, (records, offset) in sorted(models.items(), key=lambda item: item[1][1]):
            _count(state, name, records, offset - 1)
        return msgspec.msgpack.encode(state)

    def save(self) -> bytes:
        return msgspec.msgpack.encode(self._state)

    def establish(self, name: str) -> None:
        """An operator's model is admitted even beyond the limit."""
        _count(self._state, name, FEW_RECORDS, 0)

    def remove(self, name: str) -> None:
        self._state.established.pop(name, None)
        self._state.small.pop(name, None)

    def admit(self, rows: Rows, offset: int) -> Verdict:
        state, verdict = self._state, Verdict([], {})
        if all(map(state.established.__contains__, rows.models)):
            return verdict
        counts, new = np.bincount(rows.model_codes).tolist(), []
        for code, (name, count) in enumerate(zip(rows.models, counts, strict=False)):
            if count and name in state.small:
                _count(state, name, count, offset)
            elif count and name not in state.established:
                new.append((code, name, count))
        for code, name, count in new:
            if len(state.established) + len(state.small) >= self._limit:
                if (quiet := self._replaceable_by(name, count, offset)) is None:
                    verdict.refused.append(code)
                    continue
                self.remove(quiet)
                verdict.replaced[quiet] = name
            _count(state, name, count, offset)
        return verdict

    def _replaceable_by(self, name: str, count: int, offset: int) -> str | None:
        small, candidates = self._state.small, self._state.candidates
        records, since = candidates.pop(name, (0, offset))
        if records + count < FEW_RECORDS:
            candidates[name] = _Activity(records + count, since)
            if len(candidates) > MOST_CANDIDATES:
                del candidates[next(iter(candidates))]
            return None
        quietest = next(iter(small), None)
        return quietest if quietest and small[quietest].offset < since else None


def _count(state: _State, name: str, count: int, offset: int) -> None:
    records = state.small.pop(name, (0, offset))[0] + count
    if records < FEW_RECORDS:
        state.small[name] = _Activity(records, offset)
    else:
        state.established[name] = None
