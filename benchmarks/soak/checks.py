"""What must hold after a soak. Each check yields a sentence for everything that does not."""

import json
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path
from typing import Any, Self

from kafka import TopicPartition

from benchmarks.soak.fleet import Member, Watcher
from benchmarks.soak.load import MODELS, Load
from stream_app import Snapshot
from stream_app.cluster.clients import open_consumer
from stream_app.cluster.connection import Connection, Role
from stream_app.cluster.topics import describe_topics


def counts(load: Load, watcher: Watcher) -> Iterator[str]:
    """Each record and pair was learned once, by every learner."""
    for learner in {"stream", "id3", *(key.partition("/")[0] for key in watcher.snapshots)}:
        for model, count in load.to_learn.items():
            if (learned := watcher.records(learner, model)) != count:
                yield f"{learner}/{model} learned {learned:,} of {count:,} records"


def same_trees(found: dict[str, Snapshot], wanted: dict[str, Snapshot], of: str) -> Iterator[str]:
    for key in sorted(wanted):
        ours, theirs = (_parts(snapshots.get(key)) for snapshots in (found, wanted))
        if parts := [part for part in ours | theirs if ours.get(part) != theirs.get(part)]:
            yield f"{key} differs from that of {of} in its {', '.join(parts)}"


def learned_from_files(load: Load, folder: Path) -> dict[str, Snapshot]:
    snapshots = {}
    for model, rows in load.rows.items():
        path = folder / f"{model}.jsonl"
        path.write_text("".join(f"{json.dumps(row | {'model': model})}\n" for row in rows))
        command = [sys.executable, "-m", "stream_app", "learn", str(path), "--target=y", "--json"]
        command += ["--model-field=model"]
        printed = subprocess.run(command, check=True, capture_output=True).stdout
        snapshots[f"stream/{model}"] = Snapshot.from_json(printed)
    return snapshots


def answers(load: Load, soaked: Connection, calm: Connection) -> Iterator[str]:
    """Every question was answered, and each time as in the run without faults."""
    found = _messages(soaked, "predictions")
    wanted = {answer["id"]: answer for answer in map(json.loads, _messages(calm, "predictions"))}
    given = [json.loads(value) for value in found]
    if missing := load.questions - {answer["id"] for answer in given}:
        yield f"{len(missing):,} questions got no answer, such as {min(missing)}"
    if odd := [answer for answer in given if answer != wanted.get(answer["id"])]:
        yield f"{len(odd):,} answers differ, such as {odd[0]} from {wanted.get(odd[0]['id'])}"


def no_dead_letters(connection: Connection) -> Iterator[str]:
    if letters := _messages(connection, "dead-letters"):
        yield f"{len(letters):,} messages became dead letters, such as {letters[0]!r}"


class Client:
    """Asks `serve` for predictions, for the length of a `with` block."""

    def __init__(self, server: Member, note: Callable[[str], None]) -> None:
        self._server, self._note, self._stop = server, note, threading.Event()
        self.answered = 0

    def __enter__(self) -> Self:
        threading.Thread(target=self._ask, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()

    def snapshots(self, keys: list[str]) -> dict[str, Snapshot]:
        paths = {key: "/models/{1}?learner={0}".format(*key.split("/")) for key in keys}
        pages = {key: self._server.request(path) for key, path in paths.items()}
        return {key: Snapshot.from_json(page[1]) for key, page in pages.items() if page[0] == 200}

    def _ask(self) -> None:
        """A process that has answered for a model must go on doing so, and never go back."""
        versions: dict[tuple[int, str], int] = {}
        for model in cycle(MODELS):
            if self._stop.wait(0.1):
                return
            life, record = self._server.lives, b'{"a": 0.7, "b": 0.2, "kind": "q"}'
            status, body = self._server.request(f"/models/{model}/predict?learner=stream", record)
            if status is None or life != self._server.lives:
                continue
            version = json.loads(body)["version"] if status == 200 else -1
            if version < (before := versions.get((life, model), -1)):
                self._note(f"serve answered {status}, version {version}, after {before} of {model}")
            versions[life, model] = version
            self.answered += status == 200


def _parts(snapshot: Snapshot | None) -> dict[str, Any]:
    document = json.loads(snapshot.to_json()) if snapshot else {}
    # These score earlier snapshots, so they depend on when those were published.
    document.get("metrics", {}).pop("published", None)
    if document.get("learner") == "id3":
        del document["metrics"]
    return document


def _messages(connection: Connection, role: Role) -> list[bytes]:
    values: list[bytes] = []
    for topic in describe_topics(connection, [connection.topic(role)]).values():
        partitions = [TopicPartition(topic.name, number) for number in range(topic.partitions)]
        with open_consumer(connection) as consumer:
            consumer.assign(partitions)
            ends = consumer.end_offsets(partitions)
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                values += [each.value for some in consumer.poll(500).values() for each in some]
    return values
