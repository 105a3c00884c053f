"""A broker with a policy for new topics, which also creates any topic that a client asks about."""

import os
import signal
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from kafka import TopicPartition
from kafka.admin import ConfigResource

from stream_app.cluster.broker import LocalKafka
from stream_app.cluster.clients import open_admin, open_consumer, open_producer
from stream_app.cluster.commands import open_app
from stream_app.cluster.connection import Connection
from stream_app.cluster.inspection import inspect
from stream_app.cluster.java import find_java, kafka_classpath
from stream_app.cluster.topics import SETTINGS, ensure_topics
from stream_app.errors import TreewireError
from stream_app.records.commands import Command
from tests.job.harness import App
from tests.job.oracle import trips
from tests.job.test_cluster_faults import QUICK_ELECTIONS
from tests.job.test_failures import assert_exact

pytestmark = pytest.mark.kafka


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    classes, javac = tmp_path_factory.mktemp("policy"), Path(find_java()).with_name("javac")
    source = Path(__file__).with_name("TopicPolicy.java")
    subprocess.run([javac, "-cp", kafka_classpath(), "-d", classes, source], check=True)
    properties = {
        "create.topic.policy.class.name": "TopicPolicy",
        "auto.create.topics.enable": "true",
        "unclean.leader.election.enable": "true",
    }
    with LocalKafka(properties=properties | QUICK_ELECTIONS, plugins=[classes]) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def kafka(cluster):
    return cluster.bootstrap_servers


def settings_of(connection, role):
    name = connection.topic(role)
    with open_admin(connection) as admin:
        settings = admin.describe_configs([ConfigResource("topic", name)])["topic"][name]
    return {key: entry["value"] for key, entry in settings.items()}


def test_topics_get_all_their_settings_where_the_policy_allows_them(connection):
    ensure_topics(connection, SETTINGS, partitions=2)
    for role, wanted in SETTINGS.items():
        assert settings_of(connection, role) == wanted | {"unclean.leader.election.enable": "false"}


def test_only_the_settings_that_a_policy_forbids_are_left_out(kafka, caplog):
    connection = Connection(kafka, "strict")
    assert "problem" not in {finding.level for finding in inspect(connection, ["worker"])}

    ensure_topics(connection, ["windows"], partitions=2)

    kept = {"cleanup.policy": "compact", "delete.retention.ms": "600000"}
    assert settings_of(connection, "windows") == kept
    assert "cannot be set" in caplog.text


def test_a_policys_refusal_is_passed_on_in_its_own_words(kafka):
    connection = Connection(kafka, "closed")
    with pytest.raises(TreewireError, match="ordered at the front desk"):
        ensure_topics(connection, ["blocks"], partitions=2)
    (_, finding) = inspect(connection, ["serve"])
    assert finding.level == "problem" and "ordered at the front desk" in finding.text


def test_readers_and_senders_never_make_the_broker_create_a_topic(app, connection):
    with open_consumer(connection) as consumer:
        consumer.assign([TopicPartition(app.topic("snapshots"), 0)])
        consumer.poll(1000)
    failure = pytest.raises(TreewireError)
    with failure, open_producer(connection, max_block_ms=1000) as producer:
        producer.send(app.topic("blocks"), b"").get()
    assert not app.partitions("snapshots") and not app.partitions("blocks")


def test_a_worker_refuses_a_changelog_that_would_lose_its_models(app):
    app.create("models-changelog", partitions=2, cleanup_policy="delete")
    assert "set it to compact" in app.start().failure()


def test_the_snapshots_topic_gets_back_what_it_loses(app, connection):
    app.create()
    worker = app.start()
    app.produce(trips(100, models=["quiet", "gone"]))
    old = {model: app.snapshot(50, model) for model in ("quiet", "gone")}
    app.produce(trips(100, models=["quiet"]))
    current = app.snapshot(150, "quiet")
    with open_app(connection) as operated:
        operated.send("gone", Command("gone", "delete"))
    app.wait_for(lambda: not app.latest("gone"))

    # As a worker does that wakes from a long pause.
    size = app.size("snapshots")
    app.produce(old.values(), "snapshots", key=lambda tree: f"stream/{tree['model']}")
    app.wait_for_messages("snapshots", size + 3)
    app.wait_for(lambda: app.latest("quiet") == current and not app.latest("gone"))

    app.forget("snapshots")
    app.delete("snapshots")
    assert app.snapshot(150, "quiet") == current
    assert settings_of(connection, "snapshots")["cleanup.policy"] == "compact"

    app.delete("records")
    app.delete("blocks")
    assert f"{app.topic('blocks')} was deleted" in worker.failure()
    assert not app.partitions("records") and not app.partitions("blocks")


def test_what_replaces_truncated_input_is_learned_and_truncated_blocks_stop_the_worker(
    cluster, tmp_path, wait_for
):
    (node,), records = cluster.nodes, trips(1000)
    names = {"running": "records", "stopped": "records", "blocks-lost": "blocks"}
    apps = {name: App(cluster.bootstrap_servers, name, tmp_path / name, wait_for) for name in names}
    with ExitStack() as stack:
        for app in apps.values():
            stack.enter_context(closing(app)).folder.mkdir()
            app.create()
            app.produce(records[:200])
            app.start("--partitions", 1)
        logs = {}
        for name, app in apps.items():
            app.snapshot(200)
            log = node.folder / "data" / f"{app.topic(names[name])}-0" / f"{0:020}.log"
            logs[log] = log.stat().st_size
            app.produce(records[200:500])
            app.snapshot(500)
        apps["stopped"].workers[0].child.stop()
        apps["running"].workers[0].child.process.send_signal(signal.SIGSTOP)

        # What an unclean election leaves: a shorter log, under a leader of a later epoch.
        node.stop()
        for log, size in logs.items():
            os.truncate(log, size)
            for derived in [*log.parent.glob("*index"), *log.parent.glob("*.snapshot")]:
                derived.unlink()
        node.start()
        apps["running"].produce(records[500:800])  # back to just its old length
        apps["stopped"].produce(records[500:])
        apps["running"].workers[0].child.process.send_signal(signal.SIGCONT)
        apps["stopped"].start()

        assert_exact(apps["running"], records[:800], ["default"])
        assert_exact(apps["stopped"], records, ["default"])
        assert apps["stopped"].workers[1].metric("offsets_truncated_total") == 300
        assert "Kafka has lost or replaced" in apps["blocks-lost"].workers[0].failure()
