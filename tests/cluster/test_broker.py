import signal
import socket

import psutil
import pytest

from stream_app.cluster.broker import LocalKafka
from stream_app.cluster.connection import Connection
from stream_app.cluster.processes import free_ports
from stream_app.cluster.topics import describe_topics, ensure_topics


def test_a_missing_java_is_one_sentence(treewire, tmp_path):
    result = treewire("broker", PATH=str(tmp_path), JAVA_HOME="")

    assert result.returncode == 1
    assert result.stderr.startswith("Error: A local Kafka needs Java 17")
    assert result.stderr.count("\n") == 1


def test_an_old_java_is_named(treewire, tmp_path):
    java = tmp_path / "java"
    java.write_text("#!/bin/sh\necho 'openjdk version \"1.8.0_402\"' >&2\n")
    java.chmod(0o755)

    assert "is Java 8" in treewire("broker", PATH=str(tmp_path), JAVA_HOME="").stderr


@pytest.mark.kafka
def test_a_taken_port_is_named(treewire):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is taken" in treewire("broker", "--port", port).stderr


@pytest.mark.kafka
def test_a_broker_stops_cleanly_and_keeps_its_topics(start_treewire, wait_for, tmp_path):
    def start():
        (port,) = free_ports(1)
        options = "--port", port, "--kafka-dir", tmp_path / "kafka é", "--topic", "trips"
        broker = start_treewire("broker", *options)
        wait_for(lambda: "ready" in broker.output or not broker.running)
        return broker, Connection(f"localhost:{port}")

    broker, connection = start()
    topic = ensure_topics(connection, ["records"], 2)["records"]
    broker.process.send_signal(signal.SIGINT)
    assert broker.process.wait() == 0

    _, connection = start()
    assert describe_topics(connection, [topic.name]) == {topic.name: topic}
    assert "trips" in describe_topics(connection, ["trips"])


@pytest.mark.kafka
def test_a_broker_is_on_loopback_and_is_never_orphaned(start_treewire, wait_for, ended, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    broker = start_treewire("broker", "--port", *free_ports(1), TMPDIR=str(scratch))
    wait_for(lambda: "ready" in broker.output or not broker.running)
    family = psutil.Process(broker.process.pid).children(recursive=True)
    sockets = [link for process in family for link in process.net_connections()]
    assert {link.laddr.ip for link in sockets} == {"127.0.0.1"}
    assert list(scratch.iterdir())

    broker.kill()

    wait_for(lambda: all(map(ended, family)))
    assert not list(scratch.iterdir())


@pytest.mark.kafka
def test_topics_take_the_replication_of_a_three_node_cluster():
    with LocalKafka(nodes=3) as kafka:
        topics = ensure_topics(Connection(kafka.bootstrap_servers), ["blocks", "snapshots"], 3)

    assert [topic.replicas for topic in topics.values()] == [3, 3]
