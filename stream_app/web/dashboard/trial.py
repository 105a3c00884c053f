"""What a model's learners say to the record in the form."""

from typing import Any, NamedTuple

import msgspec

from stream_app.records.limits import shown
from stream_app.records.one_record import type_feature
from stream_app.snapshots.answers import Answer
from stream_app.snapshots.explanation import Explanation
from stream_app.snapshots.outline import spell_class, spell_number, spell_share
from stream_app.snapshots.snapshot import Snapshot
from stream_app.web.dashboard.versions import Trees, versions_of

MOST_CONTRIBUTIONS = 6


class _Reply(NamedTuple):
    """One learner's, for all of its targets."""

    snapshot: Snapshot
    answer: Answer
    why: Explanation

    def of(self, by_target: Any, target: str | None) -> Any:
        if target not in self.snapshot.targets or by_target is None:
            return None
        return by_target.get(target) if len(self.snapshot.targets) > 1 else by_target

    def words(self, target: str | None) -> str | None:
        prediction, _, shares = (self.of(part, target) for part in self.answer)
        if prediction is None:
            return None
        if shares is None:
            return spell_number(prediction)
        return f"{spell_class(prediction)} ({spell_share(shares[prediction])})"


def trial_view(trees: Trees, target: str | None, typed: dict[str, str]) -> dict[str, Any]:
    snapshot = trees[0].snapshot
    categories = snapshot.document.categories()
    record = {
        name: _value(text, categories.get(name)) for name, text in typed.items() if text.strip()
    }
    main, *_ = replies = [_reply(tree.snapshot, record) for tree in trees]
    prediction, interval, shares = (main.of(part, target) for part in main.answer)
    likeliest = sorted((shares or {}).items(), key=lambda item: -item[1])
    return {
        "versions": versions_of(trees),
        "target": target,
        "notes": _notes(snapshot, record, categories),
        "learners": [
            {"learner": x.snapshot.learner, "words": x.words(target), "path": x.why.path}
            for x in replies
        ],
        "interval": interval,
        "probabilities": shares and [(spell_class(label), share) for label, share in likeliest],
        "label": shares and spell_class(prediction),
        "base": main.of(main.why.base, target),
        "contributions": _largest(main.of(main.why.contributions, target) or {}),
        "other_targets": [(x, main.words(x)) for x in snapshot.targets if x != target],
    }


def _value(text: str, categories: set[str] | None) -> Any:
    """Spaces around it are a slip, unless a known category has them. A list is typed as JSON."""
    if text in (categories or ()):
        return text
    try:
        return msgspec.json.decode(text, type=list)
    except (msgspec.DecodeError, RecursionError):
        return text.strip()


def _reply(snapshot: Snapshot, record: dict[str, Any]) -> _Reply:
    unread = snapshot.unread(record)
    usable = {name: value for name, value in record.items() if name not in unread}
    return _Reply(snapshot, snapshot.answer_one(usable), snapshot.explain(usable))


def _notes(
    snapshot: Snapshot, record: dict[str, Any], categories: dict[str, set[str]]
) -> list[tuple[str, str]]:
    """By field, why its value does not count as the user may think."""
    features = set(snapshot.features)  # the form also has fields that only another learner reads
    own = {name: value for name, value in record.items() if name in features}
    notes = snapshot.unread(own)
    for name, text in own.items():
        if name in notes or not isinstance(text, str):
            continue
        value = type_feature(name, text, snapshot.reading)
        if value is None or (isinstance(value, str) and name not in categories):
            notes[name] = f"{shown(name)} is read as missing."
        elif isinstance(value, str) and value not in categories[name]:
            notes[name] = f"{shown(name)} is read as a category that the model does not know."
    return list(notes.items())


def _largest(parts: dict[str, float]) -> list[tuple[str, float]]:
    """The rest are summed, so that what is shown still adds up."""
    ranked = [(name, part) for name, part in parts.items() if part]
    if len(ranked) <= MOST_CONTRIBUTIONS:
        return ranked
    rest = ranked[MOST_CONTRIBUTIONS - 1 :]
    return [*ranked[: MOST_CONTRIBUTIONS - 1], (f"{len(rest)} others", sum(x for _, x in rest))]
