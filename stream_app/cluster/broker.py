"""A real Apache Kafka on loopback, without Docker: for `broker`, `demo` and the tests."""

import base64
import json
import os
import re
import socket
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from stream_app.cluster.java import find_java, kafka_classpath
from stream_app.cluster.processes import Child, free_ports, scratch_folder
from stream_app.errors import TreewireError

HOST = "127.0.0.1"
START_SECONDS = 120
STARTED = "Kafka Server started"
JAVA_OPTIONS = (
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",  # says STARTED
)


class Node:
    """One broker, which is also a controller. It keeps its ports and data when started again."""

    def __init__(self, number: int, folder: Path, ports: dict[str, int], java: list[str]) -> None:
        self.id = number
        self.folder = folder
        self.ports = ports
        self._java = java
        self._properties = folder / "server.properties"
        self.child: Child | None = None

    def address(self, listener: str = "PLAINTEXT") -> str:
        return f"{HOST}:{self.ports[listener]}"

    def configure(self, properties: Mapping[str, object], cluster_id: str) -> None:
        listeners = {name: f"{name}://{self.address(name)}" for name in self.ports}
        own = {
            "node.id": self.id,
            "listeners": ",".join(listeners.values()),
            "advertised.listeners": ",".join(listeners.values()),
            "log.dirs": (self.folder / "data").as_posix(),
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        lines = [f"{key}={_escaped(value)}\n" for key, value in {**own, **properties}.items()]
        self._properties.write_text("".join(lines), encoding="ascii")
        if not (self.folder / "data" / "meta.properties").exists():
            arguments = ["format", f"--cluster-id={cluster_id}", f"--config={self._properties}"]
            self._run("kafka.tools.StorageTool", *arguments)
            if self.wait_until_stopped():
                raise self.failure()

    def start(self, wait: bool = True) -> None:
        self._run("kafka.Kafka", str(self._properties))
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self) -> None:
        assert self.child
        deadline = time.monotonic() + START_SECONDS
        while STARTED not in self.child.output:
            if not self.child.running or time.monotonic() > deadline:
                raise self.failure()
            time.sleep(0.05)

    def wait_until_stopped(self) -> int:
        assert self.child
        status = self.child.process.wait()
        self.child.kill()
        return status

    def stop(self) -> None:
        if self.child:
            self.child.stop()

    def kill(self) -> None:
        if self.child:
            self.child.kill()

    def failure(self) -> TreewireError:
        output = self.child.output if self.child else ""
        causes = re.findall(r"^\S.*(?:Exception|Error|ERROR)\b.*", output, re.MULTILINE)
        cause = causes[-1] if causes else "its log names no cause"
        return TreewireError(f"The local Kafka stopped: {cause.rstrip('.')}.")

    def _run(self, *arguments: str) -> None:
        self.child = Child([*self._java, *arguments], self.folder / "kafka.log")


class LocalKafka:
    """A cluster that runs for the length of a `with` block.

    Without a `folder` its data is temporary. `properties` override the broker's settings, and
    `listeners` adds listeners, as a name and its security protocol. `plugins` go on the class
    path, and `java_options` to Java. `say` is told of a download.
    """

    def __init__(
        self,
        port: int | None = None,
        folder: Path | None = None,
        *,
        nodes: int = 1,
        properties: Mapping[str, object] | None = None,
        listeners: Mapping[str, str] | None = None,
        plugins: Sequence[Path] = (),
        java_options: Sequence[str] = (),
        say: Callable[[str], None] = print,
    ) -> None:
        self._say, self._plugins, self._java_options = say, plugins, java_options
        self._port, self._folder, self._size = port, folder, nodes
        self._properties = properties or {}
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.nodes: list[Node] = []

    @property
    def bootstrap_servers(self) -> str:
        return ",".join(node.address() for node in self.nodes)

    def __enter__(self) -> Self:
        java = [find_java(), *JAVA_OPTIONS, *self._java_options, "-cp"]
        java.append(os.pathsep.join([kafka_classpath(self._say), *map(str, self._plugins)]))
        ports = iter(free_ports(self._size * len(self._protocols)))
        with ExitStack() as stack:
            folder = self._folder or stack.enter_context(scratch_folder())
            for number in range(1, self._size + 1):
                own_ports = {name: next(ports) for name in self._protocols}
                node = Node(number, folder.resolve() / f"node-{number}", own_ports, java)
                stack.callback(node.stop if self._folder else node.kill)
                self.nodes.append(node)
            if self._port:
                _check_free(self._port)
                self.nodes[0].ports["PLAINTEXT"] = self._port
            cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            for node in self.nodes:
                node.configure({**self._defaults(), **self._properties}, cluster_id)
                node.start(wait=False)  # none is ready until a majority runs
            for node in self.nodes:
                node.wait_until_ready()
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def check(self) -> None:
        """Raises if a node has stopped."""
        for node in self.nodes:
            if not (node.child and node.child.running):
                raise node.failure()

    def _defaults(self) -> dict[str, object]:
        replicas = min(self._size, 3)
        voters = (f"{node.id}@{node.address('CONTROLLER')}" for node in self.nodes)
        protocols = (f"{name}:{protocol}" for name, protocol in self._protocols.items())
        return {
            "process.roles": "broker,controller",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(voters),
            "listener.security.protocol.map": ",".join(protocols),
            "default.replication.factor": replicas,
            "min.insync.replicas": replicas // 2 + 1,
            "offsets.topic.replication.factor": replicas,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": replicas // 2 + 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "auto.create.topics.enable": "false",
            "log.cleaner.dedupe.buffer.size": 16 * 2**20,
        }


def _check_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise TreewireError(f"Port {port} is taken or not allowed: choose another.") from error


def _escaped(value: object) -> str:
    """Java reads a properties file as Latin-1, with the same escapes as JSON's."""
    return json.dumps(str(value))[1:-1]
