"""Seeded records for a few models, and the trees that they must grow."""

import json
import subprocess
import sys
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import numpy as np
from confluent_kafka import KafkaError, Message, Producer

from stream_app import Snapshot
from stream_app.cluster.connection import Connection

READING = ["--target", "y", "--model-field", "model"]
TICK_SECONDS = 0.05
# What depends on the clock, such as which snapshots were published, is left out.
COMPARED = ("records", "task", "targets", "inputs", "outputs", "nodes", "drifts")


class Load:
    """Produces for the length of a `with` block, each model's records to one partition."""

    def __init__(
        self, connection: Connection, models: Iterable[str], partitions: int, rate: int, seed: int
    ) -> None:
        self.sent: dict[str, list[dict[str, object]]] = {model: [] for model in models}
        self._topic, self._partitions, self._rate = connection.topic("records"), partitions, rate
        self._random = np.random.default_rng(seed)
        self._producer = Producer(
            {
                "bootstrap.servers": connection.bootstrap_servers,
                "enable.idempotence": True,
                "message.timeout.ms": 0,  # outlasts any outage
                "reconnect.backoff.max.ms": 500,
                "log_level": 0,
            }
        )
        self._delivered = 0
        self._stop = threading.Event()
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        self._producing = self._thread.submit(self._produce)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._stop.set()
        self._thread.shutdown()
        self._producing.result()
        if not failure:
            self._producer.flush(120)
            if self._delivered != self.total:
                raise RuntimeError(f"Kafka took {self._delivered} of {self.total} records.")

    @property
    def counts(self) -> dict[str, int]:
        return {model: len(rows) for model, rows in self.sent.items()}

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    def mismatches(self, snapshots: dict[str, Snapshot], folder: Path) -> list[str]:
        """How the job's trees differ from those that `treewire learn` grows from the same rows."""
        found = []
        for model, rows in self.sent.items():
            learned = snapshots.get(f"stream/{model}")
            records = learned.records if learned else 0
            if records != len(rows):
                found.append(f"{model} learned {records:,} of {len(rows):,} records")
                continue
            expected = _learn(rows, folder / f"{model}.jsonl")
            parts = [part for part in COMPARED if getattr(learned, part) != getattr(expected, part)]
            if parts:
                found.append(f"{model} differs from `treewire learn` in its {', '.join(parts)}")
        return found

    def _produce(self) -> None:
        models = list(self.sent)
        while not self._stop.wait(TICK_SECONDS):
            for number in self._random.integers(len(models), size=int(self._rate * TICK_SECONDS)):
                row = self._row(classes=number % 3 == 2)
                self.sent[models[number]].append(row)
                value = json.dumps(row | {"model": models[number]})
                partition = int(number) % self._partitions
                self._producer.produce(
                    self._topic, value, partition=partition, callback=self._count
                )
            self._producer.poll(0)

    def _row(self, classes: bool) -> dict[str, object]:
        a, b, pick, gap, noise = self._random.random(5).round(4).tolist()
        kind = int(pick * 4) % 4
        y = 10 * (a > 0.5) + 5 * b * kind + noise
        label = "high" if y > 9 else "low"
        return {
            "a": a,
            "b": b if gap > 0.1 else None,
            "kind": "pqrs"[kind],
            "y": label if classes else y,
        }

    def _count(self, error: KafkaError | None, _: Message) -> None:
        self._delivered += error is None


def _learn(rows: list[dict[str, object]], path: Path) -> Snapshot:
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    command = [sys.executable, "-m", "stream_app", "learn", str(path), "--target", "y", "--json"]
    return Snapshot.from_json(subprocess.run(command, check=True, capture_output=True).stdout)
