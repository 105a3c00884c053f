"""What must hold after a soak. Each check yields a sentence for everything that does not."""

import json
import subprocess
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from itertools import cycle
from pathlib import Path
from typing import Any, Self

from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from benchmarks.soak.fleet import Member, Watcher
from benchmarks.soak.load import MODELS, OPERATED, STEERED, Load
from stream_app import Snapshot
from stream_app.cluster.clients import open_consumer, open_producer
from stream_app.cluster.commands import open_app
from stream_app.cluster.connection import Connection, Role
from stream_app.cluster.history import messages_up_to
from stream_app.cluster.topics import describe_topics, ensure_topics
from stream_app.errors import TreewireError
from stream_app.models.model_file import decode_models
from stream_app.models.stream import StreamModel


def counts(load: Load, watcher: Watcher) -> Iterator[str]:
    """Each record and pair was learned once, by every learner."""
    for learner in {"stream", "id3", *(key.partition("/")[0] for key in watcher.snapshots)}:
        for model, count in load.to_learn.items():
            # An ID3 tree's version is its count of records only until it gets a command.
            is_counted = model != STEERED and (learner != "id3" or model in MODELS)
            if is_counted and (learned := watcher.records(learner, model)) != count:
                yield f"{learner}/{model} learned {learned:,} of {count:,} records"


def same_trees(found: dict[str, Snapshot], wanted: dict[str, Snapshot], of: str) -> Iterator[str]:
    for key in sorted(wanted):
        ours, theirs = (_parts(snapshots.get(key)) for snapshots in (found, wanted))
        if parts := [part for part in ours | theirs if ours.get(part) != theirs.get(part)]:
            yield f"{key} differs from that of {of} in its {', '.join(parts)}"


def learned_from_files(load: Load, folder: Path) -> dict[str, Snapshot]:
    snapshots = {}
    for model in MODELS:
        rows = load.rows[model]
        path = folder / f"{model}.jsonl"
        path.write_text("".join(f"{json.dumps(row | {'model': model})}\n" for row in rows))
        command = [sys.executable, "-m", "stream_app", "learn", str(path), "--target=y", "--json"]
        command += ["--model-field=model"]
        printed = subprocess.run(command, check=True, capture_output=True).stdout
        snapshots[f"stream/{model}"] = Snapshot.from_json(printed)
    return snapshots


def answers(
    load: Load, soaked: Connection, calm: Connection, models: Collection[str]
) -> Iterator[str]:
    """Every question was answered, and those of `models` each time as in a run without faults."""
    found = _messages(soaked, "predictions")
    wanted = {answer["id"]: answer for answer in map(json.loads, _messages(calm, "predictions"))}
    given = [json.loads(value) for value in found]
    if missing := load.questions - {answer["id"] for answer in given}:
        yield f"{len(missing):,} questions got no answer, such as {min(missing)}"
    own = (answer for answer in given if answer["model"] in models)
    if odd := [answer for answer in own if answer != wanted.get(answer["id"])]:
        yield f"{len(odd):,} answers differ, such as {odd[0]} from {wanted.get(odd[0]['id'])}"


def copy_blocks(source: Connection, target: Connection) -> None:
    """To the same partitions and offsets, so that another app gets the same commands."""
    (blocks,) = describe_topics(source, [source.topic("blocks")]).values()
    copy = ensure_topics(target, ["blocks"], blocks.partitions)["blocks"]
    with open_producer(target, max_request_size=2**20) as producer:
        for message in _records(source, "blocks"):
            sent = producer.send(copy.name, message.value, partition=message.partition)
            if sent.get().offset != message.offset:
                raise RuntimeError(f"{blocks.name} has a gap at offset {message.offset}.")


def histories(soaked: Connection, replayed: Connection) -> Iterator[str]:
    """Each command had the outcome that it has without faults, and each restore point opens."""
    models = {*MODELS, *OPERATED}
    with open_app(soaked) as app, open_app(replayed) as other:
        wanted = other.histories(models)
        for model, history in app.histories(models).items():
            if history.outcomes != wanted[model].outcomes:
                yield f"the commands of {model} had other outcomes than without faults"
            if not 1 <= len(history.points) <= 10:
                yield f"{model} has {len(history.points)} restore points"
            for point in history.points:
                try:
                    if (
                        StreamModel.load(decode_models(app.read(point))[model]).records
                        != point.records
                    ):
                        yield f"version {point.version} of {model} holds other records"
                except TreewireError as error:
                    yield f"version {point.version} of {model} does not open: {error}"


def no_dead_letters(connection: Connection) -> Iterator[str]:
    """But for the labels of the questions that were deleted with their model."""
    letters = [
        letter.value
        for letter in _records(connection, "dead-letters")
        if ("treewire.cause", b"unmatched_label") not in letter.headers
        or json.loads(letter.value)["model"] != STEERED
    ]
    if letters:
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
    return [message.value for message in _records(connection, role)]


def _records(connection: Connection, role: Role) -> Iterator[ConsumerRecord]:
    for topic in describe_topics(connection, [connection.topic(role)]).values():
        with open_consumer(connection) as consumer:
            for number in range(topic.partitions):
                consumer.assign([partition := TopicPartition(topic.name, number)])
                yield from messages_up_to(consumer, partition)
