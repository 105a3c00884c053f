"""The API's answers. The OpenAPI document is made from these."""

from typing import Any

from msgspec import Struct

from stream_app.snapshots.format import Learner, Score, Task


class TreeSize(Struct):
    version: int
    records: int
    nodes: int


class Model(Struct):
    """`score` is over recent records. `error` repeats its MAE or error rate, with `baseline`."""

    model: str
    task: Task
    targets: list[str]
    quantile: float | None
    score: Score
    error: float | None
    baseline: float | None
    trees: dict[Learner, TreeSize]


class Prediction(Struct, omit_defaults=True):
    """With several targets, all but `version` and `unread` are objects by target.

    `unread` names the fields that are no feature or whose value does not suit, and says why.
    """

    prediction: Any
    version: int
    interval: Any = None
    probabilities: Any = None
    unread: dict[str, str] = {}


class ExplainedPrediction(Prediction, kw_only=True):
    """`base` plus the `contributions` is the prediction, or the probability of its class."""

    conditions: list[str]
    path: list[int]
    base: Any
    contributions: dict[str, Any]


class Status(Struct):
    """`ready` turns true once the topic has been read, and stays true while Kafka is down."""

    ready: bool
    connected: bool
    models: int


class Problem(Struct):
    error: str


class RefusedError(Exception):
    """Is answered as a `Problem`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
