"""The rebuild worker: the learn agent, with ID3 windows in place of stream trees."""

import logging
import time
from dataclasses import dataclass

from stream_app.cluster.connection import Connection
from stream_app.cluster.inspection import ensure_worker_topics
from stream_app.cluster.topics import describe_topics
from stream_app.id3 import compile_kernels
from stream_app.job.identity import Identity, check_copartitioned, recorded_identity
from stream_app.job.labels import pairing
from stream_app.job.labels.policy import LabelPolicy
from stream_app.job.outputs import Destinations
from stream_app.job.pace import Pace
from stream_app.job.rebuild.managed import Windows
from stream_app.job.runtime.agents import Hosting, run_stages
from stream_app.job.runtime.health import serve_health
from stream_app.job.shards.shard import Rules
from stream_app.job.shards.stage import BlockStage

RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


def _compile() -> None:
    compile_kernels()
    pairing.compile_kernels()


@dataclass(frozen=True)
class Rebuilder:
    connection: Connection
    hosting: Hosting
    pace: Pace
    window: int
    max_depth: int
    model_memory: int

    def run(self) -> None:
        connection, identity = self.connection, self._wait_for_identity()
        topics = ensure_worker_topics(
            connection, ["blocks", "windows", "snapshots"], identity.partitions
        )
        identity.check_topics(topics["blocks"])
        check_copartitioned(topics["blocks"], topics["windows"])
        # Pairing is always on, so that workers can take up --predict without a restart here.
        labels = identity.labels or LabelPolicy()
        targets, task = identity.spec.get("targets", ()), identity.spec.get("task")
        windows = Windows(self.window, self.max_depth, targets, task, labels, identity.reading)
        # A window needs only the latest rows, so blocks that retention took are no reason to stop.
        rules = Rules(
            self.model_memory, retry_set_aside=True, skip_lost=True, publish_before_saving=False
        )
        log.info("Rebuilding from each model's last %s rows.", f"{self.window:,}")
        run_stages(
            connection,
            f"{connection.app_id}.rebuild",
            self.hosting,
            topics,
            lambda group: [
                BlockStage(
                    group,
                    blocks=topics["blocks"],
                    changelog=topics["windows"],
                    destinations=Destinations(topics["snapshots"]),
                    factory=windows.factory,
                    pace=self.pace,
                    rules=rules,
                )
            ],
            prepare=_compile,
        )

    def _wait_for_identity(self) -> Identity:
        """The first worker settles the app's partitions and task, and may start after this."""
        if identity := self._identity():
            return identity
        log.info("Waiting for the first worker of the app %r.", self.connection.app_id)
        with serve_health(self.hosting.http_host, self.hosting.http_port, is_ready=lambda: False):
            while not (identity := self._identity()):
                time.sleep(RETRY_SECONDS)
        return identity

    def _identity(self) -> Identity | None:
        exists = describe_topics(self.connection, [self.connection.topic("identity")])
        return recorded_identity(self.connection) if exists else None
