"""Merges input partitions by timestamp, so a replay meets labels as a live run did."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stream_app.job.ports import Fetch, Partition


class TimestampMerge:
    """Holds at most one fetch per partition, and lets its messages go when their time has come."""

    def __init__(self, round_size: int) -> None:
        """Partitions are no more than `round_size` messages out of step."""
        self._round_size = round_size
        self._held: dict[Partition, tuple[Fetch, NDArray[np.int64]]] = {}
        self._caught_up: set[Partition] = set()

    def holds(self, partition: Partition) -> bool:
        return partition in self._held

    def forget(self, partition: Partition) -> None:
        self._held.pop(partition, None)
        self._caught_up.discard(partition)

    def add(self, fetch: Fetch) -> None:
        self.forget(fetch.partition)
        if fetch.stop >= fetch.end:
            self._caught_up.add(fetch.partition)
        if fetch.stop > fetch.start:
            times = np.array([message.timestamp or 0 for message in fetch.messages], np.int64)
            # A partition's own order stands, whatever its timestamps say.
            self._held[fetch.partition] = fetch, np.maximum.accumulate(times)

    def release(self, partitions: Sequence[Partition]) -> list[Fetch]:
        """The next round, in the order of `partitions`, which also settles ties."""
        held = [partition for partition in partitions if partition in self._held]
        heads = [self._held[partition][1][: self._round_size] for partition in held]
        if not held:
            return []
        # A partition with more to fetch may have messages as early as the last that it showed.
        horizon = min(map(self._known_until, set(partitions) - self._caught_up), default=np.inf)
        times = np.concatenate(heads)
        owners = np.repeat(np.arange(len(held)), [len(head) for head in heads])
        earliest = np.argsort(times, kind="stable")[: self._round_size]
        counts = np.bincount(owners[earliest[times[earliest] <= horizon]], minlength=len(held))
        released = [self._take(*each) for each in zip(held, counts.tolist(), strict=True)]
        return [fetch for fetch in released if fetch.stop > fetch.start]

    def _known_until(self, partition: Partition) -> float:
        held = self._held.get(partition)
        return held[1][-1] if held and len(held[1]) else -np.inf

    def _take(self, partition: Partition, count: int) -> Fetch:
        fetch, times = self._held.pop(partition)
        if count == len(times):
            return fetch
        cut = fetch.messages[count].offset if count else fetch.start
        rest = replace(fetch, start=cut, messages=fetch.messages[count:])
        self._held[partition] = rest, times[count:]
        return replace(fetch, stop=cut, messages=fetch.messages[:count])
