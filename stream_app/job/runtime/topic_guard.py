"""Watches the app's own topics while a worker runs, in case one is deleted."""

import asyncio
import logging
from collections import Counter
from collections.abc import Mapping

from stream_app.cluster.connection import Role
from stream_app.cluster.topics import Topic, ensure_topics
from stream_app.errors import TreewireError
from stream_app.job.identity import START_AGAIN
from stream_app.job.runtime import progress
from stream_app.job.runtime.group import Group
from stream_app.job.runtime.retries import note_wait

CHECK_SECONDS = 3.0
MISSES = 3
"""A broker that has just started may not know a topic yet, so one miss proves nothing."""
IRREPLACEABLE = ("blocks", "models-changelog", "windows")
OUTPUTS = ("snapshots", "predictions", "dead-letters", "history", "restore-points")

log = logging.getLogger(__name__)


async def guard_topics(group: Group, topics: Mapping[Role, Topic]) -> None:
    """Creates a deleted output topic again. Raises if the worker cannot go on."""
    guarded = {role: topics[role] for role in topics if role in (*IRREPLACEABLE, *OUTPUTS)}
    misses: Counter[Role] = Counter()
    while True:
        await asyncio.sleep(CHECK_SECONDS)
        found = await group.topic_ids.describe([topic.name for topic in guarded.values()])
        for role, topic in guarded.items():
            current = found.get(topic.name)
            misses[role] = 0 if current else misses[role] + 1
            is_gone = current.id != topic.id if current else misses[role] >= MISSES
            if is_gone and role in IRREPLACEABLE:
                raise TreewireError(
                    f"The topic {topic.name} was deleted, and what it held is needed. {START_AGAIN}"
                )
            if not current:
                if is_gone:
                    await _create_again(group, role, topic)
                continue
            progress.note_done(topic.name)
            if current.partitions < topic.partitions:
                raise TreewireError(
                    f"The topic {topic.name} was made again with fewer partitions. Nothing is "
                    "lost: start the worker again."
                )


async def _create_again(group: Group, role: Role, topic: Topic) -> None:
    try:
        await asyncio.to_thread(ensure_topics, group.connection, [role], topic.partitions)
    except TreewireError as error:
        note_wait(topic.name, f"Waiting for {topic.name}, which was deleted. {error}")
    else:
        log.warning("%s was deleted, and has been created again.", topic.name)
