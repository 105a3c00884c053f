"""`treewire rebuild` beside a real worker, on a real broker."""

import json

import pytest
from kafka import TopicPartition

from stream_app.cluster.clients import open_admin, open_consumer, open_producer
from stream_app.cluster.subscription import current_snapshots
from stream_app.records.blocks import partition_for

pytestmark = pytest.mark.kafka

PARTITIONS = 2


class App:
    def __init__(self, connection, arguments, start, wait_for, folder):
        self.connection, self.arguments, self.folder = connection, arguments, folder
        self._start, self.wait_for = start, wait_for

    def worker(self, *options):
        quick = ["--partitions", PARTITIONS, "--snapshot-interval", 0.2, "--data-dir", self.folder]
        return self.ready(self._start("worker", *self.arguments, *quick, *options))

    def rebuild(self, *options):
        quick = ["--every", 0.2, "--checkpoint-interval", 0.2, "--window", 100]
        return self._start("rebuild", *self.arguments, *quick, *options)

    def ready(self, child, sign="Ready"):
        self.wait_for(lambda: sign in child.output or not child.running)
        assert child.running, child.output
        return child

    def send(self, records):
        with open_producer(self.connection) as producer:
            topic = self.connection.topic("records")
            producer.send(topic, json.dumps(records).encode(), partition=0).get()

    def teach(self, model, label, count):
        self.send([{"model": model, "features": {"a": "p"}, "target": label}] * count)

    def trees(self):
        return current_snapshots(self.connection, learner="id3")

    def tree(self, model, version):
        """The model's tree, once it has reached a version."""

        def reached():
            tree = self.trees().get(f"id3/{model}")
            return tree and tree.version >= version and tree

        return self.wait_for(reached)

    def blocks_of(self, model):
        return TopicPartition(self.connection.topic("blocks"), partition_for(model, PARTITIONS))


@pytest.fixture
def app(connection, kafka_arguments, start_treewire, wait_for, tmp_path):
    return App(connection, kafka_arguments, start_treewire, wait_for, tmp_path)


def test_trees_follow_the_window_through_late_labels_and_deletion(app, treewire):
    app.ready(app.rebuild(), "Waiting for the first worker")
    app.worker("--predict", "--task", "classification")
    app.teach("m", 1, 80)
    first = app.tree("m", 80)
    assert (first.records, first.predict_one({}), first.metrics.records) == (80, 1, 40)

    app.teach("m", 2, 70)
    second = app.tree("m", 150)
    assert (second.records, second.probabilities_one({})) == (100, {1: 0.3, 2: 0.7})
    assert (second.metrics.records, second.metrics.error_rate) == (70, 1)

    app.send([{"model": "late", "id": n, "features": {"a": "pq"[n % 2]}} for n in range(10)])
    app.send([{"model": "late", "id": n, "target": n % 2} for n in range(6)])
    late = app.tree("late", 6)
    assert (late.records, late.predict_one({"a": "p"}), late.predict_one({"a": "q"})) == (6, 0, 1)

    assert treewire("models", "delete", "m", *app.arguments).returncode == 0
    app.wait_for(lambda: "id3/m" not in app.trees())
    app.teach("m", 3, 5)
    again = app.tree("m", 0)
    assert (again.records, again.classes) == (5, [3])
    assert again.version > second.version


def test_a_quiet_window_outlives_a_restart_and_retention_and_counts_repeats_once(app):
    rebuild = app.rebuild()
    app.worker()
    app.teach("quiet", "A", 30)
    app.tree("quiet", 30)
    rebuild.stop()
    assert rebuild.process.returncode == 0

    blocks = app.blocks_of("quiet")
    with open_consumer(app.connection) as consumer:
        consumer.assign([blocks])
        (block,) = app.wait_for(lambda: consumer.poll(500).get(blocks))
    with open_admin(app.connection) as admin:
        admin.delete_records({blocks: block.offset + 1})
    with open_producer(app.connection) as producer:
        producer.send(blocks.topic, block.value, partition=blocks.partition).get()

    app.rebuild()  # in a new temporary folder, so only Kafka can hold the window
    app.teach("quiet", "B", 10)
    tree = app.tree("quiet", 40)
    assert (tree.records, tree.version, tree.metrics.records) == (40, 40, 10)
    assert tree.probabilities_one({}) == {"A": 0.75, "B": 0.25}


def test_two_copies_share_more_models_than_fit_in_memory_and_survive_a_kill(app):
    options = ["--model-memory", "100KB", "--session-timeout", 6]
    copies = [app.rebuild(*options), app.rebuild(*options)]
    app.worker()
    for copy in copies:
        app.ready(copy, "Ready, with 1 partitions")

    def teach_all(label, records):
        app.send([{"model": f"m{n}", "features": {"x": n}, "target": label} for n in range(40)])
        app.wait_for(lambda: [tree.records for tree in app.trees().values()] == [records] * 40)

    teach_all(1, records=1)
    copies[0].kill()
    teach_all(3, records=2)
    assert {tree.predict_one({}) for tree in app.trees().values()} == {2}
