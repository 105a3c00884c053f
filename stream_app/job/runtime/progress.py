"""Whether the agents get on with their work. /healthz, /readyz and the consumer group follow it.

An agent that waits for Kafka or a registry is alive but not ready, since a restart would not help.
An agent that shows no sign of life at all is hung.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

BRIEF_WAIT_SECONDS = 5.0
"""A worker stays ready through a shorter wait, such as the election of a leader."""
BRIEF_SILENCE_SECONDS = 30.0
RETRY_SECONDS = 45.0
"""A wait that is not retried for this long is over, as when its partition has moved."""


class _Wait(NamedTuple):
    since: float
    retried_at: float
    reason: str


_agent: ContextVar[str] = ContextVar("agent", default="")
_last_seen: dict[str, float] = {}
_waits: dict[object, _Wait] = {}


@contextmanager
def watching(agent: str) -> Iterator[None]:
    """Expects signs of life from the calling task, or from the tasks and threads that it starts."""
    _agent.set(agent)
    _last_seen[agent] = time.monotonic()
    try:
        yield
    finally:
        del _last_seen[agent]


def note_alive() -> None:
    if (agent := _agent.get()) in _last_seen:
        _last_seen[agent] = time.monotonic()


def note_waiting(subject: object, reason: str) -> None:
    note_alive()
    now, wait = time.monotonic(), _waits.get(subject)
    goes_on = wait and now - wait.retried_at < RETRY_SECONDS
    _waits[subject] = _Wait(wait.since if wait and goes_on else now, now, reason)


def note_done(subject: object) -> None:
    note_alive()
    _waits.pop(subject, None)


def hang(seconds: float) -> str | None:
    """A sentence about an agent that has shown no sign of life for this long, if there is one."""
    for agent, seen_at in _last_seen.copy().items():
        if (silence := time.monotonic() - seen_at) > seconds:
            return f"The {agent} agent has made no progress for {silence:.0f} s."
    return None


def obstacle() -> str | None:
    """What has kept the worker from its work for more than a moment, if anything has."""
    now = time.monotonic()
    for wait in _waits.copy().values():
        is_long = wait.retried_at - wait.since > BRIEF_WAIT_SECONDS
        if is_long and now - wait.retried_at < RETRY_SECONDS:
            return wait.reason
    return hang(BRIEF_SILENCE_SECONDS)
