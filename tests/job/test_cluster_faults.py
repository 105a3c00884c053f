"""Brokers that stop under a running worker. Each test has a cluster of its own to harm."""

from contextlib import closing

import pytest

from stream_app.cluster.broker import LocalKafka
from tests.job.harness import App, feeding
from tests.job.oracle import expected_tree, tree_of, trips

pytestmark = pytest.mark.kafka

MODELS = [f"model-{number}" for number in range(6)]
QUICK_ELECTIONS = {"broker.session.timeout.ms": 3000, "broker.heartbeat.interval.ms": 500}


def own_partition(record):
    return MODELS.index(record["model"]) % 3


def wait_for_progress(app, worker):
    before = worker.metric("checkpoints_total"), worker.metric("records_learned_total")
    app.wait_for(lambda: worker.metric("checkpoints_total") > before[0])
    app.wait_for(lambda: worker.metric("records_learned_total") > before[1])


def assert_exact(app, records):
    for model in MODELS:
        snapshot = app.snapshot(len(records) // len(MODELS), model)
        assert tree_of(snapshot) == expected_tree(records, model)


def test_a_worker_outlasts_a_restart_of_its_only_broker(app_id, tmp_path, wait_for):
    records = trips(18_000, models=MODELS)
    with (
        LocalKafka(properties=QUICK_ELECTIONS) as kafka,
        closing(App(kafka.bootstrap_servers, app_id, tmp_path, wait_for)) as app,
    ):
        app.create(partitions=3)
        worker = app.ready()
        with feeding(app, records, per_second=500, partition=own_partition):
            wait_for_progress(app, worker)
            kafka.nodes[0].kill()
            wait_for(lambda: "Waiting for Kafka" in worker.child.output)
            kafka.nodes[0].start()
        assert_exact(app, records)
        assert "Traceback" not in worker.child.output


def test_learning_goes_on_while_one_of_three_brokers_is_lost(app_id, tmp_path, wait_for):
    records = trips(18_000, models=MODELS)
    with (
        LocalKafka(nodes=3, properties=QUICK_ELECTIONS) as kafka,
        closing(App(kafka.bootstrap_servers, app_id, tmp_path, wait_for)) as app,
    ):
        app.create(partitions=3)
        worker = app.ready("--partitions", 3)
        with feeding(app, records, per_second=500, partition=own_partition):
            wait_for_progress(app, worker)
            # The group's coordinator leads a partition of each topic of three as well.
            topics = app.admin.list_topics(timeout=30).topics
            leader = topics["__consumer_offsets"].partitions[0].leader
            for role in ("records", "blocks", "models-changelog"):
                partitions = topics[app.topic(role)].partitions.values()
                assert leader in {partition.leader for partition in partitions}
                assert {len(partition.replicas) for partition in partitions} == {3}
            next(node for node in kafka.nodes if node.id == leader).kill()
        assert_exact(app, records)
        assert "Traceback" not in worker.child.output
