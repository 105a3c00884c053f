"""Noticing that a log was truncated, by its leader epochs (KIP-320), which aiokafka does not do.

After an unclean election, a new leader writes other messages at offsets that were already read.
Its epoch is higher, and it can say where each earlier epoch ends in its log.
"""

from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Array, Int16, Int32, Int64, Schema, String

from stream_app.job.ports import NO_EPOCH, Partition

_CONSUMER = -1


class LogPoint(NamedTuple):
    """The messages just below `offset` were written in this leader epoch."""

    offset: int
    epoch: int


def _by_topic(*fields: Any) -> tuple[str, Array]:
    return "topics", Array(("topic", String("utf-8")), ("partitions", Array(*fields)))


class _Response(Response):
    API_KEY = 23
    API_VERSION = 3
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        _by_topic(("error_code", Int16), ("partition", Int32), ("epoch", Int32), ("end", Int64)),
    )


class _Struct(RequestStruct):
    API_KEY = 23
    API_VERSION = 3
    RESPONSE_TYPE = _Response
    SCHEMA = Schema(
        ("replica_id", Int32),
        _by_topic(("partition", Int32), ("current_leader_epoch", Int32), ("leader_epoch", Int32)),
    )


class _OffsetForLeaderEpoch(Request[_Struct]):
    API_KEY = 23

    def __init__(self, epochs: dict[Partition, int]) -> None:
        self._topics: dict[str, list[tuple[int, int, int]]] = {}
        for (topic, number), epoch in epochs.items():
            self._topics.setdefault(topic, []).append((number, NO_EPOCH, epoch))

    def build(self, request_struct_class: type[_Struct]) -> _Struct:
        return request_struct_class(_CONSUMER, list(self._topics.items()))


async def epoch_ends(
    client: Any, leader: int, epochs: dict[Partition, int]
) -> dict[Partition, LogPoint | None]:
    """Where each epoch ends in the leader's log. None if the leader's own epoch is lower."""
    ends: dict[Partition, LogPoint | None] = {}
    if epochs:
        for topic, partitions in (await client.send(leader, _OffsetForLeaderEpoch(epochs))).topics:
            for code, number, epoch, end in partitions:
                if code:
                    raise errors.for_code(code)()
                ends[Partition(topic, number)] = LogPoint(end, epoch) if end >= 0 else None
    return ends
