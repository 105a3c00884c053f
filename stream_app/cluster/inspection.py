"""What `check` finds: missing rights and topics, and topic settings that would lose data."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource

from stream_app.cluster.clients import open_admin
from stream_app.cluster.connection import Connection, Role
from stream_app.cluster.rights import GROUPS, TOPIC_RIGHTS
from stream_app.cluster.topics import (
    DAY_MS,
    SETTINGS,
    UNPARTITIONED,
    Topic,
    find_topics,
    topic_request,
)
from stream_app.errors import TreewireError

MESSAGE_BYTES = 1_000_000


class Finding(NamedTuple):
    level: Literal["ok", "note", "problem"]
    subject: str
    text: str


def inspect(
    connection: Connection, commands: Sequence[str], input_topics: Sequence[str] = ()
) -> Iterator[Finding]:
    """Judges the cluster as a home for `commands`. Changes nothing."""
    needs: dict[tuple[Role, str], set[str]] = defaultdict(set)
    for command in commands:
        for role, rights in TOPIC_RIGHTS[command].items():
            for name in (role == "records" and input_topics) or [connection.topic(role)]:
                needs[role, name] |= rights

    with open_admin(connection) as admin:
        brokers = len(admin.describe_cluster()["brokers"])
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
                yield _judge_absence(admin, role, name)
            else:
                yield Finding("problem", name, "does not exist")
        yield from _judge_partitions(found)
        for command, group in GROUPS.items():
            if command in commands:
                yield _judge_group(admin, group.format(app_id=connection.app_id))


def _judge_topic(
    admin: KafkaAdminClient, role: Role, topic: Topic, needed: set[str], brokers: int
) -> list[Finding]:
    problems, notes = [], []
    if topic.rights and (lacking := needed - topic.rights):  # brokers before 2.3 list none
        problems.append(f"this user lacks {_listed(lacking)}")
    if topic.replicas == 1 < brokers:
        notes.append("has one replica, so it is lost with its broker")
    described = admin.describe_configs([ConfigResource("topic", topic.name)], config_filter="all")
    if settings := {key: entry["value"] for key, entry in described["topic"][topic.name].items()}:
        problems += harmful_settings(role, settings, topic.replicas)
        notes += risky_settings(role, settings, topic.replicas)
    else:
        notes.append("its settings cannot be checked without DESCRIBE_CONFIGS")
    shape = f"{_count(topic.partitions, 'partition')}, {_count(topic.replicas, 'replica')}"
    return [
        *(Finding("problem", topic.name, text) for text in problems),
        *(Finding("note", topic.name, text) for text in notes),
    ] or [Finding("ok", topic.name, shape)]


def harmful_settings(role: Role, settings: dict[str, str], replicas: int) -> Iterator[str]:
    if int(settings.get("min.insync.replicas", 1)) > replicas:
        yield f"min.insync.replicas is above its {_count(replicas, 'replica')}"
    if role == "records":
        return  # the input's settings are its owner's business
    policy, wanted = settings["cleanup.policy"], SETTINGS[role]["cleanup.policy"]
    if policy != wanted:
        yield f"cleanup.policy={policy} loses or refuses messages; set it to {wanted}"
    if int(size := settings["max.message.bytes"]) < MESSAGE_BYTES:
        yield f"max.message.bytes={size} refuses large messages; set at least {MESSAGE_BYTES}"
    if settings.get("unclean.leader.election.enable") == "true":
        yield "unclean.leader.election.enable=true can lose acknowledged messages"


def risky_settings(role: Role, settings: dict[str, str], replicas: int) -> Iterator[str]:
    if replicas > 2 and settings.get("min.insync.replicas") == "1":
        yield "min.insync.replicas=1 lets a single broker acknowledge a message"
    if role == "records" and "compact" in settings["cleanup.policy"]:
        yield "is compacted, so a record can be replaced before it is learned"
    if role in ("records", "blocks"):
        if 0 <= int(retention := settings["retention.ms"]) < DAY_MS:
            yield f"retention.ms={retention} loses records in an outage of less than a day"
        if int(size := settings["retention.bytes"]) >= 0:
            yield f"retention.bytes={size} loses records if learning falls that far behind"


def _judge_absence(admin: KafkaAdminClient, role: Role, name: str) -> Finding:
    request = {name: topic_request(role, partitions=1)}
    (trial,) = admin.create_topics(request, validate_only=True, raise_errors=False)["topics"]
    if not trial["error_code"]:
        return Finding("ok", name, "does not exist yet, and this user may create it")
    wanted = [f"{key}={value}" for key, value in SETTINGS[role].items()]
    if role in UNPARTITIONED:
        wanted.append("one partition")
    return Finding(
        "note" if role == "predictions" else "problem",  # only --predict writes to it
        name,
        f"does not exist and cannot be created by this user; make it with {', '.join(wanted)}",
    )


def _judge_partitions(found: dict[Role, Topic]) -> Iterator[Finding]:
    blocks = found.get("blocks")
    for state in (found.get("models-changelog"), found.get("windows")):
        if blocks and state and state.partitions != blocks.partitions:
            wanted = _count(blocks.partitions, "partition")
            yield Finding("problem", state.name, f"must have {wanted}, as {blocks.name} has")


def _judge_group(admin: KafkaAdminClient, group: str) -> Finding:
    try:
        described = admin.describe_groups([group])[group]
        # Kafka lists the rights only on a group that exists. Until then, seeing it must do.
        allowed = "READ" in (described.get("authorized_operations") or ["READ"])
    except errors.GroupAuthorizationFailedError:
        allowed = False
    except (errors.CoordinatorNotAvailableError, errors.CoordinatorLoadInProgressError):
        allowed = True  # a new cluster's answer, which only those with the right get
    if allowed:
        return Finding("ok", f"group {group}", "open to this user")
    return Finding("problem", f"group {group}", "this user lacks READ")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _listed(rights: set[str]) -> str:
    return " and ".join(sorted(rights))
