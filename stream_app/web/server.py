"""The web application, and the thread that keeps it current."""

import asyncio
import ipaddress
import logging
import os
import signal
import threading
from collections.abc import Collection

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler

from stream_app.cluster.connection import Connection
from stream_app.cluster.subscription import follow
from stream_app.errors import TreewireError
from stream_app.web import api, pages
from stream_app.web.dashboard import routes as dashboard
from stream_app.web.limits import CAPACITY, IDLE_SECONDS, Capacity
from stream_app.web.metrics import ModelMetrics
from stream_app.web.requests import STORE, refusals
from stream_app.web.snapshot_store import SnapshotStore

log = logging.getLogger(__name__)


async def listen(
    store: SnapshotStore, host: str, port: int, allowed_hosts: Collection[str] = ()
) -> web.AppRunner:
    """Starts answering from the store, until the runner is cleaned up."""
    names = {"localhost", "127.0.0.1", *(name.lower() for name in [host, *allowed_hosts])}
    is_private = bool(allowed_hosts) or _is_loopback(host)
    capacity, registry = Capacity(), CollectorRegistry()
    registry.register(ModelMetrics(store))
    app = web.Application(
        middlewares=[refusals(names if is_private else None), capacity.middleware]
    )
    app[STORE], app[CAPACITY] = store, capacity
    dashboard.add_to(app)
    app.add_routes(
        [*api.routes, *pages.routes, web.get("/metrics", make_aiohttp_handler(registry))]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=5, keepalive_timeout=IDLE_SECONDS)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
    except OSError as error:
        await runner.cleanup()
        # asyncio's own text repeats the address. A failed look-up has no errno of the system's.
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise TreewireError(f"Cannot listen on {host} port {port}: {cause}.") from None
    return runner


async def serve(
    connection: Connection, host: str, port: int, allowed_hosts: Collection[str] = ()
) -> None:
    """Runs until SIGTERM or Ctrl-C, or until Kafka refuses the first login."""
    loop, store, stop = asyncio.get_running_loop(), SnapshotStore(), threading.Event()
    runner = await listen(store, host, port, allowed_hosts)
    ended = loop.create_future()

    def end(error: Exception | None = None) -> None:
        if not ended.done():
            ended.set_result(error)

    def keep_current() -> None:
        try:
            for event in follow(connection, stop, summaries=True):
                loop.call_soon_threadsafe(store.apply, event)
        except Exception as error:
            if not stop.is_set():
                loop.call_soon_threadsafe(end, error)

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, end)
    # A daemon, so that stopping never waits for a broker that does not answer.
    threading.Thread(target=keep_current, daemon=True).start()
    address = f"[{host}]" if ":" in host else host
    log.info("Dashboard: http://%s:%d/  API: /docs", address, runner.addresses[0][1])
    try:
        if error := await ended:
            raise error
    finally:
        stop.set()
        await runner.cleanup()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
