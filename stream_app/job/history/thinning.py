"""Which of a model's restore points to keep: few, and further apart the older they are."""

import math
from collections.abc import Sequence

from stream_app.cluster.history import RestorePoint
from stream_app.cluster.topics import DAY_MS

MOST_POINTS = 10
REACH_MS = 7 * DAY_MS
MOST_UNDO_POINTS = 4
"""So many of the last day's points that a command needed are spared, to undo it by."""


def surplus(points: Sequence[RestorePoint], now: int) -> list[RestorePoint]:
    """Of a model's points, oldest first, those to delete. The newest always stays."""
    kept = list(points)
    for_commands = [point for point in kept if point.occasion and now - point.needed_at < DAY_MS]
    spared = for_commands[-MOST_UNDO_POINTS:]
    while len(kept) > 1 and now - kept[1].time >= REACH_MS and kept[0] not in spared:
        del kept[0]

    def harm(place: int) -> float:
        """The gap that deleting this point would leave, as a share of its age."""
        older, newer = kept[place - 1].time, kept[place + 1].time
        age = min(max(now - older, 1), REACH_MS)
        return math.inf if kept[place] in spared else (newer - older) / age

    while len(kept) > MOST_POINTS:
        del kept[min(range(1, len(kept) - 1), key=harm)]
    return [point for point in points if point not in kept]
