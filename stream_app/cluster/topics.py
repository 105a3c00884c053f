"""The app's own topics: the settings they need, creating them, and reading their ids."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress, product
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, errors

from stream_app.cluster.clients import open_admin
from stream_app.cluster.connection import Connection, Role
from stream_app.cluster.failures import describe
from stream_app.errors import TreewireError

DAY_MS = 24 * 60 * 60 * 1000
REPLICAS = 3
MESSAGE_BYTES = 1_000_000
"""The largest message that Treewire sends."""

# Kafka compacts closed segments only, and by default closes one after a gigabyte or a week.
COMPACTED = {
    "cleanup.policy": "compact",
    "segment.bytes": str(64 * 2**20),  # some services refuse less than 50 MiB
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
    "history": COMPACTED,
    "restore-points": CHANGELOG,
    "snapshots": COMPACTED,
    "predictions": {"cleanup.policy": "delete"},
    "dead-letters": {"cleanup.policy": "delete"},
}
COPARTITIONED: tuple[Role, ...] = ("models-changelog", "windows", "history", "restore-points")
"""These have a partition for each of the blocks topic's."""
UNPARTITIONED = {"snapshots", "identity"}
NO_TOPIC_IDS = (
    "This Kafka gives its topics no ids, so a topic that was deleted and made again cannot be told "
    "from the old one, and records would be lost or learned twice. Workers need Kafka 2.8 or "
    "later, with an inter.broker.protocol.version of 2.8 or later."
)
_NEGOTIABLE = (
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
    errors.InvalidReplicationFactorError,
)

log = logging.getLogger(__name__)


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
    """Creates those that are missing.

    Topics that exist are left as they are, so a user of ready-made ones needs no CREATE right.
    """
    names = {role: connection.topic(role) for role in roles}
    with open_admin(connection) as admin:
        found = find_topics(admin, names.values())
        blocks = found.get(connection.topic("blocks"))
        for role, name in names.items():
            if name not in found:
                count = blocks.partitions if blocks and role in COPARTITIONED else partitions
                _create(admin, name, role, count)
        # Each broker learns of a new topic in its own time, and any of them may be asked.
        while len(found) < len(names):
            admin.wait_for_topics(names.values(), timeout_ms=30_000)
            found = find_topics(admin, names.values())
    return {role: found[name] for role, name in names.items()}


def create_plain_topics(connection: Connection, names: Iterable[str], partitions: int = 1) -> None:
    """Topics for input, unless they exist."""
    with open_admin(connection) as admin:
        for name in names:
            _create(admin, name, "records", partitions)


def require_ids(topics: Iterable[Topic]) -> None:
    if not all(topic.id for topic in topics):
        raise TreewireError(NO_TOPIC_IDS)


class Plan(NamedTuple):
    """The best request for a topic that the cluster accepts."""

    request: dict[str, Any]
    concession: str | None
    """What was left out because the cluster refused it, and the cluster's reason."""


class CreationError(TreewireError):
    def __init__(self, name: str, reason: str, is_denied: bool) -> None:
        super().__init__(
            f"The topic {name} does not exist and this Kafka user may not create it ({reason}): "
            "ask an administrator for the topics that `treewire check` lists."
            if is_denied
            else f"Kafka would not create {name}: {reason}."
        )
        self.reason, self.is_denied = reason, is_denied


def plan_topic(admin: KafkaAdminClient, name: str, role: Role, partitions: int) -> Plan:
    """Creates nothing. A service's policy cannot be read, so requests are validated in turn."""
    required = {"cleanup.policy": SETTINGS[role]["cleanup.policy"]}
    plain = {"num_partitions": 1 if role in UNPARTITIONED else partitions, "configs": required}
    defaults = _submit(admin, name, plain, validate_only=True)
    reasons: list[str] = []
    for replicas in _replica_counts(defaults):
        wanted = _safety_settings(replicas, defaults) | SETTINGS[role]
        for settings in _subsets({key: wanted[key] for key in wanted if key not in required}):
            request = plain | {"replication_factor": replicas, "configs": required | settings}
            error = _error_of(_submit(admin, name, request, validate_only=True))
            if not error:
                left_out = ", ".join(key for key in wanted if key not in required | settings)
                lacking = left_out or f"{REPLICAS} replicas"
                return Plan(request, f"without {lacking} ({reasons[0]})" if reasons else None)
            if not isinstance(error, _NEGOTIABLE):
                raise _creation_error(name, error)
            if isinstance(error, errors.InvalidReplicationFactorError) and replicas != -1:
                break  # the cluster has fewer brokers
            reasons.append(describe(error))
    # The first refusal is of everything that was wanted, and the last of the least.
    raise CreationError(name, "; ".join(dict.fromkeys([reasons[0], reasons[-1]])), False)


def _replica_counts(defaults: dict[str, Any]) -> list[int]:
    """Best first. The cluster's default, which is asked for as -1, is never undercut."""
    least = max(defaults.get("replication_factor") or 0, 2)
    return [*range(REPLICAS, least - 1, -1), -1]


def _safety_settings(replicas: int, defaults: dict[str, Any]) -> dict[str, str]:
    """What keeps acknowledged messages through the loss of a broker, most important first."""
    configs = {key: entry["value"] for key, entry in (defaults.get("configs") or {}).items()}
    settings = {"unclean.leader.election.enable": "false"}
    if max(replicas, defaults.get("replication_factor") or 1) >= REPLICAS:
        settings["min.insync.replicas"] = str(max(2, int(configs.get("min.insync.replicas", 1))))
    if int(configs.get("max.message.bytes", MESSAGE_BYTES)) < MESSAGE_BYTES:
        settings["max.message.bytes"] = str(2**20)
    return settings


def _subsets(settings: dict[str, str]) -> Iterator[dict[str, str]]:
    """From all to none, giving up later settings before earlier ones."""
    for kept in product((True, False), repeat=len(settings)):
        yield dict(compress(settings.items(), kept))


def _create(admin: KafkaAdminClient, name: str, role: Role, partitions: int) -> None:
    plan = plan_topic(admin, name, role, partitions)
    if error := _error_of(_submit(admin, name, plan.request)):
        raise _creation_error(name, error)
    if plan.concession:
        log.warning("Kafka would only create %s %s.", name, plan.concession)


def _submit(
    admin: KafkaAdminClient, name: str, request: dict[str, Any], validate_only: bool = False
) -> dict[str, Any]:
    response = admin.create_topics({name: request}, validate_only=validate_only, raise_errors=False)
    return response["topics"][0]


def _error_of(result: dict[str, Any]) -> errors.KafkaError | None:
    kind = errors.for_code(result["error_code"])
    # Workers that start together all try to create the same topics.
    is_fine = kind in (errors.NoError, errors.TopicAlreadyExistsError)
    return None if is_fine else kind(result["error_message"])


def _creation_error(name: str, error: errors.KafkaError) -> CreationError:
    return CreationError(name, describe(error), isinstance(error, errors.AuthorizationError))
