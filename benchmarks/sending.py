"""`send` beside a confluent-kafka producer fed by `csv.DictReader`, each as a whole process."""

from collections.abc import Iterator
from functools import partial
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figures import Figure, in_turns, main
from benchmarks.files import TREEWIRE, friedman_csv, run_python
from stream_app.cluster.broker import LocalKafka

PEER = """
import csv, gzip, json, sys
from confluent_kafka import Producer

producer = Producer({"bootstrap.servers": sys.argv[1], "queue.buffering.max.messages": 0})
for path in sys.argv[2:]:
    with (gzip.open if path.endswith(".gz") else open)(path, "rt", newline="") as file:
        for row in csv.DictReader(file):
            producer.produce("treewire.records", json.dumps(row))
            producer.poll(0)
sys.exit(producer.flush())
"""


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    flights = (data or files("stream_app.demo")) / "flights.csv.gz"
    with TemporaryDirectory() as scratch, LocalKafka() as kafka:
        compare = partial(_compare, kafka.bootstrap_servers)
        name, target = ("flights", 4) if data else ("the demo's flights", None)
        yield compare(name, [flights], "arr_delay", target)
        if not quick:
            yield compare("five files of those", [flights] * 5, "arr_delay")
            yield compare("Friedman #1", [friedman_csv(Path(scratch), 500_000)], "y")


def _compare(
    servers: str, name: str, paths: list[object], target: str, at_least: float | None = None
) -> Figure:
    options = ["--target", target, "--bootstrap-servers", servers]
    send = partial(run_python, *TREEWIRE, "send", *paths, *options)
    records = send().output.split()[1]  # and the topic now exists for the peer
    ours, theirs = in_turns(send, partial(run_python, "-c", PEER, servers, *paths))
    detail = f"{records} records in {ours:.2f} s against {theirs:.2f} s"
    return Figure(f"`send`, {name}", theirs / ours, "× confluent-kafka", at_least, detail=detail)


if __name__ == "__main__":
    main(measure)
