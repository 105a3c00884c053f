import contextlib
import socket

import psutil
import pytest

from stream_app.cluster.broker import LocalKafka
from stream_app.cluster.clients import open_producer
from stream_app.cluster.connection import Connection
from stream_app.cluster.processes import free_ports
from stream_app.cluster.topics import ensure_topics
from stream_app.snapshots.snapshot import Snapshot
from tests.snapshots.made_up import document, trips
from tests.web.serving import call


@pytest.mark.kafka
def test_it_follows_the_topic_and_keeps_answering_while_kafka_is_down(start_treewire, wait_for):
    (port,) = free_ports(1)

    def ask(path, body=None):
        with contextlib.suppress(ConnectionError):
            return call(port, path, body)[1]
        return {}

    def publish(*values):
        with open_producer(connection) as producer:
            for value in values:
                producer.send(connection.topic("snapshots"), value, b"stream/eu/oslo").get()

    def version():
        return ask("/models/eu/oslo/predict", {"km": 6}).get("version")

    with LocalKafka() as kafka:
        connection = Connection(kafka.bootstrap_servers)
        ensure_topics(connection, ["snapshots"], 1)
        no_nodes = Snapshot(document(version=9, nodes=[])).to_json()
        publish(trips(version=2).to_json(), b"damaged", no_nodes, trips(version=1).to_json())
        server = start_treewire(
            "serve", "--bootstrap-servers", kafka.bootstrap_servers, "--http-port", port
        )
        wait_for(lambda: ask("/readyz").get("ready"))
        assert version() == 2
        assert f"http://127.0.0.1:{port}/" in server.output

        kafka.nodes[0].kill()
        wait_for(lambda: not ask("/healthz")["connected"])
        assert (version(), call(port, "/readyz")[0]) == (2, 200)

        kafka.nodes[0].start()
        wait_for(lambda: ask("/healthz")["connected"])
        publish(trips(version=3).to_json())
        wait_for(lambda: version() == 3)
        publish(None)
        wait_for(lambda: ask("/models") == [])
        server.stop()
        assert server.process.returncode == 0
        assert "Traceback" not in server.output


def test_a_port_in_use_is_one_sentence(treewire):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = treewire("serve", "--http-port", port, "--bootstrap-servers", f"127.0.0.1:{port}")
    assert done.returncode == 1
    assert (
        done.stderr == f"Error: Cannot listen on 127.0.0.1 port {port}: Address already in use.\n"
    )


@pytest.mark.parametrize("killed", ["server", "follower"])
def test_neither_of_its_processes_outlives_the_other(killed, start_treewire, wait_for):
    (nobody,) = free_ports(1)
    server = start_treewire("serve", "--http-port=0", f"--bootstrap-servers=127.0.0.1:{nobody}")
    parent = psutil.Process(server.process.pid)

    def followers():
        return [each for each in parent.children() if "spawn_main" in " ".join(each.cmdline())]

    wait_for(lambda: followers() and "Dashboard" in server.output)
    (follower,) = followers()
    if killed == "server":
        parent.kill()
        wait_for(lambda: not follower.is_running() or follower.status() == psutil.STATUS_ZOMBIE)
    else:
        follower.kill()
        assert server.process.wait(30) == 1
        assert "follows Kafka has ended" in server.output
