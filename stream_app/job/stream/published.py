"""How a model's last published snapshot does on a sample of the records that follow it."""

import random
import time
import weakref

import msgspec
import numpy as np

from stream_app.errors import InputError
from stream_app.records.batch import Batch
from stream_app.snapshots.format import Document, Score
from stream_app.snapshots.scoring import Tally
from stream_app.snapshots.snapshot import Snapshot

SAMPLE_ROWS = 200
SAMPLES_PER_SNAPSHOT = 5
SAMPLES_PER_SECOND = 25
"""Over all of a worker's models, so that scoring many takes little from learning them."""


class Sampler:
    """Says how long a model waits between two samples."""

    def __init__(self, snapshot_interval: float) -> None:
        self.snapshot_interval = snapshot_interval
        self._least = snapshot_interval / SAMPLES_PER_SNAPSHOT
        self.sharing: weakref.WeakSet[PublishedScore] = weakref.WeakSet()

    @property
    def pause(self) -> float:
        return max(self._least, (len(self.sharing) - 1) / SAMPLES_PER_SECOND)

    def first_pause(self) -> float:
        """Random, so that models that were created together are not sampled together."""
        return random.uniform(0, self.pause - self._least)


class PublishedScore:
    def __init__(self, sampler: Sampler, saved: bytes | None = None) -> None:
        try:
            self._score = msgspec.json.decode(saved or b"null", type=Score | None)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(f"The published snapshot's score is damaged: {error}.") from None
        self._sampler, self._tally = sampler, Tally(sample=True)
        self._snapshot = b""  # as JSON, which takes a fraction of the memory
        self._due_at = 0.0
        sampler.sharing.add(self)

    @property
    def memory(self) -> int:
        return len(self._snapshot)

    def sample(self, batch: Batch, start: int, stop: int) -> None:
        if self._snapshot and stop > start and time.monotonic() >= self._due_at:
            rows = np.arange(start, stop, (stop - start) // SAMPLE_ROWS + 1)
            snapshot = Snapshot(msgspec.json.decode(self._snapshot, type=Document))
            self._tally.add(snapshot, batch.take(rows))
            self._due_at = time.monotonic() + self._sampler.pause

    def replace(self, snapshot: Snapshot) -> Score | None:
        """Takes the next snapshot, and returns the score of the latest one that was sampled."""
        if self._tally.records:
            self._score = self._tally.score()
        self._due_at = self._due_at or time.monotonic() + self._sampler.first_pause()
        has_turn = self._due_at < time.monotonic() + self._sampler.snapshot_interval
        self._snapshot, self._tally = snapshot.to_json() if has_turn else b"", Tally(sample=True)
        return self._score

    def save(self) -> bytes:
        return msgspec.json.encode(self._score)
