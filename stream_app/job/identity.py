"""What an app was started with, kept in Kafka so that a worker with other ideas is refused."""

import logging
import secrets
from dataclasses import asdict
from typing import Any

import msgspec
from kafka import TopicPartition

from stream_app.cluster.clients import open_consumer, open_producer
from stream_app.cluster.connection import Connection
from stream_app.cluster.topics import Topic
from stream_app.errors import NewerFormatError, TreewireError
from stream_app.job.labels.policy import LabelPolicy
from stream_app.learner.settings import LearnerSettings
from stream_app.records.blocks import ROUTING
from stream_app.records.spec import AS_WRITTEN, UTC, FeatureSpec, RecordSpec

FORMAT = 2
"""Format 1 has no time zone, so it is kept for apps that read times as written."""
OPTION_NAMES = {"targets": "target", "label_topics": "label-topic", "timestamps": "timestamp"}
START_AGAIN = "Start again under a new --app-id, which reads the input from its beginning."

log = logging.getLogger(__name__)


class Identity(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    revision: int = 0
    """Of two workers that record the same revision at once, the first in the topic wins."""
    routing: str = ROUTING
    partitions: int
    topic_ids: dict[str, str]
    spec: dict[str, Any] = msgspec.field(name="reading")
    settings: dict[str, Any]
    label_wait: int | str | None
    """None without --predict."""
    default_label: dict[str, Any] | None = None

    @property
    def labels(self) -> LabelPolicy | None:
        return LabelPolicy(self.label_wait, self.default_label) if self.label_wait else None

    @property
    def reading(self) -> FeatureSpec:
        spec = self.spec
        return FeatureSpec.of(spec["categorical"], spec["timestamps"], spec["time_zone"])

    def following(self, recorded: "Identity | None") -> "Identity":
        """Without --time-zone, an app that reads times as written goes on so, as its models do."""
        as_written = recorded and recorded.spec["time_zone"] == AS_WRITTEN
        zone = self.spec["time_zone"] or (AS_WRITTEN if as_written else UTC)
        return msgspec.structs.replace(
            self,
            format=1 if zone == AS_WRITTEN and not self.spec["timestamps"] else FORMAT,
            revision=recorded.revision if recorded else 0,
            spec=self.spec | {"time_zone": zone},
        )

    @classmethod
    def of(
        cls,
        blocks: Topic,
        changelog: Topic,
        spec: RecordSpec,
        settings: LearnerSettings,
        labels: LabelPolicy | None,
    ) -> "Identity":
        check_copartitioned(blocks, changelog)
        options = [(name, value) for name, value in asdict(spec).items() if name != "learned"]
        return cls(
            partitions=blocks.partitions,
            topic_ids={topic.name: topic.id for topic in (blocks, changelog)},
            spec={name: sorted(v) if isinstance(v, tuple) else v for name, v in options},
            settings=asdict(settings),
            label_wait=labels.wait if labels else None,
            default_label=labels.default if labels else None,
        )

    def check_topics(self, blocks: Topic, *others: Topic) -> None:
        if self.routing != ROUTING:
            raise TreewireError(
                f"This app routes models by {self.routing}, and this release by {ROUTING}. "
                + START_AGAIN
            )
        for topic in (blocks, *others):
            # Release 0.2.0 also ran on brokers that gave topics no ids.
            if (self.topic_ids.get(topic.name) or topic.id) != topic.id:
                raise TreewireError(
                    f"The topic {topic.name} was deleted and made again, and what it held is "
                    f"needed. {START_AGAIN}"
                )
        if blocks.partitions != self.partitions:
            raise TreewireError(
                f"{blocks.name} has {blocks.partitions} partitions, but the app's models are "
                f"spread over {self.partitions}. {START_AGAIN}"
            )


def check_copartitioned(blocks: Topic, changelog: Topic) -> None:
    if changelog.partitions < blocks.partitions:
        raise TreewireError(
            f"{changelog.name} has {changelog.partitions} partitions and {blocks.name} has "
            f"{blocks.partitions}, but they must have the same number, and it cannot change once "
            f"the app has run. {START_AGAIN}"
        )


def recorded_identity(connection: Connection) -> Identity | None:
    partition, values = TopicPartition(connection.topic("identity"), 0), []
    with open_consumer(connection) as consumer:
        consumer.assign([partition])
        end = consumer.end_offsets([partition])[partition]
        while end and consumer.position(partition) < end:
            values += [each.value for each in consumer.poll(timeout_ms=500).get(partition, ())]
    return max(map(_decode, filter(None, values)), key=lambda each: each.revision, default=None)


def establish_identity(
    connection: Connection, given: Identity, topics: tuple[Topic, ...], accept_changes: bool
) -> Identity:
    """Records this worker's identity, if it is the first or differs only in what may change."""
    while True:
        own = given.following(recorded := recorded_identity(connection))
        if recorded:
            if own == recorded:
                return own
            recorded.check_topics(*topics)
            _check_changes(recorded, own, accept_changes)
            own = msgspec.structs.replace(own, revision=recorded.revision + 1)
        with open_producer(connection) as producer:
            key = secrets.token_hex(8).encode()  # of its own, so that compaction keeps them all
            topic = connection.topic("identity")
            producer.send(topic, msgspec.json.encode(own), key, partition=0).get()


def describe_changes(before: dict[str, Any], now: dict[str, Any]) -> str:
    return "; ".join(
        f"--{OPTION_NAMES.get(name, name.replace('_', '-'))} was {_shown(before[name])} and is "
        f"now {_shown(value)}"
        for name, value in now.items()
        if before.get(name, value) != value
    )


def _check_changes(recorded: Identity, own: Identity, accept_changes: bool) -> None:
    if changes := describe_changes(recorded.spec, own.spec):
        if not accept_changes:
            raise TreewireError(
                f"This app has been reading records another way: {changes}. Give the earlier "
                "options; or use a new --app-id, which reads the input from its beginning; or "
                "start once with --accept-changes, so the same models go on with later records."
            )
        log.warning("Records are read another way from now on: %s.", changes)
    if changes := describe_changes(
        recorded.settings | {"boost": own.settings["boost"]}, own.settings
    ):
        log.warning(
            "Models keep the settings that they were born with, and only new ones get these: %s. "
            "To apply them to a model, delete it with `treewire models delete`.",
            changes,
        )


def _shown(value: Any) -> str:
    if value is None or value is False or value == []:
        return "not given"
    return "given" if value is True else ", ".join(value) if isinstance(value, list) else str(value)


def _decode(value: bytes) -> Identity:
    try:
        identity = msgspec.json.decode(value, type=Identity)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise TreewireError(f"The app's identity topic holds something else: {error}.") from error
    NewerFormatError.check("The app's identity", identity.format, FORMAT)
    before_time_zones = {"timestamps": [], "time_zone": AS_WRITTEN}
    return msgspec.structs.replace(identity, spec=before_time_zones | identity.spec)
