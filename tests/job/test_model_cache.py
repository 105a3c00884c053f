import asyncio
from types import SimpleNamespace

from stream_app.job.shards import model_cache
from stream_app.job.shards.model_cache import OVERHEAD_BYTES, ModelCache


class Model:
    def __init__(self):
        self.managed, self.memory, self.used_at, self.gap = None, 0, 0.0, 0.0


class Owner:
    async def unload(self, models):
        for model in models:
            model.managed = None


def loads(monkeypatch, visits, room):
    """Whether each visit found its model unloaded."""
    owner, cache, found = Owner(), ModelCache(room * OVERHEAD_BYTES), []
    for now, model in enumerate(visits):
        monkeypatch.setattr(model_cache, "time", SimpleNamespace(monotonic=lambda now=now: now))
        found.append(model.managed is None)
        model.managed = "loaded"
        model.used_at, model.gap = now, now - model.used_at
        if cache.note_use(model, owner):
            asyncio.run(cache.make_room())
        assert cache.size <= cache.limit
    return found


def test_models_that_take_turns_and_nearly_fit_mostly_stay_loaded(monkeypatch):
    models = [Model() for _ in range(100)]
    assert sum(loads(monkeypatch, models * 6, room=80)[-200:]) <= 60


def test_models_that_fell_silent_make_way_for_busy_ones(monkeypatch):
    old, new = ([Model() for _ in range(50)] for _ in range(2))
    assert not any(loads(monkeypatch, old * 3 + new * 8, room=60)[-100:])
