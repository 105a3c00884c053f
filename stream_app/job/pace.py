"""How often the stages fetch, publish and checkpoint."""

import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Pace:
    snapshot_interval: float = 5.0
    checkpoint_interval: float = 10.0
    history_interval: float = 3600.0
    prompt: bool = False
    """Take each block as it comes, for predictions. Otherwise blocks gather for a moment."""

    @property
    def wait(self) -> float:
        """How long one stage may wait for more input."""
        return min(0.5, max(0.02, self.snapshot_interval / 10))


class Timer:
    """Due after an interval, and later if its work would take more than a share of the time."""

    def __init__(self, interval: float, share: float) -> None:
        self._interval, self._share = interval, share
        self._due_at = time.monotonic() + interval

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def restart(self, began: float) -> None:
        spent = time.monotonic() - began
        pause = min(spent / self._share - spent, max(spent, 60.0))
        self._due_at = max(began + self._interval, began + spent + pause)
