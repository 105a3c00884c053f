"""python -m benchmarks.soak [--faults N] [--seed S] [--keep-repeats]

The seed settles the records and the order of the faults. Where each one strikes is up to the clock.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from random import Random

from benchmarks.soak.faults import SESSION_SECONDS, WORKER_FAULTS, Mishap, restart_broker
from benchmarks.soak.fleet import Member, Watcher, wait_until
from benchmarks.soak.load import READING, Load
from stream_app.cluster.broker import LocalKafka
from stream_app.cluster.connection import Connection
from stream_app.cluster.topics import ensure_topics

MODELS = [f"model-{number}" for number in range(6)]
PARTITIONS = 3
ROUND = 10
"""After this many faults the job must catch up, so that they cannot all strike an idle one."""
PATIENCE_SECONDS = 180
BROKER = {
    "group.min.session.timeout.ms": 1000,
    "broker.session.timeout.ms": 3000,
    "broker.heartbeat.interval.ms": 500,
    "log.cleaner.backoff.ms": 1000,
}


class Soak:
    def __init__(self, kafka: LocalKafka, options: argparse.Namespace, folder: Path) -> None:
        self.nodes, self.options, self.folder = kafka.nodes, options, folder
        self.connection = Connection(kafka.bootstrap_servers, "soak")
        shared = ["--bootstrap-servers", kafka.bootstrap_servers, "--app-id", "soak"]
        shared += ["--session-timeout", str(SESSION_SECONDS), "--checkpoint-interval", "1"]
        worker = ["worker", *shared, *READING, "--partitions", PARTITIONS]
        worker += ["--snapshot-interval", 1]
        rebuild = ["rebuild", *shared, "--every", 2, "--window", 500]
        commands = {f"worker-{n}": worker for n in range(options.workers)} | {"rebuild": rebuild}
        self.members = [
            Member(folder / name, command, options.keep_repeats)
            for name, command in commands.items()
        ]
        self.load = Load(self.connection, MODELS, PARTITIONS, options.rate, options.seed)
        self.watcher = Watcher(self.connection)
        self.struck: Counter[str] = Counter()
        self.findings: list[str] = []
        self._chance = Random(options.seed)
        self._under_way: dict[object, Future[None]] = {}

    def run(self) -> None:
        ensure_topics(self.connection, ["records"], PARTITIONS)
        with ExitStack() as stack:
            stack.enter_context(self.watcher)
            for member in self.members:
                member.start()
                stack.callback(member.kill)
            with self.load, ThreadPoolExecutor(len(self.members) + 1) as pool:
                while self.struck.total() < self.options.faults and self._catch_up():
                    for _ in range(min(ROUND, self.options.faults - self.struck.total())):
                        self._strike(pool)
                    for victim in list(self._under_way):
                        self._await(victim)
            self._catch_up()
            # Stopping publishes whatever is left, so nothing learned twice can stay hidden.
            for member in self.members:
                member.stop()
            time.sleep(1)
        self._judge()

    def _strike(self, pool: ThreadPoolExecutor) -> None:
        """Starts a fault while those on other victims may still last."""
        chance = self._chance
        (fault,) = chance.choices([*WORKER_FAULTS, restart_broker], [*WORKER_FAULTS.values(), 1])
        if fault is restart_broker:
            key, victim = "brokers", chance.choice(self.nodes)
            self._await(key)
            name = f"broker {victim.id}"
        else:
            # The one that has had the longest rest, so that victims are at work when struck.
            key = victim = self.members.pop(chance.choice([0, 0, 0, 1]))
            self.members.append(victim)
            self._await(key)
            wait_until(lambda: self._check_alive() or victim.ready, PATIENCE_SECONDS)
            name = victim.name
        time.sleep(chance.uniform(0, 1.5))
        self._check_alive()
        self.struck[fault.__name__] += 1
        _say(f"fault {self.struck.total()}: {fault.__name__}, {name}")
        self._under_way[key] = pool.submit(fault, victim, Random(chance.random()))

    def _await(self, victim: object) -> None:
        try:
            if fault := self._under_way.pop(victim, None):
                fault.result()
        except Mishap as mishap:
            self._note(str(mishap))

    def _check_alive(self) -> None:
        """Restarts what has ended by itself, as a supervisor would, and holds that against it."""
        for member in self.members:
            busy = member in self._under_way and not self._under_way[member].done()
            if not busy and not member.running:
                output = member.log.read_text()
                last = output.strip().rpartition("\n")[2]
                # One that starts while Kafka is down is meant to say so and end.
                if member.ready or "Kafka" not in last or "Traceback" in output:
                    self._note(f"{member.log.name} ended with status {member.stop()}: {last}")
                member.start()

    def _catch_up(self) -> bool:
        counts = {model: max(count, 1) for model, count in self.load.counts.items()}

        def has_caught_up() -> bool:
            self._check_alive()
            return all(self.watcher.has_reached(counts, each) for each in ("stream", "id3"))

        if caught_up := wait_until(has_caught_up, PATIENCE_SECONDS):
            _say(f"caught up with {sum(counts.values()):,} records")
        else:
            self._note(f"the job did not catch up within {PATIENCE_SECONDS} s")
        return caught_up

    def _judge(self) -> None:
        for mismatch in self.load.mismatches(self.watcher.snapshots, self.folder):
            self._note(mismatch)
        for model, count in self.load.counts.items():
            if (entered := self.watcher.version(f"id3/{model}")) != count:
                self._note(f"{entered:,} of {count:,} records entered the window of {model}")

    def _note(self, finding: str) -> None:
        self.findings.append(finding)
        _say(f"FINDING: {finding}")


def _say(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--brokers", type=int, default=1)
    parser.add_argument("--rate", type=int, default=400, help="records per second")
    parser.add_argument(
        "--keep-repeats", action="store_true", help="take out the dropping of repeated rows"
    )
    options = parser.parse_args()

    began, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="treewire-soak-"))
    _say(f"logs and data are in {folder}, and stay there if anything is found")
    with LocalKafka(nodes=options.brokers, properties=BROKER) as kafka:
        soak = Soak(kafka, options, folder)
        soak.run()
    kinds = ", ".join(f"{count} {name}" for name, count in soak.struck.most_common())
    print(f"\n{soak.struck.total()} faults ({kinds}), seed {options.seed}")
    print(f"{soak.load.total:,} records in {time.monotonic() - began:.0f} s")
    print("\n".join(soak.findings) or "Every count is exact, and every tree is `treewire learn`'s.")
    if soak.findings:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
