"""The job's plain objects, wired to dicts and lists in place of RocksDB and Kafka."""

import asyncio
import json
from collections import defaultdict
from functools import partial
from types import SimpleNamespace

import msgspec

from stream_app.cluster.history import ModelHistory, model_of
from stream_app.cluster.topics import Topic
from stream_app.job.history.archive import Archive
from stream_app.job.history.operator import Operator
from stream_app.job.ingest.convert import Ingest
from stream_app.job.labels.policy import LabelPolicy
from stream_app.job.outputs import Destinations, Outputs
from stream_app.job.ports import Fetch, Partition
from stream_app.job.shards.model_cache import ModelCache
from stream_app.job.shards.shard import Rules, Shard
from stream_app.job.stream.managed import StreamTrees
from stream_app.job.stream.published import Sampler
from stream_app.learner.settings import LearnerSettings
from stream_app.records.blocks import Source
from stream_app.records.commands import Command, Piece, Upload, pieces_of
from stream_app.records.spec import RecordSpec

SOURCE = Source("records", "id-1", 0)


class Crash(BaseException):
    """Stands for the end of the process."""


def topic(name):
    return Topic(name, "id", 1, 1, frozenset())


def message(offset, value, key=None, timestamp=0, headers=()):
    value = json.dumps(value).encode() if isinstance(value, dict | list) else value
    return SimpleNamespace(
        offset=offset, value=value, key=key, timestamp=timestamp, headers=headers
    )


def fetch_of(messages, start, stop, partition=None):
    partition = partition or Partition("blocks", 0)
    return Fetch(partition, start, stop, messages[start:stop], len(messages))


class MemoryTable:
    """Crashes once it has written `budget` more entries."""

    def __init__(self, entries=()):
        self.entries, self.damage_seen = dict(entries), set()
        self.budget, self.log = float("inf"), []

    def get(self, key):
        return self.entries.get(key)

    def keys(self, prefix):
        return sorted(key for key in self.entries if key.startswith(prefix))

    async def write(self, entries):
        for key, value in entries:
            self.spend()
            self.log.append((key, value))
            self.apply(key, value)

    def spend(self):
        if self.budget <= 0:
            raise Crash
        self.budget -= 1

    def apply(self, key, value):
        if value is None:
            self.entries.pop(key, None)
        else:
            self.entries[key] = value


class Rig:
    """One partition of every topic."""

    def __init__(self, label_wait=None, default=None, rules=None, spec=None, **settings):
        self.input, self.blocks, self.sent = [], [], defaultdict(list)
        self.table, self.rules, self.may_publish = MemoryTable(), rules or Rules(), True
        self.now, self.logs = 1_800_000_000_000, {"history": [], "restore-points": []}
        labels = LabelPolicy(label_wait, default) if label_wait else None
        self.factory = StreamTrees(
            LearnerSettings(**settings), spec or RecordSpec(), labels, Sampler(0)
        ).factory
        self._ingest = Ingest(
            spec or RecordSpec(), labels, None, topic("blocks"), topic("dead-letters")
        )

    def produce(self, records, per_fetch=1000, timestamps=None):
        start, timestamps = len(self.input), iter(timestamps or [0] * len(records))
        for offset, record in enumerate(records, start):
            key, headers = b"key-%d" % offset, [("trace", b"7")]
            self.input.append(message(offset, record, key, next(timestamps), headers))
        self.ingest_from(start, per_fetch)

    def ingest_from(self, start, per_fetch=1000, source=SOURCE):
        for first in range(start, len(self.input), per_fetch):
            fetch = fetch_of(self.input, first, min(first + per_fetch, len(self.input)))
            asyncio.run(self._send(self._ingest.convert([(source, fetch)])))
            asyncio.run(self._send(self._ingest.ticks()))

    def delete(self, model):
        self.command("delete", model)

    def command(self, action, model="default", file=None, **fields):
        upload = file and Upload(f"upload-{len(self.blocks)}", len(self.blocks), "a model")
        pieces = [Piece(upload.id, *each) for each in enumerate(pieces_of(file or b""))]
        for each in [*pieces, Command(model, action, "ops", self.now, upload, **fields)]:
            self.blocks.append(message(len(self.blocks), msgspec.msgpack.encode(each)))

    def history(self, model="default"):
        history = ModelHistory()
        for each in self.logs["history"]:
            if model_of(each.key) == model:
                history.apply(each.key, each.value)
        return history

    def pieces(self):
        """The restore-points topic, compacted."""
        latest = {each.key: each.value for each in self.logs["restore-points"]}
        return {key: value for key, value in latest.items() if value is not None}

    def file_of(self, point):
        return b"".join(map(self.pieces().__getitem__, point.piece_keys))

    def open(self, table=None):
        """A new owner of the partition."""

        async def claim(_):
            return self.may_publish

        async def find_originals(_, offsets):
            return {each.offset: each for each in self.input if each.offset in offsets}

        async def read_back(name, offset):
            for each in (self.logs.get(name, self.blocks))[offset:]:
                yield each

        async def append(log, messages):
            start = len(log)
            for key, value, _ in messages:
                (table or self.table).spend()
                log.append(message(len(log), value, key))
            return range(start, len(log))

        index, store = (partial(append, log) for log in self.logs.values())
        archive = Archive(index, store, partial(read_back, "history"), 3600, lambda: self.now)
        topics = Destinations(topic("snapshots"), topic("predictions"), topic("dead-letters"))
        outputs = Outputs(self._send, topics, find_originals)
        self.cache = ModelCache(self.rules.model_memory)
        parts = (
            self.factory,
            outputs,
            self.cache,
            claim,
            self.rules,
            Operator(archive, partial(read_back, "blocks")),
        )
        return Shard(table or self.table, *parts)

    def learn(self, shard, per_fetch=1000):
        while shard.cursor.position < len(self.blocks):
            stop = min(shard.cursor.position + per_fetch, len(self.blocks))
            asyncio.run(shard.learn(fetch_of(self.blocks, shard.cursor.position, stop)))

    def settle(self, shard=None, per_fetch=1000):
        """Learns all the blocks, publishes and checkpoints."""
        shard = shard or self.open()
        self.learn(shard, per_fetch)
        asyncio.run(shard.publish())
        asyncio.run(shard.checkpoint())
        return shard

    def latest(self, model="default"):
        values = {key: value for key, value, _ in self.sent["snapshots"]}
        return json.loads(values.get(f"stream/{model}".encode()) or "null")

    def predictions(self):
        return [json.loads(value) for _, value, _ in self.sent["predictions"]]

    def dead_letters(self):
        letters = self.sent["dead-letters"]
        return [SimpleNamespace(key=k, value=v, headers=dict(headers)) for k, v, headers in letters]

    async def _send(self, outgoing):
        for (name, _), messages in outgoing.items():
            self.sent[name] += messages
            if name == "blocks":
                self.blocks += [
                    message(n, each[1]) for n, each in enumerate(messages, len(self.blocks))
                ]
