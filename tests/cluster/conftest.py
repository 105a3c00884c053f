import json

import psutil
import pytest

from stream_app.cluster.clients import open_producer
from stream_app.cluster.topics import ensure_topics


def leaf_snapshot(model="default", version=1, learner="stream"):
    document = {
        "format": 1,
        "model": model,
        "learner": learner,
        "task": "regression",
        "targets": ["minutes"],
        "version": version,
        "records": version,
        "metrics": {},
        "inputs": [],
        "outputs": [{"target": "minutes"}],
        "nodes": [{"records": version, "value": [14.5]}],
    }
    return json.dumps(document).encode()


@pytest.fixture
def ended():
    """Whether a process has ended. In a container, nothing may be there to reap an orphan."""

    def check(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return check


@pytest.fixture
def publish():
    """Writes to the snapshots topic. In (key, value), a number stands for that version's tree."""

    def write(connection, *messages):
        topic = ensure_topics(connection, ["snapshots"], 1)["snapshots"].name
        with open_producer(connection) as producer:
            for key, value in messages:
                if isinstance(value, int):
                    learner, _, model = key.partition("/")
                    value = leaf_snapshot(model, value, learner)
                producer.send(topic, value, key.encode()).get()

    return write
