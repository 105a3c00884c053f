"""Brokers that stop under a running worker. Each test has a cluster of its own to harm."""

from contextlib import closing

import pytest

from stream_app.cluster.broker import LocalKafka
from stream_app.cluster.connection import Connection
from stream_app.cluster.inspection import inspect
from stream_app.cluster.topics import describe_topics
from stream_app.job.identity import recorded_identity
from tests.job.harness import App, feeding
from tests.job.oracle import trips
from tests.job.test_failures import MODELS, assert_exact, own_partition, wait_for_progress

pytestmark = pytest.mark.kafka

QUICK_ELECTIONS = {"broker.session.timeout.ms": 3000, "broker.heartbeat.interval.ms": 500}
APACHES_DEFAULTS = {"default.replication.factor": 1, "min.insync.replicas": 1}


def test_a_worker_outlasts_a_restart_of_its_only_broker(app_id, tmp_path, wait_for):
    with (
        LocalKafka(properties=QUICK_ELECTIONS) as kafka,
        closing(App(kafka.bootstrap_servers, app_id, tmp_path, wait_for)) as app,
    ):
        app.create(partitions=3)
        worker = app.ready()
        with feeding(app, trips(12_000, models=MODELS), 500, partition=own_partition) as records:
            wait_for_progress(app)
            kafka.nodes[0].kill()
            wait_for(lambda: "Waiting for Kafka" in worker.page("/readyz")[1])
            assert worker.page("/healthz")[0] == 200  # a restart would not help
            kafka.nodes[0].start()
            wait_for_progress(app)
        assert_exact(app, records)
        assert "Traceback" not in worker.child.output


def test_learning_goes_on_while_one_of_three_brokers_is_lost(app_id, tmp_path, wait_for):
    with (
        LocalKafka(nodes=3, properties=QUICK_ELECTIONS | APACHES_DEFAULTS) as kafka,
        closing(App(kafka.bootstrap_servers, app_id, tmp_path, wait_for)) as app,
    ):

        def identity_partition():
            return app.admin.list_topics(timeout=30).topics[app.topic("identity")].partitions[0]

        worker = app.ready("--partitions", 3)
        connection = Connection(kafka.bootstrap_servers, app_id)
        assert {finding.level for finding in inspect(connection, ["worker"])} == {"ok"}
        with feeding(app, trips(12_000, models=MODELS), 500, partition=own_partition) as records:
            wait_for_progress(app)
            # The group's coordinator leads a partition of each topic of three as well.
            topics = app.admin.list_topics(timeout=30).topics
            leader = topics["__consumer_offsets"].partitions[0].leader
            for role in ("records", "blocks", "models-changelog"):
                partitions = topics[app.topic(role)].partitions.values()
                assert leader in {partition.leader for partition in partitions}
                assert {len(partition.replicas) for partition in partitions} == {3}
            (victim := kafka.nodes[leader - 1]).kill()
            late = app.start(data="late")
            for _ in range(12):  # the dead broker is still listed, and a client picks at random
                assert describe_topics(connection, [app.topic("blocks")])
            wait_for(late.is_ready)
            wait_for_progress(app)

            # A broker that is back at once answers, but no longer leads what it led.
            victim.start()
            wait_for(lambda: len(identity_partition().isrs) == 3)
            victim = kafka.nodes[identity_partition().leader - 1]
            victim.kill()
            victim.start(wait=False)
            assert recorded_identity(connection)
        assert_exact(app, records)
        assert "Traceback" not in worker.child.output
