"""Merges input partitions by timestamp, so that a backlog is read in the order of the live run.

The order depends on the partitions' contents alone: not on the size of fetches or messages, nor on
where reading started. Each partition's own order always stands.
"""

import time
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.jit.kernels import kernel
from stream_app.job.ports import Fetch, Message, Partition
from stream_app.records.blocks import LATEST_TIME, NO_TIME, Times

GRACE_SECONDS = 0.02
"""How long a live message waits for earlier ones that are on their way to other partitions."""
POLL_SECONDS = 0.05
"""The longest that a fetch may wait, since live messages wait for the other brokers' answers."""
LOOK_AHEAD = 2**21
"""A timestamp is checked against the messages in this many bytes that follow it."""
LEAST_BYTES, MOST_BYTES = LOOK_AHEAD // 2048, LOOK_AHEAD // 4
"""What a message counts as, so that from 4 to 2,048 of them are looked at."""
ROUND_BYTES = 32 * LOOK_AHEAD
"""The most that is passed on at a time."""


class Order(NamedTuple):
    """For the messages of some fetches, one fetch after the other."""

    timestamps: Times
    """With those that were ahead of their time mended."""
    ranks: NDArray[np.intp]


def timestamps_of(messages: list[Message]) -> Times:
    try:
        stamps = np.fromiter(map(attrgetter("timestamp"), messages), np.int64, len(messages))
    except TypeError:  # Kafka's oldest format has none
        stamps = np.array([message.timestamp or NO_TIME for message in messages], np.int64)
    return stamps.clip(NO_TIME, LATEST_TIME)


class _Queue:
    """What was fetched from one partition and not yet passed on."""

    def __init__(self) -> None:
        self.fetches: deque[Fetch] = deque()
        self.timestamps, self.sizes = np.empty((2, 0), np.int64)
        self.fetched_at = np.empty(0)
        self.mended = np.empty(0, np.int64)
        """The timestamps of the first messages, as far as no further fetch can change them."""
        self.is_at_end, self.as_of = False, 0.0

    @property
    def is_full(self) -> bool:
        return bool(self.sizes.sum() > 4 * LOOK_AHEAD)

    def add(self, fetch: Fetch) -> None:
        if fetch.stop > fetch.start:
            messages = fetch.messages
            sizes = np.array([len(message.value or b"") for message in messages], np.int64)
            self.sizes = np.append(self.sizes, sizes.clip(LEAST_BYTES, MOST_BYTES))
            self.timestamps = np.append(self.timestamps, timestamps_of(messages))
            self.fetched_at = np.append(self.fetched_at, np.full(len(messages), time.monotonic()))
            self.fetches.append(fetch)
        # A full queue is not fetched, so its partition may grow unseen.
        self.is_at_end = fetch.stop >= fetch.end and not self.is_full
        self.as_of = fetch.as_of
        if len(self.sizes):
            self.mended = _mend(self.timestamps, self.sizes, self.is_at_end)

    def take(self, count: int) -> list[Fetch]:
        """The first messages, and the offsets without any that follow them."""
        self.timestamps, self.mended = self.timestamps[count:], self.mended[count:]
        self.sizes, self.fetched_at, taken = self.sizes[count:], self.fetched_at[count:], []
        while self.fetches and len(self.fetches[0].messages) <= count:
            taken.append(self.fetches.popleft())
            count -= len(taken[-1].messages)
        if count:
            fetch = self.fetches[0]
            cut = fetch.messages[count].offset
            taken.append(replace(fetch, stop=cut, messages=fetch.messages[:count]))
            self.fetches[0] = replace(fetch, start=cut, messages=fetch.messages[count:])
        return taken


class TimestampMerge:
    def __init__(self) -> None:
        self._queues: dict[Partition, _Queue] = defaultdict(_Queue)
        self.patience: float | None = None
        """In how many seconds the last release could go on without more input, if ever."""

    def next_offsets(self, passed_on: dict[Partition, int]) -> dict[Partition, int]:
        """Where to fetch, for the partitions of which it does not hold enough."""
        return {
            partition: queue.fetches[-1].stop if queue.fetches else offset
            for partition, offset in passed_on.items()
            if not (queue := self._queues[partition]).is_full
        }

    def add(self, fetch: Fetch) -> None:
        self._queues[fetch.partition].add(fetch)

    def forget(self, partition: Partition) -> None:
        self._queues.pop(partition, None)

    def release(self, partitions: Sequence[Partition]) -> tuple[list[Fetch], Order]:
        """The messages that no other can come before. The order of `partitions` settles ties."""
        queues = [self._queues[partition] for partition in partitions]
        if not any(queue.fetches for queue in queues):
            self.patience = None
            return [], Order(np.empty(0, np.int64), np.empty(0, np.intp))
        stamps = [queue.mended[: ROUND_BYTES // LEAST_BYTES] for queue in queues]
        lengths = np.array([len(each) for each in stamps])
        # A message goes no earlier than the one before it, which also mends a time that is behind.
        keys = np.concatenate([np.maximum.accumulate(each) for each in stamps])
        order = np.argsort(keys, kind="stable")
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        # What a partition brings next sorts after the last that it has shown.
        shown = np.where(lengths > 0, np.append(ranks, 0)[np.cumsum(lengths) - 1] + 1, 0)
        held = np.array([len(queue.sizes) for queue in queues])
        has_more = (lengths < held) | [not queue.is_at_end for queue in queues]
        order = order[: shown[has_more].min(initial=len(order))]

        heads = list(zip(queues, lengths, strict=True))
        sizes = np.concatenate([queue.sizes[:length] for queue, length in heads])[order]
        count = int(sizes.cumsum().searchsorted(ROUND_BYTES))
        self.patience = 0.0 if 0 < count < held.sum() else None
        fetched_at = np.concatenate([queue.fetched_at[:length] for queue, length in heads])[order]
        # A partition whose broker is down only looks idle, and the waits for its labels must not
        # end. So a message overtakes a partition only if that was still at its end afterwards.
        for queue, first in zip(queues, shown.tolist(), strict=True):
            if len(unconfirmed := np.flatnonzero(fetched_at[first:count] > queue.as_of)):
                count, self.patience = first + int(unconfirmed[0]), GRACE_SECONDS
        # Past the last message of a partition that is at its end, each waits out its grace.
        waits = fetched_at[shown.min() : count] + GRACE_SECONDS - time.monotonic()
        if len(young := np.flatnonzero(waits > 0)):
            count, self.patience = int(shown.min() + young[0]), float(waits[young[0]])

        is_out = ranks < count
        owners = np.repeat(np.arange(len(queues)), lengths)[is_out]
        counts = np.bincount(owners, minlength=len(queues)).tolist()
        fetches = [each for q, n in zip(queues, counts, strict=True) for each in q.take(n)]
        return fetches, Order(np.concatenate(stamps)[is_out], ranks[is_out])


@kernel
def _mend(timestamps: np.ndarray, sizes: np.ndarray, is_at_end: bool) -> np.ndarray:
    """A timestamp that is ahead would hold its partition back, so it takes that of a later message.

    It is ahead if, in some run of the messages that follow it, those with an earlier timestamp
    outnumber the rest by two. Returns as many timestamps as have their whole look-ahead.
    """
    count = len(timestamps)
    mended, lowest = np.empty(count, np.int64), np.empty(count, np.int64)
    for place in range(count - 1, -1, -1):
        lowest[place] = min(
            timestamps[place], lowest[place + 1] if place + 1 < count else LATEST_TIME
        )
    stop, ahead = 0, 0
    for place in range(count):
        ahead -= sizes[place]
        while stop < count and ahead < LOOK_AHEAD:
            ahead, stop = ahead + sizes[stop], stop + 1
        if ahead < LOOK_AHEAD and not is_at_end:
            return mended[:place]
        own = earliest = timestamps[place]
        later, lead = place + 1, 0
        while later < stop and lowest[later] < own and lead < 2:
            lead += 1 if timestamps[later] < own else -1
            earliest, later = min(earliest, timestamps[later]), later + 1
        mended[place] = earliest if lead == 2 else own
    return mended


def compile_kernels() -> None:
    _mend(np.zeros(1, np.int64), np.zeros(1, np.int64), True)
