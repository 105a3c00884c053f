from types import SimpleNamespace

import pytest

from stream_app.job import pace


@pytest.mark.parametrize(("work", "due"), [(0.1, 10), (3, 30), (20, 80), (100, 200)])
def test_checkpoints_get_rarer_as_they_get_dearer(work, due, monkeypatch):
    clock = SimpleNamespace(now=work, monotonic=lambda: clock.now)
    monkeypatch.setattr(pace, "time", clock)
    timer = pace.Timer(interval=10, share=0.1)
    timer.restart(began=0)
    clock.now = due - 0.1
    assert not timer.is_due
    clock.now = due + 0.1
    assert timer.is_due
