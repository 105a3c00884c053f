"""What `check` finds: missing rights and topics, and topic settings that would lose data."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource
from kafka.protocol.metadata import MetadataRequest

from stream_app.cluster.clients import open_admin
from stream_app.cluster.connection import Connection, Role
from stream_app.cluster.rights import GROUPS, TOPIC_RIGHTS
from stream_app.cluster.topics import (
    COPARTITIONED,
    DAY_MS,
    MESSAGE_BYTES,
    NO_TOPIC_IDS,
    SETTINGS,
    UNPARTITIONED,
    CreationError,
    Topic,
    ensure_topics,
    find_topics,
    plan_topic,
    require_ids,
)
from stream_app.errors import TreewireError

FIRST_METADATA_WITH_IDS = 10
KEPT_WHOLE = ("blocks", "models-changelog", "windows", "history", "restore-points", "dead-letters")
"""Under another cleanup policy these lose records or models, or refuse messages with no key."""

log = logging.getLogger(__name__)


class Finding(NamedTuple):
    level: Literal["ok", "note", "problem"]
    subject: str
    text: str


def inspect(
    connection: Connection,
    commands: Sequence[str],
    input_topics: Sequence[str] = (),
    partitions: int = 6,
) -> Iterator[Finding]:
    """Checks that `commands` can run on this cluster. Changes nothing."""
    needs: dict[tuple[Role, str], set[str]] = defaultdict(set)
    for command in commands:
        for role, rights in TOPIC_RIGHTS[command].items():
            for name in (role == "records" and input_topics) or [connection.topic(role)]:
                needs[role, name] |= rights

    with open_admin(connection) as admin:
        # kafka-python's describe_cluster fails on the answer of Kafka 2.8 to 3.6.
        brokers = len(admin._manager.cluster.brokers())
        protocol = connection.client_options()["security_protocol"]
        yield Finding("ok", "connection", f"{protocol}, {_count(brokers, 'broker')}")
        found: dict[Role, Topic] = {}
        for (role, name), needed in needs.items():
            try:
                topic = find_topics(admin, [name]).get(name)
            except TreewireError:
                yield Finding("problem", name, f"cannot be seen; needs {_listed(needed)}")
                continue
            if topic:
                found[role] = topic
                yield from _judge_topic(admin, role, topic, needed, brokers)
            elif name == connection.topic(role):
                yield _judge_absence(admin, role, name, partitions)
            else:
                yield Finding("problem", name, "does not exist")
        yield from _judge_partitions(found)
        has_ids = _knows_topic_ids(admin) and all(each.id for each in found.values())
        if not has_ids and GROUPS.keys() & commands:
            yield Finding("problem", "cluster", NO_TOPIC_IDS)
        for command, group in GROUPS.items():
            if command in commands:
                yield _judge_group(admin, group.format(app_id=connection.app_id))


def ensure_worker_topics(
    connection: Connection, roles: Sequence[Role], partitions: int
) -> dict[Role, Topic]:
    """`ensure_topics`, but it refuses a cluster on which a worker would lose data or get stuck."""
    with open_admin(connection) as admin:
        if not _knows_topic_ids(admin):
            raise TreewireError(NO_TOPIC_IDS)
        topics = ensure_topics(connection, roles, partitions)
        require_ids(topics.values())
        for role, topic in topics.items():
            for key, harm in harmful_settings(role, _settings(admin, topic), topic.replicas):
                if key == "max.message.bytes" or (key == "cleanup.policy" and role in KEPT_WHOLE):
                    raise TreewireError(f"The topic {topic.name} cannot be used: {harm}.")
                log.warning("%s: %s.", topic.name, harm)
    return topics


def _knows_topic_ids(admin: KafkaAdminClient) -> bool:
    version = admin._manager.broker_version_data.api_version(MetadataRequest)
    return version >= FIRST_METADATA_WITH_IDS


def _settings(admin: KafkaAdminClient, topic: Topic) -> dict[str, str]:
    """Empty without the right to read them."""
    described = admin.describe_configs([ConfigResource("topic", topic.name)], config_filter="all")
    return {key: entry["value"] for key, entry in described["topic"][topic.name].items()}


def _judge_topic(
    admin: KafkaAdminClient, role: Role, topic: Topic, needed: set[str], brokers: int
) -> list[Finding]:
    problems, notes = [], []
    if topic.rights and (lacking := needed - topic.rights):  # brokers before 2.3 list none
        problems.append(f"this user lacks {_listed(lacking)}")
    if topic.replicas == 1 < brokers:
        notes.append("has one replica, so it is lost with its broker")
    if settings := _settings(admin, topic):
        problems += [harm for _, harm in harmful_settings(role, settings, topic.replicas)]
        notes += risky_settings(role, settings, topic.replicas)
    else:
        notes.append("its settings cannot be checked without DESCRIBE_CONFIGS")
    shape = f"{_count(topic.partitions, 'partition')}, {_count(topic.replicas, 'replica')}"
    return [
        *(Finding("problem", topic.name, text) for text in problems),
        *(Finding("note", topic.name, text) for text in notes),
    ] or [Finding("ok", topic.name, shape)]


def harmful_settings(
    role: Role, settings: dict[str, str], replicas: int
) -> Iterator[tuple[str, str]]:
    """Each setting's name, and the harm that it does. A managed service may not show them all."""
    if int(settings.get(key := "min.insync.replicas", 1)) > replicas:
        yield key, f"{key} is above its {_count(replicas, 'replica')}"
    if role == "records":
        return  # the input's settings are its owner's business
    wanted = SETTINGS[role][key := "cleanup.policy"]
    if (policy := settings.get(key, wanted)) != wanted:
        yield key, f"{key}={policy} loses or refuses messages; set it to {wanted}"
    if (size := int(settings.get(key := "max.message.bytes", MESSAGE_BYTES))) < MESSAGE_BYTES:
        yield key, f"{key}={size} refuses large messages; set at least {MESSAGE_BYTES}"
    if settings.get(key := "unclean.leader.election.enable") == "true":
        yield key, f"{key}=true can lose acknowledged messages"


def risky_settings(role: Role, settings: dict[str, str], replicas: int) -> Iterator[str]:
    if replicas > 2 and settings.get("min.insync.replicas") == "1":
        yield "min.insync.replicas=1 lets a single broker acknowledge a message"
    if role == "records" and "compact" in settings.get("cleanup.policy", ""):
        yield "is compacted, so a record can be replaced before it is learned"
    if role in ("records", "blocks"):
        if 0 <= int(retention := settings.get("retention.ms", -1)) < DAY_MS:
            yield f"retention.ms={retention} loses records in an outage of less than a day"
        if int(size := settings.get("retention.bytes", -1)) >= 0:
            yield f"retention.bytes={size} loses records if learning falls that far behind"


def _judge_absence(admin: KafkaAdminClient, role: Role, name: str, partitions: int) -> Finding:
    try:
        plan = plan_topic(admin, name, role, partitions)
    except CreationError as error:
        wanted = [f"{key}={value}" for key, value in SETTINGS[role].items()]
        if role in UNPARTITIONED:
            wanted.append("one partition")
        text = (
            f"this user may not create it ({error.reason}); make it with {', '.join(wanted)}"
            if error.is_denied
            else f"Kafka would not create it ({error.reason})"
        )
        is_optional = role == "predictions"  # only --predict writes to it
        return Finding("note" if is_optional else "problem", name, f"does not exist, and {text}")
    if plan.concession:
        return Finding("note", name, f"does not exist yet, and will be created {plan.concession}")
    return Finding("ok", name, "does not exist yet, and this user may create it")


def _judge_partitions(found: dict[Role, Topic]) -> Iterator[Finding]:
    blocks = found.get("blocks")
    for state in map(found.get, COPARTITIONED):
        if blocks and state and state.partitions != blocks.partitions:
            wanted = _count(blocks.partitions, "partition")
            yield Finding("problem", state.name, f"must have {wanted}, as {blocks.name} has")


def _judge_group(admin: KafkaAdminClient, group: str) -> Finding:
    try:
        described = admin.describe_groups([group])[group]
        # Kafka lists the rights only on a group that exists. Until then, assume READ.
        allowed = "READ" in (described.get("authorized_operations") or ["READ"])
    except errors.GroupAuthorizationFailedError:
        allowed = False
    except (errors.CoordinatorNotAvailableError, errors.CoordinatorLoadInProgressError):
        allowed = True  # a new cluster answers so, but only after checking the right
    if allowed:
        return Finding("ok", f"group {group}", "open to this user")
    return Finding("problem", f"group {group}", "this user lacks READ")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _listed(rights: set[str]) -> str:
    return " and ".join(sorted(rights))
