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
from stream_app.job.ingest.timestamp_merge import Order, timestamps_of
from stream_app.job.labels.event_clock import EventClock
from stream_app.job.labels.policy import LabelPolicy
from stream_app.job.outputs import output_partition
from stream_app.job.ports import Fetch, Message, Outgoing, Partition
from stream_app.records.block_encoding import encode_blocks
from stream_app.records.blocks import NO_TIME, Block, Source, Tick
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
        labels: LabelPolicy | None,
        registry: Registry | None,
        blocks: Topic,
        dead_letters: Topic,
    ) -> None:
        """`labels` is None without --predict."""
        self.spec, self.registry, self.blocks = spec, registry, blocks
        self.clock = EventClock(labels.duration) if labels and labels.duration else None
        self._predict, self._dead_letters = labels is not None, dead_letters
        self._default_label = labels.default if labels else None
        self._last_tick = NO_TIME
        self._ingested: Counter[str] = Counter()
        self._readers: dict[str, MessageReader] = {}

    def convert(
        self, fetches: Iterable[tuple[Source, Fetch]], order: Order | None = None
    ) -> dict[Partition, list[Outgoing]]:
        """Without an `order`, the fetches go one after the other."""
        outgoing: dict[Partition, list[Outgoing]] = defaultdict(list)
        parts, ranks, done = [], [], 0
        for source, fetch in fetches:
            for messages in _slices(fetch.messages):
                span = slice(done, done := done + len(messages))
                stamps = order.timestamps[span] if order else timestamps_of(messages)
                rows, keys, refusals = self._read(source, messages)
                offsets = _offsets(messages)
                parts.append(Block.from_fetch(source, rows, offsets, keys, stamps, fetch.epoch))
                ranks += [order.ranks[span][rows.positions]] if order else []
                for letter in _dead_letters(source, messages, refusals):
                    outgoing[output_partition(source, self._dead_letters)].append(letter)
        if any(parts):
            block = Block.concatenate(parts)
            if order:
                block = block.take(np.argsort(np.concatenate(ranks), kind="stable"))
            if self.clock:
                block = self.clock.stamp(block)
            for number, value in encode_blocks(block, self.blocks.partitions):
                outgoing[Partition(self.blocks.name, number)].append((None, value, ()))
            metrics.INGESTED.inc(len(block))
        return outgoing

    def ticks(self) -> dict[Partition, list[Outgoing]]:
        """The watermark for every partition of the blocks topic, if it has moved."""
        if not self.clock or self.clock.watermark == self._last_tick:
            return {}
        self._last_tick = self.clock.watermark
        tick: Outgoing = None, Tick(self._last_tick).encode(), ()
        return {Partition(self.blocks.name, n): [tick] for n in range(self.blocks.partitions)}

    def _read(
        self, source: Source, messages: list[Message]
    ) -> tuple[Rows, list[bytes | None] | None, list[Refusal]]:
        """Also gives the messages' keys, if answers will need them."""
        if source.topic not in self._readers:
            self._readers[source.topic] = MessageReader(
                self.spec, self._predict, self.registry, source.topic, self._default_label
            )
        reader, is_labels = self._readers[source.topic], source.topic in self.spec.label_topics
        keeps_keys = self._predict and not is_labels
        # Flat records may be change events, whose keys tell a table's rows apart.
        needs_keys = keeps_keys or self.spec.model_from_key or self.spec.targets
        keys = [message.key for message in messages] if needs_keys else None
        headers = [message.headers for message in messages] if self.registry else ()
        values = [message.value for message in messages]
        told = len(reader.doubts)
        rows, refusals = reader.read(values, keys, headers, labels=is_labels)
        doubts = list(reader.doubts)[told:]
        before = self._ingested[source.topic]
        self._ingested[source.topic] += len(rows)
        if before < ROWS_TO_JUDGE <= before + len(rows) and not is_labels:
            doubts += reader.unmatched_options()
        for doubt in doubts:
            log.warning("%s: %s", source.topic, doubt)
        has_keys = keeps_keys and keys is not None and keys.count(None) < len(keys)
        return rows, keys if has_keys else None, refusals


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
