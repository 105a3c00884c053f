"""Which models stay in memory: those needed soonest, as far as one limit for the process allows."""

import time
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple, Protocol

from stream_app.job.shards.slots import Slot

IDLE_SECONDS = 600.0
OVERHEAD_BYTES = 24 * 1024
"""What Python spends on a loaded model besides its arrays."""
HEADROOM = 0.9
"""Room is made down to this share of the limit, so that many models leave in one write."""


class Home(Protocol):
    async def unload(self, slots: Collection[Slot]) -> None: ...


class _Stay(NamedTuple):
    home: Home
    size: int


class ModelCache:
    def __init__(self, limit: int) -> None:
        self.limit, self.size = limit, 0
        self._stays: dict[Slot, _Stay] = {}

    def note_use(self, slot: Slot, home: Home) -> bool:
        """Returns whether room has to be made."""
        self.forget(slot)
        if slot.managed:
            size = slot.memory + OVERHEAD_BYTES
            self._stays[slot] = _Stay(home, size)
            self.size += size
        return self.size > self.limit

    def forget(self, slot: Slot) -> None:
        if stay := self._stays.pop(slot, None):
            self.size -= stay.size

    async def make_room(self) -> None:
        """A model is expected back after its last pause or, once overdue, after as long again.

        When models take turns, the one that was used longest ago is the one that is needed next.
        """
        *others, _in_use = self._stays  # it stays, even if it is over the limit by itself
        now, excess, leaving = time.monotonic(), self.size - self.limit * HEADROOM, []
        others.sort(key=lambda slot: abs(slot.used_at + slot.pause - now))
        while others and excess > 0:
            leaving.append(others.pop())
            excess -= self._stays[leaving[-1]].size
        await self._evict(leaving)

    async def evict_idle(self) -> None:
        now = time.monotonic()
        await self._evict([slot for slot in self._stays if now - slot.used_at > IDLE_SECONDS])

    async def _evict(self, slots: list[Slot]) -> None:
        by_home = defaultdict(list)
        for slot in slots:
            by_home[self._stays[slot].home].append(slot)
            self.forget(slot)
        for home, leaving in by_home.items():
            await home.unload(leaving)
