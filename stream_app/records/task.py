"""The task and the class that a target's value stands for."""

from typing import Literal

from stream_app.records.batch import Field
from stream_app.records.limits import RecordError, shown
from stream_app.records.values import MISSING_MARKERS

Task = Literal["regression", "classification"]
Class = bool | int | float | str
RowTargets = dict[Field, float | str]
"""One row's targets, as `SparseTable.row` gives them."""


def class_of(field: Field, value: float | str) -> Class:
    """The class that a target's value names, in the type that it was written in."""
    if isinstance(value, str):
        return value
    if field.kind == "boolean":
        return bool(value)
    return int(value) if value.is_integer() and abs(value) <= 2**53 else value


def task_for(targets: RowTargets, task: Task | None) -> Task:
    """The task of a model that learns this row. Raises RecordError if the model cannot."""
    if task == "classification":
        return task
    others = sorted((f, v) for f, v in targets.items() if f.kind != "number")
    if not others:
        return "regression"
    if task is None and (classes := [f for f, value in others if value not in MISSING_MARKERS]):
        if numbers := sorted(field for field in targets if field.kind == "number"):
            raise RecordError(
                f"The target {shown(numbers[0].name)} is a number and {shown(classes[0].name)} a "
                "class, but a model has one task: learn two models, or use --task classification.",
                "bad_target",
            )
        return "classification"
    field, value = others[0]
    about = f"The target {shown(field.name)} is {shown(class_of(field, value))}"
    if value in MISSING_MARKERS:
        raise RecordError(f"{about}, which stands for a missing value.", "no_target")
    raise RecordError(f"{about}, but the model is a regression and needs a number.", "bad_target")
