"""The app's own topics: the settings they need, creating them, and reading their ids."""

from collections.abc import Iterable
from dataclasses import dataclass

from kafka import KafkaAdminClient, errors

from stream_app.cluster.clients import open_admin
from stream_app.cluster.connection import Connection, Role
from stream_app.errors import TreewireError

DAY_MS = 24 * 60 * 60 * 1000

# Kafka compacts closed segments only, and by default closes one after a gigabyte or a week.
COMPACTED = {
    "cleanup.policy": "compact",
    "segment.bytes": str(32 * 2**20),
    "segment.ms": str(10 * 60 * 1000),
}
# Each checkpoint leaves tombstones. A reader that misses them only keeps some old entries longer.
CHANGELOG = COMPACTED | {"delete.retention.ms": str(10 * 60 * 1000)}
SETTINGS: dict[Role, dict[str, str]] = {
    "records": {"cleanup.policy": "delete"},
    "blocks": {
        "cleanup.policy": "delete",
        "retention.ms": str(7 * DAY_MS),
        "segment.bytes": str(128 * 2**20),
    },
    "models-changelog": CHANGELOG,
    "identity": {"cleanup.policy": "compact"},
    "windows": CHANGELOG,
    "snapshots": COMPACTED,
    "predictions": {"cleanup.policy": "delete"},
    "dead-letters": {"cleanup.policy": "delete"},
}
UNPARTITIONED = {"snapshots", "identity"}


@dataclass(frozen=True)
class Topic:
    name: str
    id: str
    """Changes when the topic is deleted and made again. Empty on brokers before Kafka 2.8."""
    partitions: int
    replicas: int
    rights: frozenset[str]
    """What this client may do with it: READ, WRITE, DESCRIBE_CONFIGS and so on."""


def describe_topics(connection: Connection, names: Iterable[str]) -> dict[str, Topic]:
    """Those of the topics that exist."""
    with open_admin(connection) as admin:
        return find_topics(admin, names)


def find_topics(admin: KafkaAdminClient, names: Iterable[str]) -> dict[str, Topic]:
    """`describe_topics`, for a client that is already open."""
    topics = {}
    for found in admin.describe_topics(list(names)):
        name, error = found["name"], errors.for_code(found["error_code"])
        if error is errors.TopicAuthorizationFailedError:
            raise TreewireError(f"This Kafka user has no rights on the topic {name}.")
        if error is errors.InvalidTopicError:
            raise TreewireError(f"{name!r} cannot be the name of a Kafka topic.")
        if partitions := found["partitions"]:
            topics[name] = Topic(
                name,
                str(found.get("topic_id") or ""),
                len(partitions),
                min(len(partition["replica_nodes"]) for partition in partitions),
                frozenset(found.get("authorized_operations") or ()),
            )
    return topics


def ensure_topics(
    connection: Connection, roles: Iterable[Role], partitions: int
) -> dict[Role, Topic]:
    """Creates those that are missing, with the cluster's default replication.

    Topics that exist are left as they are, so an administrator's need no right to create any.
    """
    names = {role: connection.topic(role) for role in roles}
    with open_admin(connection) as admin:
        found = find_topics(admin, names.values())
        missing = {
            name: topic_request(role, partitions)
            for role, name in names.items()
            if name not in found
        }
        if missing:
            _create(admin, missing)
        # Each broker learns of a new topic in its own time, and any of them may be asked.
        while len(found) < len(names):
            admin.wait_for_topics(names.values(), timeout_ms=30_000)
            found = find_topics(admin, names.values())
    return {role: found[name] for role, name in names.items()}


def create_plain_topics(connection: Connection, names: Iterable[str]) -> None:
    """Each with one partition, unless it exists."""
    with open_admin(connection) as admin:
        _create(admin, dict.fromkeys(names, topic_request("records", partitions=1)))


def _create(admin: KafkaAdminClient, requests: dict[str, dict[str, object]]) -> None:
    for result in admin.create_topics(requests, raise_errors=False)["topics"]:
        _check_created(result["name"], result["error_code"], result["error_message"])


def topic_request(role: Role, partitions: int) -> dict[str, object]:
    return {"num_partitions": 1 if role in UNPARTITIONED else partitions, "configs": SETTINGS[role]}


def _check_created(name: str, code: int, message: str | None) -> None:
    error = errors.for_code(code)
    if issubclass(error, errors.AuthorizationError):
        raise TreewireError(
            f"The topic {name} does not exist and this Kafka user may not create it: ask an "
            "administrator for the topics that `treewire check` lists."
        )
    if error not in (errors.NoError, errors.TopicAlreadyExistsError):
        raise TreewireError(f"Kafka would not create {name}: {message or error.__name__}")
