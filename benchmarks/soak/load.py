"""Seeded records, questions and late labels for a few models, and what must come of them."""

import heapq
import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import numpy as np
from confluent_kafka import KafkaError, Message, Producer

from stream_app.cluster.connection import Connection

MODELS = [f"model-{number}" for number in range(6)]
PAUSED, STEERED = OPERATED = "paused", "steered"
"""Two more models. One is only paused and resumed, and the other gets every kind of command."""
PARTITIONS = 3
RECORDS, LABELS = "records", "labels"
TICK_SECONDS = 0.05
PATIENCE_SECONDS = 180
WAIT_SECONDS = 6
HEAD_START_SECONDS = 60
"""Event time starts this far back, so that the quick last ticks do not take it into the future."""
LONGEST_DELAY_SECONDS = 3
QUESTION_SHARE, UNLABELLED_SHARE = 0.6, 0.3
READING = ["--target", "y", "--model-field", "model"]
PAIRING = [*READING, "--id-field", "id", "--label-topic", LABELS, "--predict"]
PAIRING += ["--label-wait", f"{WAIT_SECONDS}s"]
WORKER_OPTIONS = {"none": READING, "late": PAIRING, "default": [*PAIRING, "--default-label", "0"]}
"""For each kind of labels. With "none", every record comes with its target."""

Row = dict[str, object]


class Load:
    """Produces for the length of a `with` block.

    Every run must see a model's messages in one order. Without labels, each model keeps to one
    partition. With labels, event time is the whole app's, so all of them share one; or they are
    `spread` over two topics, and Kafka gets them in the order of their timestamps.
    """

    def __init__(self, connection: Connection, labels: str, spread: bool, rate: int, seed: int):
        self.rows: dict[str, list[Row]] = {model: [] for model in (*MODELS, *OPERATED)}
        """The records that came with their target."""
        self.questions: set[int] = set()
        self.to_learn: Counter[str] = Counter()
        """For each model, the records and pairs that it must have learned once it has caught up."""
        self.messages = self._delivered = 0
        self._labels, self._spread, self._rate = labels, spread, rate
        self._random = np.random.default_rng(seed)
        self._producer = Producer(
            {
                "bootstrap.servers": connection.bootstrap_servers,
                "enable.idempotence": True,
                "message.timeout.ms": 0,  # outlasts any outage
                "reconnect.backoff.max.ms": 500,
                "linger.ms": 0,
                "log_level": 0,
            }
        )
        self._now = time.time() - HEAD_START_SECONDS
        """Event time. It moves a tick at a time, so a busy machine makes no label too late."""
        self._due: list[tuple[float, int, str, object]] = []
        self._unlabelled: Counter[str] = Counter()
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
            self._producer.flush(PATIENCE_SECONDS)
            if self._delivered != self.messages:
                raise RuntimeError(f"Kafka took {self._delivered} of {self.messages} messages.")
            if self._labels == "default":
                self.to_learn += self._unlabelled

    def _produce(self) -> None:
        asks = self._labels != "none"
        while not self._stop.wait(TICK_SECONDS):
            self._tick(QUESTION_SHARE * asks)
        # Every label arrives, and every wait ends.
        for _ in range(int(2 * WAIT_SECONDS / TICK_SECONDS) * asks):
            self._tick(question_share=0)

    def _tick(self, question_share: float) -> None:
        partition = self._advance()
        while self._due and self._due[0][0] <= self._now:
            _, id_, model, target = heapq.heappop(self._due)
            self._send(
                LABELS if self._spread else RECORDS, partition, model, {"id": id_, "y": target}
            )
            self.to_learn[model] += 1
        shared = self._advance()
        for number in self._random.integers(len(self.rows), size=int(self._rate * TICK_SECONDS)):
            model, row = list(self.rows)[number], self._row(classes=number % 3 == 2)
            partition = int(number) % PARTITIONS if self._labels == "none" else shared
            kind, delay = self._random.random(2).tolist()
            if kind >= question_share:
                self.rows[model].append(row)
                self._send(RECORDS, partition, model, row)
                self.to_learn[model] += 1
                continue
            self.questions.add(id_ := len(self.questions))
            label = self._now + delay * LONGEST_DELAY_SECONDS, id_, model, row.pop("y")
            self._send(RECORDS, partition, model, row | {"id": id_})
            if kind < question_share * UNLABELLED_SHARE:
                self._unlabelled[model] += 1
            else:
                heapq.heappush(self._due, label)

    def _advance(self) -> int:
        """Moves on by half a tick, and picks the partition for that half."""
        self._producer.flush(PATIENCE_SECONDS if self._spread else 0)
        self._now += TICK_SECONDS / 2
        return int(self._random.integers(PARTITIONS)) if self._spread else 0

    def _send(self, topic: str, partition: int, model: str, row: Row) -> None:
        self.messages += 1
        self._producer.produce(
            topic,
            json.dumps(row | {"model": model}),
            partition=partition,
            timestamp=int(self._now * 1000),
            callback=self._count,
        )

    def _row(self, classes: bool) -> Row:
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
