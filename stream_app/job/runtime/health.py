"""/healthz, /readyz and /metrics, from a thread of their own so that a busy agent delays none."""

import asyncio
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from stream_app.errors import TreewireError
from stream_app.job.runtime import progress

NOT_READY = "Joining the group or recovering."


@contextmanager
def serve_health(
    host: str, port: int | None, is_ready: Callable[[], bool], stall_timeout: float = math.inf
) -> Iterator[None]:
    if port is None:
        yield
        return

    async def healthy(_: web.Request) -> web.Response:
        return _answer(progress.hang(stall_timeout), "ok")

    async def ready(_: web.Request) -> web.Response:
        obstacle = progress.hang(stall_timeout) or progress.obstacle()
        return _answer(obstacle or (None if is_ready() else NOT_READY), "ready")

    pages = web.Application()
    pages.router.add_get("/healthz", healthy)
    pages.router.add_get("/readyz", ready)
    pages.router.add_get("/metrics", make_aiohttp_handler())
    runner, loop = web.AppRunner(pages, access_log=None), asyncio.new_event_loop()
    loop.run_until_complete(runner.setup())
    try:
        loop.run_until_complete(web.TCPSite(runner, host, port).start())
    except OSError as error:
        raise TreewireError(
            f"Cannot listen on {host}:{port} ({error.strerror}): give another --http-port."
        ) from error
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)


def _answer(trouble: str | None, otherwise: str) -> web.Response:
    return web.Response(text=f"{trouble or otherwise}\n", status=503 if trouble else 200)
