import asyncio

import pytest
from aiokafka.protocol.admin import ApiVersionResponse_v0

from stream_app.cluster.aio import BrokerLink

TIMEOUT = 0.5


async def greet_a_broker_that_sends(share):
    """It sends this share of its answer a byte at a time, which takes several timeouts."""

    async def answer(reader, writer):
        request = await reader.readexactly(int.from_bytes(await reader.readexactly(4)))
        body = request[4:8] + ApiVersionResponse_v0(0, [(key, 0, 1) for key in range(9)]).encode()
        frame = len(body).to_bytes(4) + body
        for byte in frame[: int(share * len(frame))]:
            writer.write(bytes([byte]))
            await asyncio.sleep(3 * TIMEOUT / len(frame))
        await reader.read()
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        link = BrokerLink(*server.sockets[0].getsockname(), request_timeout_ms=1000 * TIMEOUT)
        await link.connect()
        await link.close()
        return link._versions


def test_an_answer_may_take_long_as_long_as_it_keeps_coming():
    assert len(asyncio.run(greet_a_broker_that_sends(1))) == 9


def test_an_answer_that_stops_coming_times_out():
    with pytest.raises(TimeoutError):
        asyncio.run(greet_a_broker_that_sends(0.2))
