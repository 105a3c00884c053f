"""From a fetch of input to the blocks and dead letters that stand for it."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from stream_app.cluster.topics import Topic
from stream_app.job import metrics
from stream_app.job.dead_letters import Complaint
from stream_app.job.outputs import output_partition
from stream_app.job.ports import Fetch, Message, Outgoing, Partition
from stream_app.records.blocks import Block, Source, encode_blocks
from stream_app.records.formats.registry import Registry
from stream_app.records.messages import MessageReader
from stream_app.records.rows import Refusal, Rows
from stream_app.records.spec import RecordSpec

SLICE_MESSAGES, SLICE_BYTES = 8192, 2 * 2**20
"""What is decoded at a time: so little that its objects stay in the processor's cache."""
ROWS_TO_JUDGE = 100
"""After so many, an option that has matched no field may be misspelt."""

log = logging.getLogger(__name__)


class Ingest:
    def __init__(
        self,
        spec: RecordSpec,
        predict: bool,
        registry: Registry | None,
        blocks: Topic,
        dead_letters: Topic,
    ) -> None:
        self.spec, self.registry, self.blocks = spec, registry, blocks
        self._predict, self._dead_letters = predict, dead_letters
        self._ingested: Counter[str] = Counter()
        self._readers: dict[str, MessageReader] = defaultdict(
            lambda: MessageReader(spec, predict, registry)
        )

    def convert(self, fetches: Iterable[tuple[Source, Fetch]]) -> dict[Partition, list[Outgoing]]:
        outgoing: dict[Partition, list[Outgoing]] = defaultdict(list)
        for source, fetch in fetches:
            if fetch.messages:
                for partition, message in self._convert(source, fetch):
                    outgoing[partition].append(message)
        return outgoing

    def _convert(self, source: Source, fetch: Fetch) -> Iterator[tuple[Partition, Outgoing]]:
        is_labels = source.topic in self.spec.label_topics
        keeps_keys = self._predict and not is_labels
        parts: list[Rows] = []
        row_keys: list[bytes | None] = []
        for some in _slices(fetch.messages):
            values = [message.value for message in some]
            needs_keys = keeps_keys or self.spec.model_from_key
            keys = [message.key for message in some] if needs_keys else None
            rows, refusals = self._readers[source.topic].read(values, keys, labels=is_labels)
            part = Block.from_fetch(source, rows, _offsets(some), keys if keeps_keys else None)
            parts.append(part.rows)
            row_keys += part.keys or ()
            for letter in _dead_letters(source, some, refusals):
                yield output_partition(source, self._dead_letters), letter
        if len(
            block := Block(source, Rows.concatenate(parts), row_keys or None, epoch=fetch.epoch)
        ):
            for number, value in encode_blocks(block, self.blocks.partitions):
                yield Partition(self.blocks.name, number), (None, value, ())
            metrics.INGESTED.inc(len(block))
            before = self._ingested[source.topic]
            self._ingested[source.topic] += len(block)
            if before < ROWS_TO_JUDGE <= before + len(block) and not is_labels:
                for doubt in self._readers[source.topic].unmatched_options():
                    log.warning("%s: %s", source.topic, doubt)


def _slices(messages: list[Message]) -> Iterator[list[Message]]:
    start = 0
    while some := messages[start : start + SLICE_MESSAGES]:
        sizes = [len(message.value or b"") for message in some[:: len(some) // 32 + 1]]
        count = min(len(some), SLICE_BYTES * len(sizes) // (sum(sizes) + 1) + 1)
        yield some[:count]
        start += count


def _offsets(messages: list[Message]) -> NDArray[np.int64]:
    first, last = messages[0].offset, messages[-1].offset
    if last - first + 1 == len(messages):
        return np.arange(first, last + 1)
    return np.fromiter(map(attrgetter("offset"), messages), np.int64, len(messages))


def _dead_letters(
    source: Source, messages: list[Message], refusals: list[Refusal]
) -> Iterator[Outgoing]:
    complaints: dict[int, Complaint] = {}
    for position, cause, reason, element in refusals:
        first = Complaint(source, messages[position].offset, cause, reason)
        complaint = complaints.setdefault(position, first)
        if element is not None:
            complaint.elements.append(element)
    for position, complaint in complaints.items():
        message = messages[position]
        yield complaint.letter((message.key, message.value, message.headers))
