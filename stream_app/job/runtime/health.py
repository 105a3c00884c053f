"""/healthz, /readyz and /metrics, from a thread of their own so that a busy agent delays none."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from stream_app.errors import TreewireError


@contextmanager
def serve_health(host: str, port: int | None, is_ready: Callable[[], bool]) -> Iterator[None]:
    if port is None:
        yield
        return

    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        if is_ready():
            return web.Response(text="ready\n")
        return web.Response(text="joining the group or recovering\n", status=503)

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
