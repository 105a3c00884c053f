"""Buffers a shard's snapshots, predictions and dead letters until they are flushed."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from stream_app.cluster.topics import Topic
from stream_app.job import metrics
from stream_app.job.dead_letters import Complaint
from stream_app.job.ports import Message, Outgoing, Partition, Send
from stream_app.records.batch import SparseTable
from stream_app.records.blocks import Block, Source, partition_for

FindOriginals = Callable[[Source, Collection[int]], Awaitable[Mapping[int, Message]]]
"""The messages at these offsets, as far as their topic still holds them."""


@dataclass(frozen=True)
class Destinations:
    """What is meant for a topic that is None is dropped."""

    snapshots: Topic
    predictions: Topic | None = None
    dead_letters: Topic | None = None


def output_partition(source: Source, topic: Topic) -> Partition:
    """One input partition's outputs go to one partition, which keeps each key's in order."""
    return Partition(topic.name, source.partition % topic.partitions)


class Outputs:
    def __init__(self, send: Send, topics: Destinations, find_originals: FindOriginals) -> None:
        self._send, self._topics, self._find_originals = send, topics, find_originals
        self._outgoing: dict[Partition, list[Outgoing]] = defaultdict(list)
        self._refused: dict[Source, dict[int, tuple[Complaint, Block, int]]] = defaultdict(dict)

    def publish(self, key: str, snapshot: bytes | None) -> None:
        topic = self._topics.snapshots
        partition = Partition(topic.name, partition_for(key, topic.partitions))
        self._outgoing[partition].append((key.encode(), snapshot, ()))
        metrics.SNAPSHOTS.inc(snapshot is not None)

    def answer(self, source: Source, answers: Sequence[Outgoing]) -> None:
        if topic := self._topics.predictions:
            self._outgoing[output_partition(source, topic)] += answers
            metrics.PREDICTIONS.inc(len(answers))

    def refuse(self, block: Block, rows: Iterable[int], cause: str, reason: str) -> None:
        for row in rows if self._topics.dead_letters else ():
            source, offset = block.sources[block.source_codes[row]], int(block.offsets[row])
            first = Complaint(source, offset, cause, reason), block, row
            self._refused[source].setdefault(offset, first)[0].elements.append(
                int(block.elements[row])
            )

    async def flush(self) -> None:
        while self._refused and (topic := self._topics.dead_letters):
            source, refused = self._refused.popitem()
            originals = await self._find_originals(source, refused.keys())
            for offset, (complaint, block, row) in sorted(refused.items()):
                found = originals.get(offset)
                message = (found.key, found.value, found.headers) if found else _retold(block, row)
                self._outgoing[output_partition(source, topic)].append(complaint.letter(message))
        if self._outgoing:
            outgoing, self._outgoing = self._outgoing, defaultdict(list)
            await self._send(outgoing)


def _retold(block: Block, row: int) -> Outgoing:
    """A record rebuilt from its row, for when its topic no longer holds the message."""
    rows = block.rows
    record = {
        "model": rows.models[rows.model_codes[row]],
        "id": rows.ids[row] if rows.ids else None,
        "features": _named(rows.batch.features, row),
        "target": _named(rows.batch.targets, row),
    }
    return (
        block.keys[row] if block.keys else None,
        msgspec.json.encode(record),
        [("treewire.retold", b"true")],
    )


def _named(cells: SparseTable, row: int) -> dict[str, float | str]:
    plain = ("number", "category", "boolean")
    values = cells.row(row).items()
    return {name if kind in plain else f"{name}.{kind}": value for (name, kind), value in values}
