"""The rights that each command needs. `check` reads this, and the tests grant nothing more."""

from stream_app.cluster.connection import Role

READ, WRITE = frozenset({"READ"}), frozenset({"WRITE"})

TOPIC_RIGHTS: dict[str, dict[Role, frozenset[str]]] = {
    "worker": {
        "records": READ,
        "blocks": READ | WRITE,
        "models-changelog": READ | WRITE,
        "identity": READ | WRITE,
        "history": READ | WRITE,
        "restore-points": WRITE,
        "snapshots": READ | WRITE,
        "predictions": WRITE,
        "dead-letters": WRITE,
    },
    "rebuild": {
        "blocks": READ,
        "windows": READ | WRITE,
        "identity": READ,
        "snapshots": READ | WRITE,
    },
    "serve": {"snapshots": READ},
    "watch": {"snapshots": READ},
    "show": {"snapshots": READ},
    "send": {"records": WRITE},
    "models": {"snapshots": READ, "blocks": WRITE, "history": READ, "restore-points": READ},
}

GROUPS = {"worker": "{app_id}", "rebuild": "{app_id}.rebuild"}
"""The consumer groups on which commands need READ."""
