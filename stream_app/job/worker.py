"""`treewire worker`: the ingest and learn agents, put together."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from stream_app.cluster.connection import Connection, Role
from stream_app.cluster.inspection import ensure_worker_topics
from stream_app.cluster.topics import Topic, describe_topics
from stream_app.errors import InputError, TreewireError
from stream_app.job.identity import Identity, check_copartitioned, establish_identity
from stream_app.job.ingest import timestamp_merge
from stream_app.job.ingest.convert import Ingest
from stream_app.job.ingest.stage import IngestStage
from stream_app.job.ingest.timestamp_merge import TimestampMerge
from stream_app.job.labels import pairing
from stream_app.job.labels.policy import LabelPolicy
from stream_app.job.outputs import Destinations
from stream_app.job.pace import Pace
from stream_app.job.runtime.agents import Hosting, Stage, run_stages
from stream_app.job.runtime.group import Group
from stream_app.job.shards.shard import Rules
from stream_app.job.shards.stage import BlockStage
from stream_app.job.stream.managed import StreamTrees, warm_up
from stream_app.job.stream.published import Sampler
from stream_app.learner.settings import LearnerSettings
from stream_app.records.formats import json_columns
from stream_app.records.formats.registry import Registry
from stream_app.records.spec import AS_WRITTEN, RecordSpec

OWN_ROLES: tuple[Role, ...] = (
    "blocks",
    "models-changelog",
    "identity",
    "history",
    "restore-points",
    "snapshots",
    "predictions",
    "dead-letters",
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Worker:
    connection: Connection
    hosting: Hosting
    settings: LearnerSettings
    spec: RecordSpec
    registry: Registry | None
    input_topics: Sequence[str]
    partitions: int
    labels: LabelPolicy | None
    """None without --predict."""
    pace: Pace
    rules: Rules
    accept_changes: bool

    def run(self) -> None:
        inputs = self._inputs()
        topics = self._open_topics(inputs)
        blocks, changelog = topics["blocks"], topics["models-changelog"]
        for role in ("history", "restore-points"):
            check_copartitioned(blocks, topics[role])
        identity = Identity.of(blocks, changelog, self.spec, self.settings, self.labels)
        identity = establish_identity(
            self.connection, identity, (blocks, changelog), self.accept_changes
        )
        worker = replace(self, spec=replace(self.spec, time_zone=identity.reading.time_zone))
        if worker.spec.time_zone == AS_WRITTEN and not self.spec.time_zone:
            log.info("Times are read as written, as this app's models learned them.")
        log.info("Learning from %s.", ", ".join(inputs))
        run_stages(
            self.connection,
            self.connection.app_id,
            self.hosting,
            topics,
            lambda group: [worker._ingest(group, inputs, topics), worker._learn(group, topics)],
            prepare=self._compile,
        )

    @property
    def _pairs_labels(self) -> bool:
        return self.labels is not None and (bool(self.spec.id_field) or not self.spec.targets)

    def _compile(self) -> None:
        warm_up(self.settings.boost, lambda: log.info("Compiling the learner, once."))
        timestamp_merge.compile_kernels()
        json_columns.compile_kernels()
        if self.labels:
            pairing.compile_kernels()

    def _inputs(self) -> list[str]:
        if self.spec.label_topics and self.labels is None:
            raise InputError("--label-topic needs --predict, which makes records wait for labels.")
        if self.labels and (self.labels.default or self.labels.duration) and not self._pairs_labels:
            option = "--default-label" if self.labels.default else "--label-wait"
            raise InputError(f"{option} needs --id-field, since only records with ids wait.")
        records = self.input_topics or [self.connection.topic("records")]
        inputs = list(dict.fromkeys([*records, *self.spec.label_topics]))
        for role in OWN_ROLES:
            if self.connection.topic(role) in inputs:
                raise InputError(f"{self.connection.topic(role)} is this app's own, not an input.")
        return inputs

    def _open_topics(self, inputs: list[str]) -> dict[Role, Topic]:
        default = self.connection.topic("records")
        theirs = [name for name in inputs if name != default]
        if theirs and (missing := set(theirs) - describe_topics(self.connection, theirs).keys()):
            raise TreewireError(
                f"The input topic {min(missing)} does not exist. Check its name or create it; "
                "`treewire broker --topic NAME` does so for a local broker."
            )
        roles: list[Role] = [role for role in OWN_ROLES if role != "predictions" or self.labels]
        if default in inputs:
            roles.append("records")
        return ensure_worker_topics(self.connection, roles, self.partitions)

    def _ingest(self, group: Group, inputs: list[str], topics: dict[Role, Topic]) -> Stage:
        ingest = Ingest(
            self.spec, self.labels, self.registry, topics["blocks"], topics["dead-letters"]
        )
        merge = TimestampMerge() if len(inputs) > 1 or self._pairs_labels else None
        return IngestStage(group, inputs, ingest, merge, self.pace, self.rules.skip_lost)

    def _learn(self, group: Group, topics: dict[Role, Topic]) -> Stage:
        sampler = Sampler(self.pace.snapshot_interval)
        return BlockStage(
            group,
            blocks=topics["blocks"],
            changelog=topics["models-changelog"],
            destinations=Destinations(
                topics["snapshots"], topics.get("predictions"), topics["dead-letters"]
            ),
            factory=StreamTrees(self.settings, self.spec, self.labels, sampler).factory,
            pace=self.pace,
            rules=self.rules,
            history=(topics["history"], topics["restore-points"]),
        )
