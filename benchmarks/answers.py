"""A worker with --predict: how soon and how fast it answers, and what late labels cost."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import confluent_kafka
import msgspec
import numpy as np
import psutil

from benchmarks.figures import Figure, main
from benchmarks.job import (
    START,
    Timed,
    cpu_seconds,
    envelopes,
    friedman_rows,
    new_app,
    release,
    run_worker,
    wait_for,
)
from stream_app.cluster.broker import LocalKafka
from tests.job.harness import App


def questions(count: int, first_id: int) -> Iterator[bytes]:
    for id_, (features, _) in enumerate(friedman_rows(count), first_id):
        yield msgspec.json.encode({"id": id_, "features": features})


def answer_delays(app: App, count: int) -> np.ndarray:
    """Seconds from producing each question, at 1,000 a second, to reading its answer."""
    producer = confluent_kafka.Producer(app.client | {"enable.idempotence": True, "linger.ms": 1})
    asked, values = {}, list(questions(count, first_id=-count))

    def ask() -> None:
        began = time.perf_counter()
        for number, value in enumerate(values):
            time.sleep(max(0, began + number / 1000 - time.perf_counter()))
            asked[b"%d" % number] = time.perf_counter()
            producer.produce(app.topic("records"), value, b"%d" % number)
        producer.flush()

    with closing(confluent_kafka.Consumer(app.client | {"group.id": "answers"})) as consumer:
        consumer.assign([confluent_kafka.TopicPartition(app.topic("predictions"), 0, 0)])
        consumer.poll(1)
        producer.list_topics(app.topic("records"))
        threading.Thread(target=ask).start()
        delays = []
        while len(delays) < count:
            key = consumer.poll(60).key()
            delays.append(time.perf_counter() - asked[key])
    return np.array(delays)


def answering(kafka: LocalKafka, count: int, seconds: int) -> Iterator[Figure]:
    with new_app(kafka) as app:
        worker = app.ready("--predict", quick=False)
        app.produce(envelopes(50_000))
        app.snapshot(50_000)

        delays = 1000 * answer_delays(app, 1000 * seconds)
        what, detail = "produce to answer at 1,000/s, p99", f"median {np.median(delays):.0f} ms"
        yield Figure(what, float(np.quantile(delays, 0.99)), "ms", at_most=100, detail=detail)

        began = release(app, questions(count, first_id=0))
        wait_for(lambda: app.size("predictions") >= count + len(delays))
        detail = "each with an id, and kept waiting for its label"
        yield Figure("answers", count / (time.time() - began), "a second", 100_000, detail=detail)

        wait_for(lambda: worker.metric("checkpoint_age_seconds") == 0)
        before = cpu_seconds(worker)
        time.sleep(seconds)
        share = (cpu_seconds(worker) - before) / seconds
        yield Figure("an idle worker", 100 * share, "% of a core", at_most=2)


def questions_and_labels(count: int, delays: np.ndarray) -> Iterator[Timed]:
    """A question each millisecond, and its label so many later."""
    yield from ((START + n, "records", value) for n, value in enumerate(questions(count, 0)))
    times, targets = np.arange(count) + delays, [target for _, target in friedman_rows(count)]
    for n in np.argsort(times, kind="stable").tolist():
        yield START + int(times[n]), "labels", msgspec.json.encode({"id": n, "target": targets[n]})


def pairing(kafka: LocalKafka, count: int) -> Iterator[Figure]:
    far = count // 4
    for what, delays in {
        "right behind their questions": np.zeros(count, np.int64),
        f"{far:,} questions behind": np.full(count, far),
        f"anywhere up to {2 * far:,} behind": np.random.default_rng(0).integers(
            2 * far, size=count
        ),
    }.items():
        with new_app(kafka) as app:
            app.create("labels")
            options = ["--predict", "--label-wait", "3h", "--label-topic", app.topic("labels")]
            run = run_worker(app, questions_and_labels(count, delays), count, *options)
            assert app.size("predictions") == count
            detail = f"{2 * run.cpu_rate:,.0f} per CPU second, peak {run.peak_mb:,.0f} MB"
            unit = "questions and labels/s"
            yield Figure(f"labels {what}", 2 * run.rate, unit, 200_000, detail=detail)


def waiting(kafka: LocalKafka, count: int) -> Iterator[Figure]:
    """The questions come in arrays of 1,000, and then a label for every thousandth."""
    with new_app(kafka) as app:
        options = ["--predict", "--label-wait", "7d", "--model-memory", "2GB"]
        worker, rows, sizes = app.ready(*options, quick=False), questions(count, 0), []
        app.produce(envelopes(1000))
        for _ in range(count // 100_000):
            app.produce(b"[%b]" % b",".join(islice(rows, 1000)) for _ in range(100))

        def settle(metric: str, least: int) -> int:
            """Waits for a checkpoint that holds so many, and gives the bytes written so far."""

            def is_saved() -> bool:
                sizes.append(psutil.Process(worker.child.process.pid).memory_info().rss / 2**20)
                return worker.metric(metric) >= least and not worker.metric(
                    "checkpoint_age_seconds"
                )

            wait_for(is_saved)
            return int(worker.metric("checkpoint_bytes_total"))

        before = settle("predictions_total", count)
        app.produce([[{"id": n, "target": 1} for n in range(0, count, 1000)]])
        written = settle("records_learned_total", 1000 + count // 1000) - before
        held = worker.metric("model_memory_bytes")
        detail = (
            f"the whole process, at its peak; {held / count:.0f} bytes a record, of 10 features"
        )
        yield Figure(f"{count:,} waiting records", max(sizes), "MB", at_most=2048, detail=detail)
        detail = f"all of them took {before / 2**20:,.0f} MB"
        yield Figure("a checkpoint after one in 1,000 left", written / 2**20, "MB", detail=detail)


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    with LocalKafka() as kafka:
        yield from answering(kafka, *((50_000, 3) if quick else (1_000_000, 30)))
        yield from pairing(kafka, 50_000 if quick else 2_000_000)
        yield from waiting(kafka, 100_000 if quick else 10_000_000)


if __name__ == "__main__":
    main(measure)
