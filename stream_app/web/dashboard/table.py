"""The table of all models: filtered, sorted and cut into pages."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta, Struct

from stream_app.snapshots.summary import Summary
from stream_app.web.dashboard.standing import STALE_SECONDS, Standing, judge, status
from stream_app.web.snapshot_store import SnapshotStore, preferred

PAGE_SIZE = 50
_GRAVITY = {"worse": 16, "sudden": 16, "vanished": 8, "silent": 4, "warnings": 2, "paused": 1}

_SORTS: dict[str, Callable[[Summary, Standing], Any]] = {
    "model": lambda summary, _: summary.model.casefold(),
    "loss": lambda _, own: own.against_baseline,
    "trend": lambda _, own: own.against_usual,
    "records": lambda summary, _: summary.records,
    "age": lambda summary, _: -summary.last_record,
    "warnings": lambda _, own: (
        sum(map(_GRAVITY.__getitem__, own.flags)),
        own.against_baseline or 0,
    ),
}
SORTS = [sign + name for name in _SORTS for sign in ("", "-")]


class Query(Struct):
    search: str = ""
    flag: str | None = None
    sort: Annotated[str, Meta(pattern=f"^({'|'.join(SORTS)})$")] = "model"
    """With a minus, the largest come first."""
    page: Annotated[int, Meta(ge=1)] = 1
    shown: Annotated[list[str], Meta(max_length=PAGE_SIZE)] = []
    """The rows that the browser has, which it keeps in place whatever their rank is now."""


class Standings:
    """Judges each snapshot once, since a table of 10,000 models is asked for every second."""

    def __init__(self) -> None:
        self._judged: dict[tuple[str, int, float], Standing] = {}

    def of(self, models: dict[str, Summary], now: float) -> dict[str, Standing]:
        earlier, self._judged, found = self._judged, {}, {}
        for name, summary in models.items():
            key = name, summary.version, summary.received
            self._judged[key] = own = earlier.get(key) or judge(summary)
            found[name] = own.at_age(now - summary.received)
        return found


def table_view(store: SnapshotStore, standings: Standings, query: Query) -> dict[str, Any]:
    now, search = time.time(), query.search.casefold()
    models = {name: preferred(trees) for name, trees in store.models.items()}
    judged = standings.of(models, now)
    found = {name: own for name, own in judged.items() if search in name.casefold()}
    key, sign = _SORTS[query.sort.lstrip("-")], query.sort.startswith("-")
    keys = {
        name: key(models[name], own)
        for name, own in found.items()
        if query.flag is None or query.flag in own.flags
    }
    names = sorted(keys)
    ranked = sorted((x for x in names if keys[x] is not None), key=keys.__getitem__, reverse=sign)
    ranked += (name for name in names if keys[name] is None)
    page = min(query.page, max(len(ranked) - 1, 0) // PAGE_SIZE + 1)
    order = ranked[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    flags = Counter(flag for own in found.values() for flag in own.flags)
    return {
        "status": status(store, max(models.values(), key=lambda x: x.received, default=None)),
        "counts": {"all": len(found), **flags},
        "matches": len(ranked),
        "page": page,
        "page_size": PAGE_SIZE,
        "order": order,
        "rows": [
            _row(models[x], judged[x], now)
            for x in dict.fromkeys(order + query.shown)
            if x in models
        ],
    }


def _row(summary: Summary, own: Standing, now: float) -> dict[str, Any]:
    return {
        "model": summary.model,
        "targets": summary.targets,
        "loss": own.against_baseline,
        "trend": own.against_usual,
        "records": summary.records,
        "time": summary.time,
        "age": now - summary.last_record,
        "stale": now - summary.received > STALE_SECONDS,
        "flags": own.flags,
        "notes": own.notes,
    }
