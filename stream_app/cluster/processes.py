"""Child processes that never outlive this one, even when it is killed outright."""

import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

KILL = "os.kill(int(sys.argv[1]), 9)"
REMOVE = "time.sleep(1); shutil.rmtree(sys.argv[1], ignore_errors=True)"  # after the kills


@contextmanager
def _if_orphaned(action: str, argument: object) -> Iterator[None]:
    """Has a guard run `action` when its input closes, as it does however this process ends."""
    script = f"import os, shutil, sys, time; sys.stdin.read(); {action}"
    command = [sys.executable, "-I", "-S", "-c", script, str(argument)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as guard:
        try:
            yield
        except GeneratorExit:
            # Python is exiting while the block is still open, so the guard has to clean up.
            guard.communicate()
            raise
        finally:
            guard.kill()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with TemporaryDirectory(prefix="treewire-") as folder, _if_orphaned(REMOVE, folder):
        yield Path(folder)


class Child:
    """A process whose output goes to `log`. Ctrl-C does not reach it: its owner stops it."""

    def __init__(
        self, command: Sequence[str], log: Path, environment: Mapping[str, str] | None = None
    ) -> None:
        self.log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=environment,
                start_new_session=True,
            )
        self._guard = ExitStack()
        self._guard.enter_context(_if_orphaned(KILL, self.process.pid))

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    @property
    def output(self) -> str:
        return self.log.read_text(encoding="utf-8", errors="replace")

    def stop(self, patience: float = 30) -> None:
        """Asks it to stop, and kills it after `patience` seconds."""
        self.process.terminate()
        try:
            self.process.wait(patience)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self._guard.close()


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]
