"""What river and scikit-learn expect of an estimator, given without depending on either."""

import copy
import dataclasses
from collections.abc import Collection
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar, Self

from stream_app.errors import InputError
from stream_app.learner.settings import LearnerSettings
from stream_app.snapshots.format import Task

_SETTINGS = [field.name for field in dataclasses.fields(LearnerSettings) if field.name != "boost"]


def _introduce_to_river(estimator: Any, role: str) -> None:
    """River's metrics and pipelines tell a model's kind by `isinstance`."""
    if find_spec("river"):
        getattr(import_module("river.base"), role).register(estimator)


class Conventional:
    """The parameters are those of `LearnerSettings`, and the features to read as categories."""

    task: ClassVar[Task]
    boost: ClassVar[bool] = False
    _supervised = _multiclass = True

    def __init__(
        self,
        grace_period: int = LearnerSettings.grace_period,
        delta: float = LearnerSettings.delta,
        tie_threshold: float = LearnerSettings.tie_threshold,
        max_depth: int | None = None,
        memory_budget: int = LearnerSettings.memory_budget,
        textbook: bool = False,
        categorical: Collection[str] = (),
        quantile: float | None = None,
    ) -> None:
        self.grace_period, self.delta, self.tie_threshold = grace_period, delta, tie_threshold
        self.max_depth, self.memory_budget, self.textbook = max_depth, memory_budget, textbook
        self.categorical, self.quantile = categorical, quantile
        _introduce_to_river(type(self), "Regressor" if self.task == "regression" else "Classifier")
        self._reset()

    def _reset(self) -> None:
        """Forget everything, and take the parameters as they are now."""
        raise NotImplementedError

    def _settings(self) -> LearnerSettings:
        values = {name: getattr(self, name) for name in (*_SETTINGS, "boost")}
        # A search hands over NumPy's numbers, which a stored model cannot hold.
        plain = {
            name: getattr(value, "item", lambda v=value: v)() for name, value in values.items()
        }
        return LearnerSettings(
            **{name: value for name, value in plain.items() if value is not None}
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*_SETTINGS, "categorical")}

    _get_params = get_params

    def set_params(self, **params: Any) -> Self:
        """The tree starts afresh."""
        for name in params.keys() - self.get_params().keys():
            raise InputError(f"{type(self).__name__} has no parameter {name!r}.")
        vars(self).update(params)
        self._reset()
        return self

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        if include_attributes and not new_params:
            return copy.deepcopy(self)
        return type(self)(**self.get_params() | (new_params or {}))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        regresses = self.task == "regression"
        return Tags(
            estimator_type="regressor" if regresses else "classifier",
            target_tags=TargetTags(required=True, multi_output=True),
            regressor_tags=RegressorTags() if regresses else None,
            classifier_tags=None if regresses else ClassifierTags(),
            input_tags=InputTags(allow_nan=True, categorical=True, string=True, dict=True),
            requires_fit=False,
        )

    def __repr__(self) -> str:
        defaults = type(self)().get_params()
        changed = (f"{k}={v!r}" for k, v in self.get_params().items() if v != defaults[k])
        return f"{type(self).__name__}({', '.join(changed)})"
