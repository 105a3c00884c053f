"""Which models stay in memory: those needed soonest, as far as one limit for the process allows."""

import time
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple, Protocol

from stream_app.job.shards.handles import ModelHandle

IDLE_SECONDS = 600.0
OVERHEAD_BYTES = 24 * 1024
"""What Python spends on a loaded model besides its arrays."""
HEADROOM = 0.9
"""Room is made down to this share of the limit, so that many models leave in one write."""


class Owner(Protocol):
    async def unload(self, handles: Collection[ModelHandle]) -> None: ...


class _Loaded(NamedTuple):
    owner: Owner
    size: int


class ModelCache:
    def __init__(self, limit: int) -> None:
        self.limit, self.size = limit, 0
        self._loaded: dict[ModelHandle, _Loaded] = {}

    def note_use(self, handle: ModelHandle, owner: Owner) -> bool:
        """Returns whether room has to be made."""
        self.forget(handle)
        if handle.managed:
            size = handle.memory + OVERHEAD_BYTES
            self._loaded[handle] = _Loaded(owner, size)
            self.size += size
        return self.size > self.limit

    def forget(self, handle: ModelHandle) -> None:
        if loaded := self._loaded.pop(handle, None):
            self.size -= loaded.size

    async def make_room(self) -> None:
        """Evicts the models whose next record is expected last, going by their last gap.

        Evicting the least recently used would fail when models take turns: it is needed next.
        """
        *others, _in_use = self._loaded  # it stays, even if it is over the limit by itself
        now, excess, leaving = time.monotonic(), self.size - self.limit * HEADROOM, []
        others.sort(key=lambda handle: abs(handle.used_at + handle.gap - now))
        while others and excess > 0:
            leaving.append(others.pop())
            excess -= self._loaded[leaving[-1]].size
        await self._evict(leaving)

    async def evict_idle(self) -> None:
        now = time.monotonic()
        await self._evict([each for each in self._loaded if now - each.used_at > IDLE_SECONDS])

    async def _evict(self, handles: list[ModelHandle]) -> None:
        by_owner = defaultdict(list)
        for handle in handles:
            by_owner[self._loaded[handle].owner].append(handle)
            self.forget(handle)
        for owner, leaving in by_owner.items():
            await owner.unload(leaving)
