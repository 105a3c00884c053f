import time

import pytest

from stream_app.job.runtime import progress


@pytest.fixture
def wait(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(progress, "_waits", {})

    def wait(seconds):
        clock[0] += seconds

    return wait


def test_only_a_failure_that_goes_on_is_an_obstacle(wait):
    progress.note_waiting("once", "One failure.")
    progress.note_waiting("read", "No leader.")
    wait(10)
    assert progress.obstacle() is None
    progress.note_waiting("read", "Still no leader.")
    assert progress.obstacle() == "Still no leader."
    progress.note_done("read")
    assert progress.obstacle() is None


def test_an_agent_that_waits_for_kafka_does_not_hang_and_a_silent_one_does(wait):
    with progress.watching("learn"):
        for _ in range(20):
            wait(15)
            progress.note_waiting("write", "Kafka is down.")
        assert progress.hang(120) is None
        wait(121)
        assert "learn agent" in progress.hang(120)
    assert progress.hang(120) is None
