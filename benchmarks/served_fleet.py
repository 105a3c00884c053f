"""`serve`'s single predictions by wrk, while one model is updating and while 10,000 are."""

import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pandas as pd
from confluent_kafka import Producer

from benchmarks.figures import Figure, friedman, main
from stream_app import TreeRegressor
from stream_app.cluster.broker import LocalKafka
from stream_app.cluster.connection import Connection
from stream_app.cluster.processes import Child, free_ports, scratch_folder
from stream_app.cluster.topics import ensure_topics

FLEET = 10_000
INTERVAL = 5.0
"""Each model is published once in so many seconds, as by a worker's default."""


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    x, y = friedman(2_000)
    frame, seconds = pd.DataFrame(x).add_prefix("x"), 2 if quick else 10
    snapshot = json.loads(TreeRegressor().fit(frame, y).snapshot().to_json())
    record, fleet = frame.iloc[0].to_dict(), FLEET // 10 if quick else FLEET
    with LocalKafka() as kafka, scratch_folder() as folder:
        with _served(kafka, folder, snapshot, 1) as url:
            alone, latency = _by_wrk(url, folder, record, 1, seconds)
        detail = f"16 connections; 99th percentile {latency}"
        yield Figure("`serve`, single predictions", alone, "requests/s", 2000, detail=detail)
        with _served(kafka, folder, snapshot, fleet) as url:
            for asked, goal in ((1, 0.8), (fleet, None)):
                rate, latency = _by_wrk(url, folder, record, asked, seconds)
                what = f"`serve`, {fleet:,} models updating, {asked:,} of them asked"
                detail = f"{rate:,.0f} requests/s, {fleet / INTERVAL:,.0f} snapshots/s"
                detail += f"; 99th percentile {latency}"
                yield Figure(what, rate / alone, "× one model", goal, detail=detail)


@contextmanager
def _served(kafka: LocalKafka, folder: Path, snapshot: dict, models: int) -> Iterator[str]:
    connection, (port,) = Connection(kafka.bootstrap_servers, f"fleet{models}"), free_ports(1)
    ensure_topics(connection, ["snapshots"], 1)
    stop = threading.Event()
    options = [f"--bootstrap-servers={kafka.bootstrap_servers}", f"--app-id={connection.app_id}"]
    command = [sys.executable, "-m", "stream_app", "serve", f"--http-port={port}", *options]
    server = Child(command, folder / "log")
    publishing = ThreadPoolExecutor(1).submit(_publish, connection, snapshot, models, stop)
    try:
        _wait_until_served(server, f"http://127.0.0.1:{port}/models/{models - 1}")
        yield f"http://127.0.0.1:{port}"
    finally:
        stop.set()
        server.stop()
        publishing.result()  # raises if the broker did not keep up


def _publish(connection: Connection, snapshot: dict, models: int, stop: threading.Event) -> None:
    """With a native client and the JSON ready, so that it takes little from the server's cores."""
    producer = Producer({"bootstrap.servers": connection.bootstrap_servers, "linger.ms": 50})
    rest = {name: value for name, value in snapshot.items() if name not in ("model", "version")}
    tail, start = json.dumps(rest, separators=(",", ":")).encode()[1:], time.monotonic()
    for sent in count():
        if sent % 50 == 0 or models == 1:
            producer.poll(0)
            if stop.wait(start + sent * INTERVAL / models - time.monotonic()):
                break
        version, model = divmod(sent, models)
        value = b'{"model":"%d","version":%d,%b' % (model, version, tail)
        producer.produce(connection.topic("snapshots"), value, f"stream/{model}")
    producer.flush()


def _by_wrk(url: str, folder: Path, record: dict, models: int, seconds: int) -> tuple[float, str]:
    """Requests a second, each for a random one of so many models, and their 99th percentile."""
    script = folder / "post.lua"
    path = f'"/models/" .. math.random(0, {models - 1}) .. "/predict"'
    body = f"[[{json.dumps(record)}]]"
    script.write_text(f'request = function() return wrk.format("POST", {path}, nil, {body}) end')
    load = ["wrk", "-t1", "-c16", f"-d{seconds}s", "--latency", f"--script={script}", url]
    report = subprocess.check_output(load, text=True)
    if "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(f"Some requests failed:\n{report}")
    (rate,), (latency,) = (re.findall(rf"{x}\s+(\S+)", report) for x in ("Requests/sec:", " 99%"))
    return float(rate), latency


def _wait_until_served(server: Child, url: str) -> None:
    while server.running:
        with suppress(OSError), build_opener(ProxyHandler({})).open(url):
            return
        time.sleep(0.1)
    raise RuntimeError(server.output)


if __name__ == "__main__":
    main(measure)
