import pytest

from stream_app.cluster.clients import open_admin
from stream_app.cluster.inspection import inspect
from stream_app.cluster.topics import SETTINGS, describe_topics, ensure_topics

pytestmark = pytest.mark.kafka


def make(connection, role, partitions=2, settings=None):
    name = connection.topic(role)
    with open_admin(connection) as admin:
        topic = {"num_partitions": partitions, "configs": SETTINGS[role] | (settings or {})}
        admin.create_topics({name: topic}, wait_for_metadata=True)
    return name


def test_a_new_app_passes_and_nothing_is_created(treewire, connection, kafka_arguments):
    result = treewire("check", *kafka_arguments)

    assert result.returncode == 0, result.stderr
    assert not describe_topics(connection, map(connection.topic, SETTINGS))


def test_the_apps_own_topics_draw_no_remark(connection):
    ensure_topics(connection, SETTINGS, partitions=2)
    assert {finding.level for finding in inspect(connection, ["worker", "rebuild"])} == {"ok"}


@pytest.mark.parametrize(
    ("role", "setting", "value", "level"),
    [
        ("snapshots", "cleanup.policy", "delete", "problem"),
        ("models-changelog", "cleanup.policy", "compact,delete", "problem"),
        ("blocks", "cleanup.policy", "compact", "problem"),
        ("blocks", "max.message.bytes", "100000", "problem"),
        ("blocks", "min.insync.replicas", "2", "problem"),
        ("blocks", "unclean.leader.election.enable", "true", "problem"),
        ("blocks", "retention.ms", "60000", "note"),
        ("records", "retention.bytes", "1000000", "note"),
    ],
)
def test_a_harmful_setting_is_named(connection, role, setting, value, level):
    name = make(connection, role, settings={setting: value})

    (finding,) = [finding for finding in inspect(connection, ["worker"]) if finding.level != "ok"]
    assert (finding.level, finding.subject) == (level, name)
    assert setting in finding.text


def test_problems_fail_the_command(treewire, connection, kafka_arguments):
    make(connection, "blocks", partitions=2)
    make(connection, "windows", partitions=3)

    result = treewire("check", "--input-topic", "no-such-trips", *kafka_arguments)

    assert (result.returncode, result.stderr) == (1, "Error: Found 2 problems.\n")
    assert "must have 2 partitions" in result.stdout
    assert "no-such-trips" in result.stdout
