"""What river and scikit-learn expect of an estimator, given without depending on either."""

import copy
import dataclasses
import inspect
from collections.abc import Collection, Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from stream_app.errors import InputError
from stream_app.learner.settings import LearnerSettings
from stream_app.snapshots.format import Task

SETTINGS = [field.name for field in dataclasses.fields(LearnerSettings) if field.name != "boost"]


def _introduce_to_river(estimator: Any, role: str) -> None:
    """River's metrics and pipelines tell a model's kind by `isinstance`."""
    if find_spec("river"):
        getattr(import_module("river.base"), role).register(estimator)


class Conventional:
    """The parameters are those of `LearnerSettings`, and how features are read."""

    task: ClassVar[Task]
    boost: ClassVar[bool] = False
    _supervised = _multiclass = True
    _is_stochastic = False
    _mutable_attributes: frozenset[str] = frozenset()

    def __init__(
        self,
        grace_period: int = LearnerSettings.grace_period,
        delta: float = LearnerSettings.delta,
        tie_threshold: float = LearnerSettings.tie_threshold,
        max_depth: int | None = None,
        memory_budget: int = LearnerSettings.memory_budget,
        textbook: bool = False,
        categorical: Collection[str | int] = (),
        quantile: float | None = None,
        timestamp: Collection[str | int] = (),
        time_zone: Any = None,
    ) -> None:
        self.grace_period, self.delta, self.tie_threshold = grace_period, delta, tie_threshold
        self.max_depth, self.memory_budget, self.textbook = max_depth, memory_budget, textbook
        self.categorical, self.quantile = categorical, quantile
        self.timestamp, self.time_zone = timestamp, time_zone
        _introduce_to_river(type(self), "Regressor" if self.task == "regression" else "Classifier")
        self._reset()

    def _reset(self) -> None:
        """Forget everything, and take the parameters as they are now."""
        raise NotImplementedError

    def _settings(self) -> LearnerSettings:
        """A search hands over NumPy's numbers, and people write 1e6 for an integer."""
        values = {name: getattr(self, name) for name in (*SETTINGS, "boost")}
        plain = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in values.items()
            if value is not None
        }
        try:
            return msgspec.convert(plain, LearnerSettings, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(str(error).replace(" - at `$.", " for `")) from None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _DEFAULTS}

    _get_params = get_params

    def set_params(self, **params: Any) -> Self:
        """The model starts afresh. If a parameter is refused, nothing changes."""
        for name in params.keys() - self.get_params().keys():
            raise InputError(f"{type(self).__name__} has no parameter {name!r}.")
        type(self)(**self.get_params() | params)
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
            input_tags=InputTags(
                allow_nan=True, sparse=True, categorical=True, string=True, dict=True
            ),
            requires_fit=False,
        )

    def mutate(self, new_attrs: dict[str, Any]) -> None:
        for name in new_attrs:
            raise InputError(f"{name!r} cannot change while a model learns. Use `clone`.")

    @property
    def _tags(self) -> set[str]:
        return set()

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}

    def _unit_test_skips(self) -> set[str]:
        return set()

    @property
    def _raw_memory_usage(self) -> int:
        raise NotImplementedError

    @property
    def _memory_usage(self) -> str:
        return import_module("river.utils.pretty").humanize_bytes(self._raw_memory_usage)

    def __repr__(self) -> str:
        given = self.get_params().items()
        changed = (f"{k}={v!r}" for k, v in given if repr(v) != repr(_DEFAULTS[k]))
        return f"{type(self).__name__}({', '.join(changed)})"


_DEFAULTS = {name: p.default for name, p in inspect.signature(Conventional).parameters.items()}
