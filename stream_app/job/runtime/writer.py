"""Sending, a Kafka batch at a time, and never past a send that failed.

A batch is sent again until it is acknowledged. That may repeat it, which all readers allow for.
"""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial

from aiokafka import AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder

from stream_app.job.ports import Outgoing, Partition
from stream_app.job.runtime.retries import persist

BATCH_BYTES = 1_000_000


class Writer:
    def __init__(self, producer: AIOKafkaProducer) -> None:
        self._producer = producer

    async def send(self, outgoing: Mapping[Partition, Sequence[Outgoing]]) -> None:
        await asyncio.gather(*(self.append(*each) for each in outgoing.items()))

    async def append(self, partition: Partition, messages: Sequence[Outgoing]) -> range:
        """Sends messages in order, and returns the offsets from the first to the last."""
        sent = start = stop = 0
        while sent < len(messages):
            attempt = partial(self._send_batch, partition, messages, sent)
            first, count = await persist(attempt, f"write to {partition}")
            start, sent, stop = start if sent else first, sent + count, first + count
        return range(start, stop)

    async def _send_batch(
        self, partition: Partition, messages: Sequence[Outgoing], start: int
    ) -> tuple[int, int]:
        batch = BatchBuilder(BATCH_BYTES, compression_type=0)
        append = batch._builder.append  # compiled; the public one wraps it in three Python calls
        count = 0
        for index in range(start, len(messages)):
            key, value, headers = messages[index]
            if append(count, None, key, value, list(headers)) is None:
                break
            count += 1
        batch._relative_offset = count
        batch.close()
        delivery = await self._producer.send_batch(
            batch, partition.topic, partition=partition.partition
        )
        return (await delivery).offset, count
