"""Changes to aiokafka that it has no settings for. They apply to the whole worker process."""

from functools import partial

import aiokafka.client
import aiokafka.conn
import aiokafka.errors
import kafka.errors
from aiokafka.protocol.metadata import MetadataRequest

from stream_app.cluster.aio import BrokerLink


def patch_aiokafka() -> None:
    # A broker that creates topics on demand would make a deleted one again with its own defaults.
    vars(aiokafka.client)["MetadataRequest"] = partial(
        MetadataRequest, allow_auto_topic_creation=False
    )
    vars(aiokafka.conn)["AIOKafkaConnection"] = BrokerLink
    # aiokafka reports newer error codes as UnknownError, which hides the broker's reason.
    for code, known in kafka.errors.kafka_errors.items():
        fields = {name: getattr(known, name) for name in ("errno", "description", "retriable")}
        kind = type(known.__name__, (aiokafka.errors.BrokerResponseError,), fields)
        aiokafka.errors.kafka_errors.setdefault(code, kind)
