"""When waits end, if they are durations.

A model's rows are numbered by serial, and their waits end in that order. A *horizon* is the
serial below which every wait has ended.
"""

import numpy as np
from numpy.typing import NDArray

from stream_app.jit.kernels import lean_kernel
from stream_app.records.blocks import NO_TIME, Times
from stream_app.records.packing import require, unpack

STEPS = 1000
"""Times are rounded up to this fraction of the wait, which bounds the length of the queue."""


class Deadlines:
    def __init__(self, wait: int, saved: bytes = b"") -> None:
        self._wait = wait
        self._queue = unpack(saved, "<i8", len(saved) // 16 * 2).reshape(-1, 2)
        """Times and serials, both rising: the rows below a serial had all come by that time."""
        require((np.diff(self._queue, axis=0) > 0).all(), "its deadlines are out of order")

    @property
    def due(self) -> int | None:
        """The first watermark that ends a wait."""
        return int(self._queue[0, 0]) + self._wait + 1 if len(self._queue) else None

    def horizons(self, first: int, times: Times, watermarks: Times, now: int) -> NDArray[np.int64]:
        """Takes in the rows from the serial `first`: the horizon before each, and then at `now`."""
        queue = np.concatenate([self._queue, np.empty((len(times), 2), np.int64)])
        horizons, watermarks = np.empty(len(times) + 1, np.int64), np.append(watermarks, now)
        head, tail = _run(queue, len(self._queue), self._wait, first, times, watermarks, horizons)
        self._queue = queue[head:tail].copy()
        return horizons

    def save(self) -> bytes:
        return self._queue.astype("<i8").tobytes()


@lean_kernel
def _run(
    queue: np.ndarray,
    tail: int,
    wait: int,
    first: int,
    times: np.ndarray,
    watermarks: np.ndarray,
    horizons: np.ndarray,
) -> tuple[int, int]:
    head, horizon, step = 0, 0, max(wait // STEPS, 1)
    for row in range(len(watermarks)):
        while head < tail and queue[head, 0] + wait < watermarks[row]:
            horizon, head = queue[head, 1], head + 1
        horizons[row] = horizon
        if row == len(times):
            break
        time = max(times[row], watermarks[row])
        if times[row] == NO_TIME and head < tail:
            time = max(time, queue[tail - 1, 0])
        if time != NO_TIME:
            time += -time % step
            # A row came no later than those behind it, which mends a time that is far ahead.
            while head < tail and queue[tail - 1, 0] >= time:
                tail -= 1
            queue[tail, 0], queue[tail, 1] = time, first + row + 1
            tail += 1
    return head, tail
