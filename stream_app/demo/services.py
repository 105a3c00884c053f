"""The worker, the rebuild worker and `serve`, each a process of its own, as in production."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from stream_app.cluster.connection import Connection
from stream_app.cluster.processes import Child, free_ports
from stream_app.demo.flights import ID, TARGET
from stream_app.errors import TreewireError


@dataclass(frozen=True)
class Services:
    children: dict[str, Child]
    worker_port: int
    dashboard_port: int

    def check(self) -> None:
        for name, child in self.children.items():
            if not child.running:
                last_words = child.output.strip().rpartition("\n")[2].removeprefix("Error: ")
                raise TreewireError(f"The demo's {name} stopped. {last_words}".strip())

    def wait_until_ready(self) -> None:
        while not (_is_ready(self.worker_port) and _is_ready(self.dashboard_port)):
            self.check()
            time.sleep(0.2)


@contextmanager
def run_services(
    connection: Connection, folder: Path, dashboard_port: int | None
) -> Iterator[Services]:
    worker_port, spare_port = free_ports(2)
    dashboard_port = dashboard_port or spare_port
    commands = {
        "worker": [
            f"--target={TARGET}",
            f"--id-field={ID}",
            "--model-from-key",
            "--predict",
            "--label-wait=2d",
            "--boost",
            f"--data-dir={folder / 'worker'}",
            f"--http-port={worker_port}",
            "--snapshot-interval=1",
        ],
        "rebuild": ["--every=5", "--max-depth=2", f"--data-dir={folder / 'rebuild'}"],
        "serve": [f"--http-port={dashboard_port}"],
    }
    # The user's own settings are meant for another cluster.
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("TREEWIRE_")
    }
    environment["TREEWIRE_BOOTSTRAP_SERVERS"] = connection.bootstrap_servers
    environment["TREEWIRE_PARTITIONS"] = "1"
    children = {}
    with ExitStack() as stack:
        for name, options in commands.items():
            command = [sys.executable, "-m", "stream_app", name, *options]
            children[name] = Child(command, folder / f"{name}.log", environment)
            stack.callback(children[name].kill)  # all that they hold is thrown away
        yield Services(children, worker_port, dashboard_port)


def _is_ready(port: int) -> bool:
    link = HTTPConnection("127.0.0.1", port, timeout=2)  # urllib would go through a proxy
    try:
        link.request("GET", "/readyz")
        return link.getresponse().status == 200
    except OSError:
        return False
    finally:
        link.close()
