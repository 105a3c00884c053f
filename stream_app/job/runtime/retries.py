"""Waiting out failures that pass, with a quiet log."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from aiokafka import errors

from stream_app.cluster.failures import UnreachableError
from stream_app.errors import TreewireError

PAUSE_SECONDS = 0.25
QUIET_SECONDS = 30.0

Result = TypeVar("Result")

log = logging.getLogger(__name__)
_last_warned: dict[str, float] = {}


def warn_rarely(subject: str, message: str) -> None:
    if time.monotonic() - _last_warned.get(subject, -QUIET_SECONDS) >= QUIET_SECONDS:
        _last_warned[subject] = time.monotonic()
        log.warning("%s", message)


async def wait_out(error: Exception, action: str) -> None:
    """Pauses if Kafka's error may pass by itself, and otherwise raises it as a sentence."""
    passing = (errors.KafkaTimeoutError, UnreachableError, OSError)
    if not (isinstance(error, passing) or getattr(error, "retriable", False)):
        raise TreewireError(f"Kafka would not let the worker {action}: {error}") from error
    warn_rarely("kafka", f"Waiting for Kafka, to {action}: {str(error) or type(error).__name__}")
    await asyncio.sleep(PAUSE_SECONDS)


async def persist(attempt: Callable[[], Awaitable[Result]], action: str) -> Result:
    """Tries until it works, however long the brokers are away."""
    while True:
        try:
            return await attempt()
        except (errors.KafkaError, UnreachableError, OSError) as error:
            await wait_out(error, action)
