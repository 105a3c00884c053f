"""The model that a rollback or a load brings."""

from collections.abc import Mapping, Sequence

from stream_app.errors import InputError
from stream_app.job.shards.handles import RefusedError
from stream_app.models.stream import StreamModel
from stream_app.models.warnings import listed
from stream_app.records.spec import FeatureSpec
from stream_app.records.task import Task
from stream_app.snapshots.reading import misreading


def open_replacement(
    name: str,
    parts: Mapping[str, bytes],
    targets: Sequence[str],
    task: Task | None,
    reading: FeatureSpec | None,
) -> StreamModel:
    """Refuses a model that records with these `targets` and `task` would start afresh.

    With the workers' `reading`, it also refuses one that learned its features in another way.
    """
    try:
        model = StreamModel.load(parts, name)
    except InputError as error:
        raise RefusedError(str(error)) from None
    prefixes = tuple(f"{target}." for target in targets)  # a target can be an object of several
    if targets and not any(f"{own}.".startswith(prefixes) for own in model.targets):
        raise RefusedError(
            f"It predicts {listed(model.targets)}, but the workers' --target is {listed(targets)}."
        )
    if task not in (None, model.task):
        raise RefusedError(f"It is a {model.task}, but the workers' --task is {task}.")
    if reading and (why := misreading(model.snapshot().document, reading)):
        raise RefusedError(f"The workers would misread its features: {why}.")
    return model
