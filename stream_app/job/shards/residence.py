"""Which models stay in memory: those used last, as far as one limit for the process allows."""

import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple, Protocol

from stream_app.job.shards.slots import Slot

IDLE_SECONDS = 600.0
OVERHEAD_BYTES = 16 * 1024
"""What Python spends on a loaded model besides its arrays."""
HEADROOM = 0.9
"""Room is made down to this share of the limit, so that many models leave in one write."""


class Home(Protocol):
    async def unload(self, slots: Collection[Slot]) -> None: ...


class _Stay(NamedTuple):
    home: Home
    size: int
    used_at: float


class Residence:
    def __init__(self, limit: int) -> None:
        self.limit, self.size = limit, 0
        self._stays: OrderedDict[Slot, _Stay] = OrderedDict()

    def __len__(self) -> int:
        return len(self._stays)

    def note_use(self, slot: Slot, home: Home) -> bool:
        """Returns whether room has to be made."""
        self.forget(slot)
        if slot.tenant:
            size = slot.tenant.memory + OVERHEAD_BYTES
            self._stays[slot] = _Stay(home, size, time.monotonic())
            self.size += size
        return self.size > self.limit

    def forget(self, slot: Slot) -> None:
        if stay := self._stays.pop(slot, None):
            self.size -= stay.size

    async def make_room(self) -> None:
        # The model in use stays, even if it is over the limit by itself.
        await self._evict(lambda _: self.size > self.limit * HEADROOM and len(self) > 1)

    async def evict_idle(self) -> None:
        await self._evict(lambda stay: time.monotonic() - stay.used_at > IDLE_SECONDS)

    async def _evict(self, should_leave: Callable[[_Stay], bool]) -> None:
        leaving = defaultdict(list)
        while self._stays:
            slot, stay = next(iter(self._stays.items()))
            if not should_leave(stay):
                break
            self.forget(slot)
            leaving[stay.home].append(slot)
        for home, slots in leaving.items():
            await home.unload(slots)
