"""The web application on a free port, fed by hand in place of Kafka, and a browser for it."""

import asyncio
import json
import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from stream_app.cluster.subscription import Summarized
from stream_app.snapshots.summary import Summary
from stream_app.web.server import listen
from stream_app.web.snapshot_store import SnapshotStore

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def call(port, path, body=None, headers=None, method=None):
    """The status and the parsed answer. A body that is not yet bytes is sent as JSON."""
    if isinstance(body, dict | list):
        body = json.dumps(body).encode()
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as link:
        link.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
        response = link.getresponse()
        return response.status, json.loads(response.read())


class Site:
    def __init__(self, **options):
        self._shelf, self._loop = SnapshotStore(), asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._runner = self._run(listen(self._shelf, "127.0.0.1", 0, **options))
        self.app = self._runner.app
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}"

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def apply(self, event):
        self._loop.call_soon_threadsafe(self._shelf.apply, event)

    def publish(self, *snapshots, received=None):
        for snapshot in snapshots:
            summary = Summary.of(snapshot.to_json(), received or time.time())
            self.apply(Summarized(snapshot.key, summary))

    def call(self, *arguments, **options):
        return call(self.port, *arguments, **options)

    def close(self):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


@contextmanager
def chromium():
    """The one on PATH, or else the one that Playwright fetches."""
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    with sync_playwright() as playwright:
        if path is None and not Path(playwright.chromium.executable_path).exists():
            subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
        with closing(playwright.chromium.launch(executable_path=path, args=QUIET)) as browser:
            yield browser
