"""Writes the histories of one partition's models: restore points, and the outcomes of commands.

No model depends on what is written here, so it may follow the wall clock.
"""

import logging
import secrets
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from stream_app.cluster.history import Entry, ModelHistory, Outcome, RestorePoint, model_of
from stream_app.errors import InputError
from stream_app.job import metrics
from stream_app.job.history.thinning import REACH_MS, surplus
from stream_app.job.ports import Outgoing, ReadBack
from stream_app.records.commands import pieces_of

MOST_OUTCOMES = 100
"""For each model."""

Append = Callable[[Sequence[Outgoing]], Awaitable[range]]
"""Returns, once Kafka holds the messages, a range of offsets that has them all."""

log = logging.getLogger(__name__)


class Copy(NamedTuple):
    """A whole model as a model file, with what its history is to say of it."""

    model: str
    version: int
    records: int
    loss: float | None
    measure: str | None
    data: bytes


def _now() -> int:
    return time.time_ns() // 1_000_000


class Archive:
    def __init__(
        self,
        index: Append,
        store: Append,
        read_back: ReadBack,
        interval: float,
        clock: Callable[[], int] = _now,
    ) -> None:
        """`index` and `read_back` are of the history topic, and `store` of the restore points."""
        self._index, self._store, self._clock = index, store, clock
        self._read_back, self._position = read_back, 0
        self._interval_ms = 1000 * interval
        self._histories: dict[str, ModelHistory] = defaultdict(ModelHistory)
        self._newest: dict[str, RestorePoint] = {}

    async def catch_up(self) -> None:
        """Reads on in the history topic, to which an earlier owner may still have been writing."""
        models = set()
        async for message in self._read_back(self._position):
            self._position = message.offset + 1
            try:
                self._apply(message.key or b"", message.value)
                models.add(model_of(message.key))
            except InputError as error:
                log.warning("Offset %d of the history is passed over. %s", message.offset, error)
        await self.thin(models & self._histories.keys())

    def due(self, versions: Mapping[str, int]) -> list[str]:
        """Which models with these versions need a restore point, the most overdue first."""
        horizon, due = self._clock() - self._interval_ms, {}
        for model, version in versions.items():
            if (newest := self._newest.get(model)) is None:
                due[model] = 0
            elif version > newest.version and newest.time <= horizon:
                due[model] = newest.time
        return sorted(due, key=due.__getitem__)

    async def keep(self, copies: Sequence[Copy], occasion: str | None = None) -> None:
        """Makes a restore point of each, unless its version has one."""
        now, points = self._clock(), []
        pieces: list[tuple[bytes, bytes]] = []
        for copy in copies:
            if not (point := self._histories[copy.model].point_of(copy.version)):
                fields, split = copy._asdict(), pieces_of(copy.data)
                fields |= {"size": len(fields.pop("data")), "pieces": len(split)}
                point = RestorePoint(**fields, id=secrets.token_hex(8), time=now)
                pieces += zip(point.piece_keys, split, strict=True)
            points.append(replace(point, occasion=occasion, needed_at=now) if occasion else point)
        # 1. The points are listed first, so that a crash leaves no pieces that nobody knows of.
        await self._write(points)
        # 2. Their pieces.
        stored = await self._store([(key, piece, ()) for key, piece in pieces])
        # 3. They are listed as whole.
        offsets = stored.start, stored.stop
        await self._write([replace(point, offsets=point.offsets or offsets) for point in points])
        metrics.RESTORE_POINTS.inc(sum(not point.offsets for point in points))
        await self.thin(copy.model for copy in copies)

    async def record(self, outcome: Outcome) -> None:
        await self._write([outcome])
        await self.thin([outcome.model])

    async def thin(self, models: Iterable[str]) -> None:
        now = self._clock()
        leaving: list[Entry] = []
        for model in models:
            history = self._histories[model]
            entries = history.entries.values()
            leaving += [e for e in entries if isinstance(e, RestorePoint) and not e.offsets]
            leaving += [*surplus(history.points, now), *history.outcomes[:-MOST_OUTCOMES]]
        await self._remove(leaving)

    async def expire(self, is_living: Callable[[str], bool]) -> None:
        """A week after a model was deleted, its history goes too."""
        horizon = self._clock() - REACH_MS
        leaving: list[Entry] = []
        for model in [model for model in self._histories if not is_living(model)]:
            entries = self._histories[model].entries.values()
            if all(entry.time < horizon for entry in entries):
                leaving += entries
        await self._remove(leaving)

    async def _remove(self, entries: Sequence[Entry]) -> None:
        points = [entry for entry in entries if isinstance(entry, RestorePoint)]
        # As in `keep`, pieces exist only while their point is listed, and not as whole.
        await self._write([replace(p, offsets=None) for p in points if p.offsets])
        await self._store([(key, None, ()) for point in points for key in point.piece_keys])
        await self._send([(entry.key, None) for entry in entries])

    async def _write(self, entries: Sequence[Entry]) -> None:
        await self._send([(entry.key, msgspec.json.encode(entry)) for entry in entries])

    async def _send(self, entries: Sequence[tuple[bytes, bytes | None]]) -> None:
        await self._index([(key, value, ()) for key, value in entries])
        for key, value in entries:
            self._apply(key, value)

    def _apply(self, key: bytes, value: bytes | None) -> None:
        history = self._histories[model := model_of(key)]
        history.apply(key, value)
        if points := history.points:
            self._newest[model] = points[-1]
        else:
            self._newest.pop(model, None)
        if not history.entries:
            del self._histories[model]
