"""What is done to workers and brokers. Each fault returns once its victim runs again."""

import shutil
import signal
import time
from collections.abc import Callable
from random import Random

from benchmarks.soak.fleet import Member
from stream_app.cluster.broker import Node

SESSION_SECONDS = 3


class Mishap(Exception):
    """A worker did not take a fault as it should."""


def kill(member: Member, chance: Random) -> None:
    member.kill()
    # Back at once, or only after the others have taken over.
    time.sleep(chance.choice([0, SESSION_SECONDS + 1]))
    member.start()


def pause(member: Member, chance: Random) -> None:
    member.signal(signal.SIGSTOP)
    time.sleep(SESSION_SECONDS + chance.uniform(1, 3))
    member.signal(signal.SIGCONT)


def leave_and_join(member: Member, chance: Random) -> None:
    status = member.stop()
    time.sleep(chance.uniform(0, 2))
    member.start()
    if status:
        raise Mishap(f"{member.name} ended with status {status} when asked to stop")


def wipe(member: Member, chance: Random) -> None:
    member.kill()
    shutil.rmtree(member.data, ignore_errors=True)
    member.start()


def corrupt(member: Member, chance: Random) -> None:
    member.kill()
    files = [path for path in sorted(member.data.rglob("*")) if path.is_file()]
    files = [path for path in files if path.stat().st_size and not path.name.startswith("LOG")]
    for path in chance.sample(files, min(len(files), chance.randint(1, 12))):
        content = bytearray(path.read_bytes())
        at = chance.randrange(len(content))
        match chance.choice(["overwrite", "truncate", "remove"]):
            case "overwrite":
                content[at : at + 16] = chance.randbytes(16)
                path.write_bytes(content)
            case "truncate":
                path.write_bytes(content[:at])
            case "remove":
                path.unlink()
    member.start()


def restart_broker(node: Node, chance: Random) -> None:
    chance.choice([node.stop, node.kill])()
    node.start()


def pause_broker(node: Node, chance: Random) -> None:
    node.child.process.send_signal(signal.SIGSTOP)
    time.sleep(SESSION_SECONDS + chance.uniform(1, 3))
    node.child.process.send_signal(signal.SIGCONT)


BROKER_FAULTS: dict[Callable[[Node, Random], None], int] = {restart_broker: 2, pause_broker: 1}
WORKER_FAULTS: dict[Callable[[Member, Random], None], int] = {
    kill: 6,
    pause: 5,
    leave_and_join: 3,
    wipe: 2,
    corrupt: 3,
}
"""The numbers say how often each comes. `serve` has no data, so the last two only kill it."""
