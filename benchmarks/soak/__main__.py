"""python -m benchmarks.soak [--faults N] [--seed S] [--labels KIND] [-- WORKER OPTIONS]

The seed settles the records and the order of the faults. Where each one strikes is up to the clock.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from random import Random

from benchmarks.soak import checks
from benchmarks.soak.faults import BROKER_FAULTS, SESSION_SECONDS, WORKER_FAULTS, Mishap
from benchmarks.soak.fleet import Member, Watcher, has_learned_all, wait_until
from benchmarks.soak.load import (
    LABELS,
    MODELS,
    OPERATED,
    PARTITIONS,
    PATIENCE_SECONDS,
    RECORDS,
    WORKER_OPTIONS,
    Load,
)
from benchmarks.soak.operator import Operator
from stream_app import Snapshot
from stream_app.cluster.broker import LocalKafka
from stream_app.cluster.connection import Connection
from stream_app.cluster.subscription import current_snapshots
from stream_app.cluster.topics import create_plain_topics

NO_INPUT = "nothing"
ROUND = 10
"""After this many faults the job must catch up, so that they cannot all strike an idle one."""
BROKER = {
    "group.min.session.timeout.ms": 1000,
    "broker.session.timeout.ms": 3000,
    "broker.heartbeat.interval.ms": 500,
    "log.cleaner.backoff.ms": 1000,
}
QUICK_START = ["-XX:TieredStopAtLevel=1"]


class Soak:
    def __init__(self, kafka: LocalKafka, options: argparse.Namespace, folder: Path) -> None:
        self.nodes, self.options, self.folder = kafka.nodes, options, folder
        self.connection = Connection(kafka.bootstrap_servers, "soak")
        create_plain_topics(self.connection, [RECORDS, LABELS, NO_INPUT], PARTITIONS)
        server = Member(folder / "serve", ["serve", *_kafka_options(self.connection)])
        self.members = [*self._job(self.connection, options.workers, options.keep_repeats), server]
        self.load = Load(
            self.connection, options.labels, options.spread, options.rate, options.seed
        )
        self.watcher = Watcher(self.connection)
        self.client = checks.Client(server, self._note)
        self.struck: Counter[str] = Counter()
        self.findings: list[str] = []
        self._server, self._chance = server, Random(options.seed)
        self._under_way: dict[object, Future[None]] = {}

    def run(self) -> None:
        with self.watcher, _running(self.members), self.client:
            operator = Operator(self.connection, self.options.seed)
            with self.load, operator, ThreadPoolExecutor(len(self.members) + 1) as pool:
                while self.struck.total() < self.options.faults and self._catch_up():
                    for _ in range(min(ROUND, self.options.faults - self.struck.total())):
                        self._strike(pool)
                for victim in list(self._under_way):
                    self._await(victim)
            self._catch_up()
            wait_until(lambda: has_learned_all(self.connection), PATIENCE_SECONDS)
            # Stopping publishes whatever is left, so nothing learned twice can stay hidden.
            for member in self.members:
                if member is not self._server:
                    member.stop()
            snapshots = current_snapshots(self.connection)
            self.watcher.snapshots |= snapshots

            def served() -> list[str]:
                found = self.client.snapshots(list(snapshots))
                return list(checks.same_trees(found, snapshots, "the topic, in serve,"))

            wait_until(lambda: not served(), PATIENCE_SECONDS)
            self._note(*served())
        self._judge(snapshots)

    def _job(
        self, app: Connection, workers: int, keep_repeats: bool = False, source: str = RECORDS
    ) -> list[Member]:
        shared = [*_kafka_options(app), "--session-timeout", SESSION_SECONDS]
        shared += ["--checkpoint-interval", 1]
        worker = ["worker", *shared, "--input-topic", source, "--partitions", PARTITIONS]
        worker += ["--snapshot-interval", 1, "--history-interval", 5]
        worker += [
            source if each == LABELS and source != RECORDS else each
            for each in WORKER_OPTIONS[self.options.labels]
        ]
        worker += self.options.worker_options
        commands = {f"{app.app_id}-worker-{number}": worker for number in range(workers)}
        commands[f"{app.app_id}-rebuild"] = ["rebuild", *shared, "--every", 2, "--window", 500]
        return [Member(self.folder / name, each, keep_repeats) for name, each in commands.items()]

    def _strike(self, pool: ThreadPoolExecutor) -> None:
        """Starts a fault while those on other victims may still last."""
        chance, faults = self._chance, WORKER_FAULTS | BROKER_FAULTS
        (fault,) = chance.choices(list(faults), list(faults.values()))
        if fault in BROKER_FAULTS:
            key, victim = "brokers", chance.choice(self.nodes)
            self._await(key)
            name = f"broker {victim.id}"
        else:
            # The one that has had the longest rest, so that victims are at work when struck.
            key = victim = self.members.pop(chance.choice([0, 0, 0, 1]))
            self.members.append(victim)
            self._await(key)
            if not wait_until(lambda: self._check_alive() or victim.has_worked, PATIENCE_SECONDS):
                self._note(f"{victim.log.name} did not get ready: {victim.request('/readyz')}")
            name = victim.name
        time.sleep(chance.uniform(0, 1))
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
                last = member.log.read_text().strip().rpartition("\n")[2]
                # One that starts while its only broker is down is meant to say so and end.
                if len(self.nodes) > 1 or member.has_worked or "Error: Kafka" not in last:
                    self._note(f"{member.log.name} ended with status {member.stop()}: {last}")
                member.start()

    def _catch_up(self) -> bool:
        counts = dict(self.load.to_learn)

        def has_caught_up() -> bool:
            self._check_alive()
            return self.watcher.has_reached({model: counts.get(model, 1) for model in MODELS})

        if caught_up := wait_until(has_caught_up, PATIENCE_SECONDS):
            _say(f"caught up with {sum(counts.values()):,} records")
        else:
            self._note(f"the job did not catch up within {PATIENCE_SECONDS} s")
        return caught_up

    def _judge(self, snapshots: dict[str, Snapshot]) -> None:
        self._note(*checks.counts(self.load, self.watcher))
        self._note(*checks.no_dead_letters(self.connection))
        _say("running the same input without faults")
        calm = replace(self.connection, app_id="calm")
        counts = {model: self.load.to_learn[model] for model in MODELS}
        with Watcher(calm) as watcher, _running(members := self._job(calm, workers=1)):
            wait_until(
                lambda: watcher.has_reached(counts) and has_learned_all(calm), PATIENCE_SECONDS
            )
            for member in members:
                member.stop()
        trees = {key: tree for key, tree in current_snapshots(calm).items() if tree.model in MODELS}
        self._note(*checks.same_trees(snapshots, trees, "a run without faults"))
        self._note(*checks.answers(self.load, self.connection, calm, MODELS))
        _say("running the same blocks, with their commands, without faults")
        checks.copy_blocks(self.connection, replay := replace(self.connection, app_id="replay"))
        with _running(members := self._job(replay, workers=1, source=NO_INPUT)):
            wait_until(lambda: has_learned_all(replay), PATIENCE_SECONDS)
            for member in members:
                member.stop()
        self._note(*checks.same_trees(snapshots, current_snapshots(replay), "a replay"))
        self._note(*checks.answers(self.load, self.connection, replay, OPERATED))
        self._note(*checks.histories(self.connection, replay))
        if self.options.labels == "none" and not self.options.worker_options:
            from_files = checks.learned_from_files(self.load, self.folder)
            self._note(*checks.same_trees(snapshots, from_files, "`treewire learn`"))

    def _note(self, *findings: str) -> None:
        for finding in findings:
            self.findings.append(finding)
            _say(f"FINDING: {finding}")


@contextmanager
def _running(members: list[Member]) -> Iterator[None]:
    with ExitStack() as stack:
        for member in members:
            member.start()
            stack.callback(member.kill)
        yield


def _kafka_options(connection: Connection) -> list[object]:
    return ["--bootstrap-servers", connection.bootstrap_servers, "--app-id", connection.app_id]


def _say(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--brokers", type=int, default=3)
    parser.add_argument("--labels", choices=WORKER_OPTIONS, default="default")
    parser.add_argument("--spread", action="store_true", help="over two topics' partitions")
    parser.add_argument("worker_options", nargs="*", help="after --, such as --boost")
    parser.add_argument("--rate", type=int, default=400, help="records per second")
    parser.add_argument(
        "--keep-repeats", action="store_true", help="take out the dropping of repeated rows"
    )
    options = parser.parse_args()

    began, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="treewire-soak-"))
    _say(f"logs and data are in {folder}, and stay there if anything is found")
    with LocalKafka(nodes=options.brokers, properties=BROKER, java_options=QUICK_START) as kafka:
        soak = Soak(kafka, options, folder)
        soak.run()
    kinds = ", ".join(f"{count} {name}" for name, count in soak.struck.most_common())
    print(f"\n{soak.struck.total()} faults ({kinds}), seed {options.seed}")
    load, seconds = soak.load, time.monotonic() - began
    print(f"{load.messages:,} messages, {len(load.questions):,} questions, ", end="")
    print(f"{load.to_learn.total():,} records and pairs to learn, ", end="")
    print(f"{soak.client.answered:,} answers from serve, in {seconds:.0f} s")
    print("\n".join(soak.findings) or f"All {len(soak.watcher.snapshots)} trees pass every check.")
    if soak.findings:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
