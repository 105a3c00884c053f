"""Bounds on the time that a request may take, and on the memory that all of them hold."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler

from stream_app.web.shapes import RefusedError

REQUEST_SECONDS = 20.0
"""For each of: receiving a body, answering it, and sending the answer."""
IDLE_SECONDS = 75.0
"""For a connection that has not sent the whole head of a request."""
HELD_BYTES = 64_000_000
"""Of all bodies and answers that are on their way."""
FREE_BYTES = 64_000
"""A smaller body or answer is not counted, so that large ones never hold up single predictions."""

Result = TypeVar("Result")


class Capacity:
    """What one server's requests share."""

    def __init__(self) -> None:
        self._held: dict[int, int] = {}
        # One thread, since a body takes many times its size once it is parsed.
        self._thread = ThreadPoolExecutor(1)

    @property
    def held(self) -> int:
        return sum(self._held.values())

    def hold(self, request: web.Request, size: int) -> None:
        """Counts so many bytes for the request, in place of its earlier ones."""
        if size > FREE_BYTES:
            self._held[id(request)] = size
            if self.held > HELD_BYTES:
                raise RefusedError(503, "Too many large requests are under way. Try again shortly.")

    async def run(self, work: Callable[[float], Result]) -> Result:
        """Off the event loop. `work` gets a deadline by `time.monotonic`, and must keep to it."""
        deadline = time.monotonic() + REQUEST_SECONDS
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work, deadline)
        except RefusedError as error:
            # Its traceback is in a cycle, and would keep the parsed body until a full collection.
            error.__context__ = None
            raise error.with_traceback(None) from None

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            response = await handler(request)
            body = getattr(response, "body", None)
            if isinstance(body, bytes) and len(body) > FREE_BYTES:
                self.hold(request, len(body))
                await _send(request, response)
            return response
        finally:
            self._held.pop(id(request), None)


CAPACITY = web.AppKey("capacity", Capacity)


def check_deadline(deadline: float) -> None:
    if time.monotonic() > deadline:
        message = f"No answer was ready within {REQUEST_SECONDS:g} seconds: send fewer records."
        raise RefusedError(503, message)


async def _send(request: web.Request, response: web.StreamResponse) -> None:
    """aiohttp would wait for ever for a client that does not read."""
    try:
        async with asyncio.timeout(REQUEST_SECONDS):
            await response.prepare(request)
            await response.write_eof()
    except (TimeoutError, ConnectionError):
        if request.transport:
            request.transport.abort()
