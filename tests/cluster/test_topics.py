import pytest
from kafka.admin import ConfigResource

from stream_app.cluster.clients import open_admin
from stream_app.cluster.topics import describe_topics, ensure_topics
from stream_app.errors import TreewireError

pytestmark = pytest.mark.kafka


def test_missing_topics_are_created_with_their_settings(connection):
    topics = ensure_topics(connection, ["blocks", "snapshots"], partitions=3)

    assert (topics["blocks"].partitions, topics["snapshots"].partitions) == (3, 1)
    name = f"{connection.app_id}.snapshots"
    with open_admin(connection) as admin:
        settings = admin.describe_configs([ConfigResource("topic", name)])["topic"][name]
    assert settings["cleanup.policy"]["value"] == "compact"


def test_a_topic_that_exists_is_left_as_it_is(connection):
    first = ensure_topics(connection, ["blocks"], partitions=2)
    assert ensure_topics(connection, ["blocks"], partitions=5) == first


def test_a_topic_made_again_has_another_id(connection, wait_for):
    old = ensure_topics(connection, ["records"], partitions=1)["records"]
    with open_admin(connection) as admin:
        admin.delete_topics([old.name])
    wait_for(lambda: not describe_topics(connection, [old.name]))

    new = ensure_topics(connection, ["records"], partitions=1)["records"]
    assert old.id and new.id and old.id != new.id


def test_an_impossible_name_is_named(connection):
    with pytest.raises(TreewireError, match="'my trips' cannot be the name"):
        describe_topics(connection, ["my trips"])
