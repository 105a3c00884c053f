"""Follows the snapshots topic in a process of its own.

Kafka's client is Python code. In a thread it would hold the interpreter's lock for a good part of
the time once a fleet publishes thousands of snapshots a second, and predictions would wait.
"""

import asyncio
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any, Literal

import msgspec

from stream_app.cluster.connection import Connection
from stream_app.cluster.subscription import (
    CaughtUp,
    Deleted,
    Disconnected,
    Event,
    Summarized,
    follow,
)
from stream_app.errors import TreewireError
from stream_app.snapshots.summary import Summary

LENGTH_BYTES = 4
BUFFER_BYTES = 1 << 20


class _Message(msgspec.Struct, array_like=True):
    kind: Literal["summarized", "deleted", "caught up", "disconnected", "failed"]
    text: str = ""
    """The key, or the error."""
    summary: Summary | None = None


_decode = msgspec.msgpack.Decoder(_Message).decode


async def follow_apart(
    connection: Connection, apply: Callable[[Event], None], start_logging: Callable[[], None]
) -> None:
    """Applies events until it is cancelled, and raises where `follow` does."""
    ours, theirs = socket.socketpair()
    arguments = asdict(connection), theirs, start_logging
    child = multiprocessing.get_context("spawn").Process(target=_send_events, args=arguments)
    reader, writer = await asyncio.open_connection(sock=ours, limit=BUFFER_BYTES)
    with theirs:
        child.start()
    try:
        while True:
            length = int.from_bytes(await reader.readexactly(LENGTH_BYTES))
            apply(_event(_decode(await reader.readexactly(length))))
    except (asyncio.IncompleteReadError, ConnectionError):
        raise TreewireError("The process that follows Kafka has ended unexpectedly.") from None
    finally:
        child.kill()  # it has nothing to save, and may be waiting for a broker
        child.join()
        writer.close()


def _event(message: _Message) -> Event:
    if message.summary:
        return Summarized(message.text, message.summary)
    match message.kind:
        case "deleted":
            return Deleted(message.text)
        case "caught up":
            return CaughtUp()
        case "disconnected":
            return Disconnected(TreewireError(message.text))
    raise TreewireError(message.text)


def _send_events(
    options: dict[str, Any], link: socket.socket, start_logging: Callable[[], None]
) -> None:
    def send(*fields: Any) -> None:
        packed = msgspec.msgpack.encode(_Message(*fields))
        with suppress(ConnectionError):
            link.sendall(len(packed).to_bytes(LENGTH_BYTES) + packed)

    def end_with_the_server() -> None:
        with suppress(ConnectionError):
            link.recv(1)
        os._exit(0)

    for number in (signal.SIGTERM, signal.SIGINT):  # a terminal sends them to both processes
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=end_with_the_server, daemon=True).start()
    start_logging()
    try:
        for event in follow(Connection(**options), summaries=True):
            match event:
                case Summarized(key, summary):
                    send("summarized", key, summary)
                case Deleted(key):
                    send("deleted", key)
                case CaughtUp():
                    send("caught up")
                case Disconnected(error):
                    send("disconnected", str(error))
    except TreewireError as error:
        send("failed", str(error))
