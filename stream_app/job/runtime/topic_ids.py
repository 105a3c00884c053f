"""Topics' ids, which aiokafka does not know and kafka-python does."""

import asyncio
import threading
from collections.abc import Collection
from contextlib import ExitStack

from kafka import KafkaAdminClient

from stream_app.cluster.clients import open_admin
from stream_app.cluster.connection import Connection
from stream_app.cluster.topics import Topic, find_topics, require_ids
from stream_app.job.runtime.retries import persist


class TopicIds:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._admin: KafkaAdminClient | None = None
        self._opened, self._lock = ExitStack(), threading.Lock()

    async def current(self, names: Collection[str]) -> dict[str, str]:
        """The ids of those topics that exist now."""
        return {name: topic.id for name, topic in (await self.describe(names)).items()}

    async def describe(self, names: Collection[str]) -> dict[str, Topic]:
        return await persist(lambda: asyncio.to_thread(self._ask, names), "look up its topics")

    def close(self) -> None:
        self._opened.close()

    def _ask(self, names: Collection[str]) -> dict[str, Topic]:
        # A failure leaves through the client's context, which closes it and explains the error.
        with self._lock, self._opened:
            admin, self._admin = self._admin, None
            admin = admin or self._opened.enter_context(open_admin(self._connection))
            topics = find_topics(admin, names)
            self._admin, self._opened = admin, self._opened.pop_all()
        require_ids(topics.values())
        return topics
