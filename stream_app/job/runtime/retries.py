"""Waiting out failures that pass, with a quiet log."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from aiokafka import errors

from stream_app.cluster.failures import UnreachableError, describe
from stream_app.errors import TreewireError
from stream_app.job.runtime import progress

PAUSE_SECONDS = 0.25
QUIET_SECONDS = 30.0

Result = TypeVar("Result")

log = logging.getLogger(__name__)
_last_warned: dict[str, float] = {}


def warn_rarely(subject: str, message: str) -> None:
    if time.monotonic() - _last_warned.get(subject, -QUIET_SECONDS) >= QUIET_SECONDS:
        _last_warned[subject] = time.monotonic()
        log.warning("%s", message)


def note_wait(subject: str, reason: str) -> None:
    """Tells the log and /readyz of a wait, which lasts until `progress.note_done(subject)`."""
    progress.note_waiting(subject, reason)
    warn_rarely(subject, reason)


def waiting_for_kafka(error: Exception, action: str, subjects: Iterable[object] = ()) -> None:
    """Notes a wait if Kafka's error may pass by itself, and otherwise raises it as a sentence."""
    cause = str(error) if isinstance(error, TreewireError) else f"{describe(error)}."
    passing = (errors.KafkaTimeoutError, UnreachableError, OSError)
    if not (isinstance(error, passing) or getattr(error, "retriable", False)):
        raise TreewireError(f"Kafka would not let the worker {action}: {cause}") from error
    reason = f"Waiting for Kafka, to {action}: {cause}"
    warn_rarely("kafka", reason)
    for subject in subjects or [action]:
        progress.note_waiting(subject, reason)


async def wait_out(error: Exception, action: str, subjects: Iterable[object] = ()) -> None:
    waiting_for_kafka(error, action, subjects)
    await asyncio.sleep(PAUSE_SECONDS)


async def persist(attempt: Callable[[], Awaitable[Result]], action: str) -> Result:
    """Tries until it works, however long the brokers are away."""
    while True:
        try:
            result = await attempt()
        except (errors.KafkaError, UnreachableError, OSError) as error:
            await wait_out(error, action)
        else:
            progress.note_done(action)
            return result
