import threading
from contextlib import closing

import pytest

import stream_app
from stream_app.cluster.broker import LocalKafka
from stream_app.cluster.clients import open_admin
from stream_app.cluster.connection import Connection
from stream_app.cluster.processes import free_ports
from stream_app.cluster.subscription import CaughtUp, Deleted, Disconnected, Published, follow
from stream_app.errors import NewerFormatError

pytestmark = pytest.mark.kafka


def current(connection, **choice):
    snapshots = stream_app.subscribe(
        connection.bootstrap_servers, connection.app_id, timeout=0, **choice
    )
    return sorted((snapshot.learner, snapshot.model, snapshot.version) for snapshot in snapshots)


def next_change(events):
    event = next(event for event in events if isinstance(event, Published | Deleted))
    return event.key, event.snapshot.version if isinstance(event, Published) else None


def test_a_subscriber_starts_with_the_highest_version_of_each_tree(connection, publish):
    publish(connection, ("stream/a", 1), ("stream/a", 7), ("id3/a", 2), ("stream/a", 3))
    publish(connection, ("stream/b/c", 4), ("stream/gone", 5), ("stream/gone", None))

    assert current(connection) == [("id3", "a", 2), ("stream", "a", 7), ("stream", "b/c", 4)]
    assert current(connection, model="b/c") == [("stream", "b/c", 4)]
    assert current(connection, learner="id3") == [("id3", "a", 2)]


def test_a_damaged_snapshot_is_skipped_and_logged(connection, publish, caplog):
    publish(connection, ("stream/a", 1), ("stream/a", b'{"format": 1, "version": 9'))

    assert current(connection) == [("stream", "a", 1)]
    assert "Skipped offset 1" in caplog.text


def test_a_newer_format_stops_a_follower_that_had_caught_up(connection, publish):
    publish(connection, ("stream/a", 1))
    with closing(follow(connection)) as events:
        assert (next_change(events), next(events)) == (("stream/a", 1), CaughtUp())
        publish(connection, ("stream/a", b'{"format": 99}'))

        with pytest.raises(NewerFormatError, match="upgrade"):
            next(events)


def test_repeats_are_dropped_and_deletions_are_reported(connection, publish):
    publish(connection, ("stream/a", 5))
    deleted = []
    snapshots = stream_app.subscribe(
        connection.bootstrap_servers, connection.app_id, on_delete=deleted.append
    )
    with closing(snapshots):
        assert next(snapshots).version == 5
        publish(connection, *[("stream/a", value) for value in (5, 4, 6, None, None, 6)])

        assert (next(snapshots).version, deleted) == (6, [])
        assert (next(snapshots).version, deleted) == (6, ["stream/a"])


def test_a_follower_tracks_a_topic_that_appears_and_is_made_again(connection, publish):
    with closing(follow(connection)) as events:
        assert next(events) == CaughtUp()
        publish(connection, ("stream/a", 9))
        assert next_change(events) == ("stream/a", 9)

        with open_admin(connection) as admin:
            admin.delete_topics([connection.topic("snapshots")])
        assert [next(events), next(events)] == [CaughtUp(), CaughtUp()]  # with it, and without
        publish(connection, ("stream/a", 1))

        assert [next_change(events), next_change(events)] == [("stream/a", None), ("stream/a", 1)]


def test_a_follower_outlasts_outages_and_leaves_no_threads(publish, monkeypatch):
    monkeypatch.setattr("stream_app.cluster.clients.CONNECT_MS", 2_000)
    (port,) = free_ports(1)
    connection, threads = Connection(f"127.0.0.1:{port}"), threading.active_count()
    with closing(follow(connection)) as events:
        assert "cannot be reached" in str(next(events).error)
        with LocalKafka(port) as kafka:
            publish(connection, ("stream/a", 1), ("stream/b", 1))
            assert {next_change(events)[0], next_change(events)[0]} == {"stream/a", "stream/b"}
            assert next(events) == CaughtUp()

            kafka.nodes[0].kill()
            assert isinstance(next(events), Disconnected)
            kafka.nodes[0].start()
            publish(connection, ("stream/a", None), ("stream/b", 2))

            assert next_change(events) == ("stream/a", None)
            assert next_change(events) == ("stream/b", 2)
    assert threading.active_count() <= threads
