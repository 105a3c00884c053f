"""`watch`, `show` and `models`."""

import json

import pytest

from stream_app.cluster.clients import open_consumer
from stream_app.cluster.processes import free_ports
from stream_app.cluster.topics import ensure_topics
from stream_app.records.block_encoding import decode_block
from stream_app.records.blocks import partition_for

pytestmark = pytest.mark.kafka


def test_watch_prints_new_snapshots_until_it_is_stopped(
    start_treewire, connection, kafka_arguments, publish, wait_for
):
    watch = start_treewire("watch", "trips", *kafka_arguments)
    wait_for(lambda: "Waiting for snapshots" in watch.output)
    publish(connection, ("stream/fares", 1), ("stream/trips", 731))
    wait_for(lambda: "731" in watch.output)

    watch.stop()

    assert watch.process.returncode == 0
    assert "fares" not in watch.output


def test_show_prints_the_same_tree_from_kafka_and_from_a_file(
    treewire, connection, kafka_arguments, publish, tmp_path
):
    publish(connection, ("stream/trips", 8), ("id3/trips", 3))
    saved = tmp_path / "trips.json"
    saved.write_text(
        treewire("watch", "--learner=id3", "--json", "--count=1", *kafka_arguments).stdout
    )

    shown = treewire("show", "--learner", "id3", *kafka_arguments).stdout

    assert json.loads(saved.read_text())["version"] == 3
    assert "14.5" in shown
    assert shown == treewire("show", saved).stdout


def test_show_says_why_it_has_no_tree(treewire, connection, kafka_arguments, publish):
    assert "check --app-id" in treewire("show", *kafka_arguments).stderr
    publish(connection, ("stream/trips", 1), ("stream/fares", 1))
    assert "Name one of the 2 models" in treewire("show", *kafka_arguments).stderr
    assert "did you mean 'trips'?" in treewire("show", "trip", *kafka_arguments).stderr


def test_models_are_listed_and_a_deletion_goes_to_the_models_partition(
    treewire, connection, kafka_arguments, publish
):
    publish(connection, ("stream/trips", 2), ("stream/fares", 1))
    blocks = ensure_topics(connection, ["blocks"], 5)["blocks"]

    listed = treewire("models", "list", "--json", *kafka_arguments).stdout.splitlines()
    assert [json.loads(line)["model"] for line in listed] == ["fares", "trips"]
    assert treewire("models", "delete", "fares", "trip", *kafka_arguments).returncode == 1
    deleted = treewire("models", "delete", "trips", *kafka_arguments)
    assert deleted.returncode == 0 and "No worker" in deleted.stderr

    with open_consumer(connection) as consumer:
        consumer.subscribe([blocks.name])
        message = next(consumer)
    command = decode_block(message.value)
    assert (command.model, command.action) == ("trips", "delete")
    assert message.partition == partition_for("trips", 5)


def test_a_broker_that_is_down_is_one_sentence(treewire):
    (port,) = free_ports(1)
    result = treewire("watch", "--bootstrap-servers", f"127.0.0.1:{port}")

    assert result.returncode == 1
    assert result.stderr.startswith(f"Error: Kafka at 127.0.0.1:{port} cannot be reached")
    assert result.stderr.count("\n") == 1
