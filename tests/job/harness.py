"""Drives real workers on a real broker, through a Kafka client that knows nothing of Treewire."""

import json
import os
import sys
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import confluent_kafka
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec
from prometheus_client.parser import text_string_to_metric_families
from rocksdict import AccessType, Options, Rdict

from stream_app.cluster.processes import Child, free_ports

QUICK = ["--snapshot-interval", 0.3, "--checkpoint-interval", 0.5, "--partitions", 2]
FAULTY = ("-m", "tests.job.faulty_worker")


@dataclass
class Worker:
    child: Child
    port: int
    data_dir: Path

    def page(self, path):
        """The status and the text, or (None, "") while nothing listens."""
        assert self.child.running, self.child.output
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self.port}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def is_ready(self):
        return self.page("/readyz")[0] == 200

    def samples(self, name):
        families = text_string_to_metric_families(self.page("/metrics")[1])
        return [each for family in families for each in family.samples if each.name == name]

    def metric(self, name, **labels):
        samples = self.samples(name if name.startswith("process_") else f"treewire_{name}")
        return sum(each.value for each in samples if labels.items() <= each.labels.items())

    def table_entries(self):
        """Straight from the RocksDB files, once it has stopped."""
        paths, entries = self.data_dir.rglob("*.db"), {}
        for path in paths:
            table = Rdict(str(path), Options(raw_mode=True), access_type=AccessType.read_only())
            entries |= dict(table.items())
        return entries

    def failure(self):
        """What it printed before it stopped by itself."""
        assert self.child.process.wait(90) == 1, self.child.output
        assert "Traceback" not in self.child.output
        return self.child.output


class App:
    """One app id on one cluster. Close it, or use the `app` fixture."""

    def __init__(self, servers, app_id, folder, wait_for):
        self.servers, self.id, self.folder, self.wait_for = servers, app_id, folder, wait_for
        self.client = {"bootstrap.servers": servers, "log_level": 0}
        self.admin = AdminClient(self.client)
        self.workers, self._followers = [], {}

    def close(self):
        for worker in self.workers:
            worker.child.kill()
        for consumer, _ in self._followers.values():
            consumer.close()

    def topic(self, role):
        return f"{self.id}.{role}"

    def create(self, role="records", partitions=1, **config):
        config = {name.replace("_", "."): str(value) for name, value in config.items()}
        topic = NewTopic(self.topic(role), partitions, config=config)
        self.admin.create_topics([topic])[topic.topic].result()
        self.wait_for(lambda: self.partitions(role) == partitions)

    def delete(self, role):
        self.admin.delete_topics([self.topic(role)])[self.topic(role)].result()
        self.wait_for(lambda: not self.partitions(role))

    def remove_before(self, role, offset, partition=0):
        """As retention does."""
        asked = confluent_kafka.TopicPartition(self.topic(role), partition, offset)
        (removal,) = self.admin.delete_records([asked]).values()
        removal.result()

    def size(self, role):
        """How many messages were ever written to a topic."""
        numbers, latest = range(self.partitions(role)), OffsetSpec.latest()
        asked = {confluent_kafka.TopicPartition(self.topic(role), n): latest for n in numbers}
        return sum(each.result().offset for each in self.admin.list_offsets(asked).values())

    def partitions(self, role):
        found = self.admin.list_topics(timeout=30).topics.get(self.topic(role))
        return len(found.partitions) if found else 0

    def start(self, *options, data="data", quick=True, program=("-m", "stream_app"), **variables):
        """Starts a worker, without waiting for it."""
        (port,), data_dir = free_ports(1), self.folder / data
        arguments = ["--bootstrap-servers", self.servers, "--app-id", self.id, "--http-port", port]
        arguments += ["--data-dir", data_dir, *(QUICK if quick else ()), *options]
        command = [sys.executable, *program, "worker", *map(str, arguments)]
        log = self.folder / f"worker-{len(self.workers)}.log"
        self.workers.append(Worker(Child(command, log, os.environ | variables), port, data_dir))
        return self.workers[-1]

    def ready(self, *options, **more):
        worker = self.start(*options, **more)
        self.wait_for(worker.is_ready, 180)  # the first one may have to compile
        return worker

    def produce(self, records, role="records", config=None, **fields):
        """Records are dicts, lists or raw values. A field may be a function of the record."""
        producer = confluent_kafka.Producer(
            self.client | {"enable.idempotence": True} | (config or {})
        )
        failures = []
        for record in records:
            value = json.dumps(record) if isinstance(record, dict | list) else record
            given = {
                name: each(record) if callable(each) else each for name, each in fields.items()
            }
            producer.produce(
                self.topic(role), value, on_delivery=lambda e, _: e and failures.append(e), **given
            )
            if len(producer) > 50_000:
                producer.flush()
        assert producer.flush(90) == 0 and not failures, failures

    def messages(self, role):
        """Every message of a topic that has reached this reader so far."""
        if role not in self._followers:
            if not (partitions := self.partitions(role)):
                return []
            settings = {"group.id": "test", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
            consumer = confluent_kafka.Consumer(self.client | settings)
            consumer.assign(
                [
                    confluent_kafka.TopicPartition(
                        self.topic(role), number, confluent_kafka.OFFSET_BEGINNING
                    )
                    for number in range(partitions)
                ]
            )
            self._followers[role] = consumer, []
        consumer, messages = self._followers[role]
        while batch := consumer.consume(10_000, timeout=0.01):
            messages += [message for message in batch if not message.error()]
        return messages

    def forget(self, role):
        """Makes `messages` read a topic from its start again."""
        if role in self._followers:
            self._followers.pop(role)[0].close()

    def wait_for_messages(self, role, count):
        self.wait_for(lambda: len(self.messages(role)) >= count)
        return self.messages(role)

    def latest(self, model="default", learner="stream"):
        """The last snapshot that was published, as plain JSON. None after a tombstone."""
        key = f"{learner}/{model}".encode()
        values = (
            each.value() for each in reversed(self.messages("snapshots")) if each.key() == key
        )
        return json.loads(next(values, None) or "null")

    def history(self, model):
        key = f"stream/{model}".encode()
        return [
            json.loads(each.value()) for each in self.messages("snapshots") if each.key() == key
        ]

    def learned(self, model="default"):
        return (self.latest(model) or {"records": 0})["records"]

    def snapshot(self, records, model="default", seconds=90):
        """Waits until a model has learned this many records, and checks that it is no more."""

        def arrived():
            running = [worker for worker in self.workers if worker.child.running]
            assert running or self.learned(model) >= records, "no worker is running"
            return self.learned(model) >= records

        self.wait_for(arrived, seconds)
        snapshot = self.latest(model)
        assert snapshot["records"] == records
        return snapshot

    def committed(self, role="records"):
        """The group's offsets on a topic, added up, as a lag tool reads them."""
        asked = [confluent_kafka.ConsumerGroupTopicPartitions(self.id)]
        found = self.admin.list_consumer_group_offsets(asked)[self.id].result().topic_partitions
        return sum(max(0, each.offset) for each in found if each.topic == self.topic(role))


def headers_of(message):
    return {name: value and value.decode() for name, value in message.headers()}


@contextmanager
def feeding(app, records, per_second=1000, **fields):
    """Produces the records, round and round, until the block ends. Gives the list of those sent."""
    ended, sent = threading.Event(), []

    def paced():
        for record in cycle(records):
            if len(sent) % 100 == 0 and ended.wait(100 / per_second):
                return
            sent.append(record)
            yield record

    with ThreadPoolExecutor(1) as pool:
        producing = pool.submit(app.produce, paced(), **fields)
        try:
            yield sent
        finally:
            ended.set()
        producing.result()
