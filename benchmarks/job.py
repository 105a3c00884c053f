"""One worker with default settings, from input topic to snapshot, beside the usual alternatives.

The input is written inside a transaction while the worker waits, so the clock starts at its
commit and producing is not measured. The peers read the start of the same topic, while their
trees are still small and quick.
"""

import csv
import gzip
import io
import json
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import confluent_kafka
import fastavro
import msgspec
import psutil
from river.tree import HoeffdingTreeRegressor

from benchmarks.figures import Figure, friedman, main
from stream_app.cluster.broker import LocalKafka
from stream_app.cluster.processes import scratch_folder
from tests.job.harness import App, Worker
from tests.job.schema_server import SchemaServer

NAMES = [f"x{number}" for number in range(10)]
SCHEMA = {
    "type": "record",
    "name": "Row",
    "fields": [{"name": name, "type": "double"} for name in [*NAMES, "y"]],
}
FLIGHT_CATEGORIES = ["carrier", "tailnum", "origin", "dest"]

Decode = Callable[[bytes], tuple[dict[str, Any], float]]
Timed = tuple[int, str, bytes]
"""A message's timestamp, the role of its topic, and its value."""
START = int(time.time() - 86_400) * 1000
"""Yesterday, since retention goes by timestamps."""


@dataclass(frozen=True)
class Run:
    rate: float
    peak_mb: float
    cpu_rate: float
    checkpoints: int

    def __str__(self) -> str:
        return (
            f"{self.rate:,.0f} records/s ({self.cpu_rate:,.0f} per CPU second), "
            f"{self.checkpoints} checkpoints"
        )


def wait_for(condition: Callable[[], Any], seconds: float = 900) -> Any:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not so after {seconds} s")
        time.sleep(0.05)
    return result


@contextmanager
def new_app(kafka: LocalKafka, **config: Any) -> Iterator[App]:
    with scratch_folder() as folder:
        app = App(kafka.bootstrap_servers, f"bench-{secrets.token_hex(4)}", folder, wait_for)
        with closing(app):
            app.create(**config)
            yield app
            app.delete("records")


def friedman_rows(count: int) -> Iterator[tuple[dict[str, float], float]]:
    for seed, start in enumerate(range(0, count, 100_000)):
        x, y = friedman(min(100_000, count - start), seed=seed)
        for features, target in zip(x.round(6).tolist(), y.round(6).tolist(), strict=True):
            yield dict(zip(NAMES, features, strict=True)), target


def envelopes(count: int, models: int = 1) -> Iterator[bytes]:
    for row, (features, target) in enumerate(friedman_rows(count)):
        named = {"model": f"m{row % models}"} if models > 1 else {}
        yield msgspec.json.encode(named | {"features": features, "target": target})


def avro_rows(count: int) -> Iterator[bytes]:
    schema = fastavro.parse_schema(SCHEMA)
    for features, target in friedman_rows(count):
        value = io.BytesIO()
        fastavro.schemaless_writer(value, schema, features | {"y": target})
        yield SchemaServer.HEADER + value.getvalue()


def flights(data: Path, count: int) -> Iterator[bytes]:
    """As many as asked for, by going through the year again."""
    with gzip.open(data / "flights.csv.gz", "rt") as text:
        rows = list(islice((row for row in csv.DictReader(text) if row["arr_delay"]), count))
    texts = {*FLIGHT_CATEGORIES, "time_hour"}
    typed = (
        {
            name: (cell if name in texts else int(cell)) if cell else None
            for name, cell in row.items()
        }
        for row in rows
    )
    return islice(cycle(map(msgspec.json.encode, typed)), count)


def read_envelope(value: bytes) -> tuple[dict[str, Any], float]:
    record = msgspec.json.decode(value)
    return record["features"], record["target"]


def read_flight(value: bytes) -> tuple[dict[str, Any], float]:
    record = {name: cell for name, cell in msgspec.json.decode(value).items() if cell is not None}
    record["weekday"] = datetime.fromisoformat(record.pop("time_hour")).weekday()
    return record, record.pop("arr_delay")


def read_avro(value: bytes, schema: Any = fastavro.parse_schema(SCHEMA)) -> tuple[Any, float]:  # noqa: B008
    record: Any = fastavro.schemaless_reader(io.BytesIO(value[5:]), schema)
    return record, record.pop("y")


def release(app: App, values: Iterable[bytes | Timed]) -> float:
    """Makes all the values readable at one moment, and returns it."""
    settings = {"transactional.id": app.id, "transaction.timeout.ms": 900_000, "linger.ms": 50}
    producer = confluent_kafka.Producer(app.client | settings)
    producer.init_transactions()
    producer.begin_transaction()
    for number, each in enumerate(values, 1):
        timestamp, role, value = each if isinstance(each, tuple) else (0, "records", each)
        producer.produce(app.topic(role), value, timestamp=timestamp)  # 0 stands for now
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()
    began = time.time()
    producer.commit_transaction()
    return began


def cpu_seconds(worker: Worker) -> float:
    return sum(psutil.Process(worker.child.process.pid).cpu_times()[:2])


def run_worker(app: App, values: Iterable[bytes | Timed], count: int, *options: Any) -> Run:
    worker = app.ready(*options, quick=False)
    began, cpu, peak = release(app, values), cpu_seconds(worker), 0.0
    process = psutil.Process(worker.child.process.pid)
    while (learned := worker.metric("records_learned_total")) < count:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02 if learned > 0.9 * count else 0.2)
    cpu, checkpoints = cpu_seconds(worker) - cpu, int(worker.metric("checkpoints_total"))
    peak = max(peak, process.memory_info().rss)
    worker.child.stop()  # publishes now, and not at the next turn of the timer

    def latest() -> dict[bytes, Any]:
        return {message.key(): message for message in app.messages("snapshots")}

    def published() -> int:
        return sum(json.loads(message.value())["records"] for message in latest().values())

    wait_for(lambda: published() == count * (2 if "--boost" in options else 1), 60)
    ended = max(message.timestamp()[1] for message in latest().values()) / 1000
    return Run(count / (ended - began), peak / 2**20, count / cpu, checkpoints)


def loop_rate(app: App, count: int, decode: Decode, **tree: Any) -> float:
    """confluent-kafka and river, with no checkpoints and no snapshots."""
    model, done, began = HoeffdingTreeRegressor(**tree), 0, 0.0
    with closing(confluent_kafka.Consumer(app.client | {"group.id": "loop"})) as consumer:
        consumer.assign([confluent_kafka.TopicPartition(app.topic("records"), 0, 0)])
        while done < count:
            messages = consumer.consume(1000, timeout=1)
            began = began or (time.perf_counter() if messages else 0.0)
            for message in messages:
                features, target = decode(message.value())
                model.predict_one(features)
                model.learn_one(features, target)
            done += len(messages)
        return done / (time.perf_counter() - began)


def quix_rate(app: App, count: int) -> float:
    from quixstreams import Application

    model, began = HoeffdingTreeRegressor(), []

    def learn(record: dict[str, Any]) -> None:
        began.append(time.perf_counter())
        model.predict_one(record["features"])
        model.learn_one(record["features"], record["target"])

    quix = Application(
        app.servers,
        consumer_group=f"{app.id}.quix",
        auto_offset_reset="earliest",
        state_dir=app.folder / "quix",
        loglevel=None,
    )
    quix.dataframe(quix.topic(app.topic("records"))).update(learn)
    quix.run(count=count, collect=False)
    return len(began) / (began[-1] - began[0])


def against_loop(what: str, run: Run, loop: float, at_least: float) -> Figure:
    detail = f"{run}; the loop {loop:,.0f} records/s"
    return Figure(what, run.rate / loop, "× confluent-kafka + river", at_least, detail=detail)


def throughput(kafka: LocalKafka, data: Path | None, count: int) -> Iterator[Figure]:
    few = count // 20
    with new_app(kafka) as app:
        one = run_worker(app, envelopes(count), count)
        yield against_loop("one worker, Friedman #1", one, loop_rate(app, few, read_envelope), 15)
        yield Figure("its peak memory", one.peak_mb, "MB", at_most=1024)
        quix = quix_rate(app, few)
        detail = f"Quix Streams + river {quix:,.0f} records/s"
        yield Figure("the same worker", one.rate / quix, "× Quix Streams + river", detail=detail)
    with new_app(kafka) as app, SchemaServer(SCHEMA) as registry:
        options = ["--target", "y", "--schema-registry", registry.url]
        run = run_worker(app, avro_rows(count), count, *options)
        yield against_loop("one worker, Avro", run, loop_rate(app, few, read_avro), 6)
    if data:
        with new_app(kafka) as app:
            run = run_worker(app, flights(data, count // 2), count // 2, "--target", "arr_delay")
            # River's linear leaves cannot take text.
            tree = {"nominal_attributes": FLIGHT_CATEGORIES, "leaf_prediction": "mean"}
            yield against_loop(
                "one worker, flights", run, loop_rate(app, few, read_flight, **tree), 6
            )


def fleets(kafka: LocalKafka, count: int) -> Iterator[Figure]:
    """The same records, dealt out in turn to more and more models."""
    runs = {}
    for models in (1, 1000, 10_000):
        with new_app(kafka) as app:
            options = "--snapshot-interval", 1
            run = runs[models] = run_worker(app, envelopes(count, models), count, *options)
        if models > 1:
            what = f"{models:,} models of {count // models:,} records"
            detail = f"{run}, peak {run.peak_mb:,.0f} MB; one model {runs[1]}"
            goal = 0.5 if models == 1000 else None
            yield Figure(what, run.rate / runs[1].rate, "× one model", goal, detail=detail)


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    with LocalKafka() as kafka:
        yield from throughput(kafka, data, 100_000 if quick else 4_000_000)
        yield from fleets(kafka, 100_000 if quick else 2_000_000)


if __name__ == "__main__":
    main(measure)
