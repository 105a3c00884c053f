"""The top of a model's page: how well it does, and what has happened to it."""

import time
from collections import defaultdict
from typing import Any

from msgspec.structs import replace

from stream_app.records.batch import Field
from stream_app.records.known_features import source_of
from stream_app.snapshots.answers import typical
from stream_app.snapshots.format import Document
from stream_app.snapshots.health import ModelEvent
from stream_app.snapshots.outline import spell_class, spell_number
from stream_app.snapshots.summary import Summary
from stream_app.web.dashboard.comparisons import comparisons
from stream_app.web.dashboard.standing import judge, loss_in, of_target, recent_loss
from stream_app.web.dashboard.versions import Trees, versions_of

MOST_FEATURES = 200


def choose_target(trees: Trees, wanted: str | None) -> str | None:
    targets = trees[0].targets
    return wanted if wanted in targets else next(iter(targets), None)


def classes_of(trees: Trees, target: str | None) -> list[str]:
    """One list for all learners, the commonest first."""
    shares: dict[str, float] = {}
    for document in (tree.snapshot.document for tree in trees):
        if outputs := document.outputs_by_target().get(target or ""):
            for output, share in zip(outputs, typical(document, 0, outputs), strict=True):
                if (label := document.outputs[output].label) is not None:
                    shares.setdefault(spell_class(label), share)
    return sorted(shares, key=lambda name: (-shares[name], name))


def importances(document: Document) -> dict[str, float]:
    """By the record's own field, the largest first."""
    shares: dict[str, float] = defaultdict(float)
    for source in document.inputs:
        shares[source_of(Field(source.name, source.kind))[0]] += source.importance
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def overview(trees: Trees, target: str | None) -> dict[str, Any]:
    main = trees[0]
    own, loss = judge(main).at_age(time.time() - main.received), recent_loss(main, target)
    overall = loss_in(main.snapshot.metrics, target, main.quantile)
    is_sudden = "sudden" in own.flags and main.health and main.health.target == target
    return {
        "model": main.model,
        "versions": versions_of(trees),
        "version": main.version,
        "task": main.task,
        "target": target,
        "targets": main.targets,
        "classes": sorted(classes_of(trees, target)),
        "quantile": main.quantile,
        "time": main.time,
        "times": _times(main.snapshot.document),
        "expired": main.expired,
        "flags": own.flags,
        "notes": list(dict.fromkeys([*own.notes, *(x for tree in trees for x in tree.warnings)])),
        "loss": loss and loss._asdict() | {"ratio": loss.ratio},
        "rise": own.against_usual if is_sudden else None,
        "overall_ratio": overall and overall.ratio,
        "score": of_target(main.score, target),
        "learners": [_history(tree) for tree in trees],
        "comparisons": comparisons(trees, target),
        "events": _events(main.snapshot.document),
        "features": _features(main),
        "calibration": _calibration(trees),
    }


def _calibration(trees: Trees) -> dict[str, Any] | None:
    """Of the first learner that has one."""
    for tree in trees:
        if (health := tree.health) and health.calibration:
            about = {"learner": tree.learner, "target": health.target, "label": health.label}
            return {"bins": health.calibration, **about}
    return None


def _history(tree: Summary) -> dict[str, Any]:
    history = tree.snapshot.metrics.history or []
    return {"learner": tree.learner, "records": tree.records, "history": history}


def _times(document: Document) -> list[tuple[int, str]]:
    """Counts of records, each with the time of that record."""
    return [*document.times, (document.records, document.time)] if document.time else []


def _events(document: Document) -> list[ModelEvent]:
    """A drift says where it was. A snapshot from before there were events has only its drifts."""
    drifts = {
        drift.records: f"{drift.where or 'The whole tree'}: regrown from newer records, "
        f"error {spell_number(drift.error_before)} → {spell_number(drift.error_after)}."
        for drift in document.drifts
    }
    return [
        replace(event, text=drifts.get(event.records, event.text))
        if event.kind == "drift"
        else event
        for event in document.events or [ModelEvent("drift", records, "") for records in drifts]
    ]


def _features(main: Summary) -> list[dict[str, Any]]:
    """Those that have vanished first, and then the most important."""
    shares = importances(main.snapshot.document)
    health = {feature.name: feature for feature in main.health.features} if main.health else {}
    vanished = [name for name, own in health.items() if own.has_vanished]
    return [
        {
            "name": name,
            "importance": shares.get(name, 0.0),
            "health": health.get(name),
            "vanished": name in vanished,
            "shifted": name in health and health[name].has_shifted,
        }
        for name in list(dict.fromkeys([*vanished, *shares]))[:MOST_FEATURES]
    ]
