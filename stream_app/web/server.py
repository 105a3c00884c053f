"""The web application, and running it."""

import asyncio
import ipaddress
import logging
import os
import signal
import warnings
from collections.abc import Callable, Collection
from contextlib import suppress

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler

from stream_app.cluster.connection import Connection
from stream_app.errors import TreewireError, UnusedInputWarning
from stream_app.web import api, pages
from stream_app.web.dashboard import routes as dashboard
from stream_app.web.follower import follow_apart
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
    connection: Connection,
    host: str,
    port: int,
    allowed_hosts: Collection[str],
    start_logging: Callable[[], None],
) -> None:
    """Runs until SIGTERM or Ctrl-C, or until Kafka refuses the first login.

    `start_logging` is called in the process that follows Kafka.
    """
    warnings.simplefilter("ignore", UnusedInputWarning)  # the answers say it
    store = SnapshotStore()
    runner = await listen(store, host, port, allowed_hosts)
    following = asyncio.create_task(follow_apart(connection, store.apply, start_logging))
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, following.cancel)
    address = f"[{host}]" if ":" in host else host
    log.info("Dashboard: http://%s:%d/  API: /docs", address, runner.addresses[0][1])
    try:
        with suppress(asyncio.CancelledError):
            await following
    finally:
        await runner.cleanup()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
