"""A real Kafka for the tests: a container where a Docker engine answers, else Apache's jars."""

import os
import subprocess
import sys
import time
import uuid

import pytest

from stream_app.cluster.broker import LocalKafka
from stream_app.cluster.connection import Connection
from stream_app.cluster.java import KAFKA_VERSION
from stream_app.cluster.processes import Child
from tests.postgresql import running_postgresql

TREEWIRE = [sys.executable, "-m", "stream_app"]
IMAGE = "confluentinc/cp-kafka:7.9.0"
BROKER_USED = pytest.StashKey[str]()


def docker_answers():
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False


@pytest.fixture(scope="session")
def postgresql():
    with running_postgresql(docker_answers) as address:
        yield address


@pytest.fixture(scope="session")
def kafka(request):
    """The bootstrap servers of a broker that all tests share. Start a LocalKafka to harm one."""
    if docker_answers():
        from testcontainers.community.kafka import KafkaContainer

        note_broker(request.config, f"testcontainers' KafkaContainer, {IMAGE}")
        container = KafkaContainer(IMAGE).with_kraft()
        container.with_env("KAFKA_AUTO_CREATE_TOPICS_ENABLE", "false")
        container.with_env("KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR", "1")
        container.with_env("KAFKA_TRANSACTION_STATE_LOG_MIN_ISR", "1")
        request.addfinalizer(container.stop)
        yield container.start(timeout=120).get_bootstrap_server()
    else:
        note_broker(request.config, f"Apache's {KAFKA_VERSION} jars (no Docker engine)")
        with LocalKafka() as local:
            yield local.bootstrap_servers


@pytest.fixture
def app_id():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def connection(kafka, app_id):
    return Connection(kafka, app_id)


@pytest.fixture
def kafka_arguments(kafka, app_id):
    return ["--bootstrap-servers", kafka, "--app-id", app_id]


@pytest.fixture(scope="session")
def wait_for():
    """Calls a function until it gives something true, and returns that."""

    def wait(condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, f"still not so after {seconds} s"
            time.sleep(0.05)
        return result

    return wait


@pytest.fixture(scope="session")
def treewire():
    """Runs the command to its end, as a user would, with any more environment variables."""

    def run(*arguments, **variables):
        return subprocess.run(
            [*TREEWIRE, *map(str, arguments)],
            env=os.environ | variables,
            capture_output=True,
            encoding="utf-8",
        )

    return run


@pytest.fixture
def start_treewire(tmp_path):
    """Starts the command as a Child, which is killed when the test ends."""
    children = []

    def start(*arguments, **variables):
        log = tmp_path / f"{arguments[0]}-{len(children)}.log"
        children.append(Child([*TREEWIRE, *map(str, arguments)], log, os.environ | variables))
        return children[-1]

    yield start
    for child in children:
        child.kill()
        print(f"--- {child.log.name}\n{child.output[-4000:]}")  # shown if the test failed


def pytest_configure():
    # A developer's own settings must not point the tests at a cluster that matters.
    for name in [name for name in os.environ if name.startswith("TREEWIRE_")]:
        del os.environ[name]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests with servers run in turn in one process: side by side they would race for ports."""
    for item in items:
        if item.get_closest_marker("kafka") or item.get_closest_marker("outside"):
            item.add_marker(pytest.mark.xdist_group("servers"))


def note_broker(config, used):
    config.stash[BROKER_USED] = used
    getattr(config, "workeroutput", {})["broker"] = used  # pytest-xdist's way to its main process


def pytest_testnodedown(node):
    if used := getattr(node, "workeroutput", {}).get("broker"):
        note_broker(node.config, used)


def pytest_terminal_summary(terminalreporter, config):
    if used := config.stash.get(BROKER_USED, None):
        terminalreporter.write_line(f"Kafka: {used}")
