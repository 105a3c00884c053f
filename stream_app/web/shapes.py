"""The API's answers. The OpenAPI document is made from these."""

from typing import Any, Literal

from msgspec import Struct

from stream_app.snapshots.format import Task


class Tree(Struct):
    version: int
    records: int
    nodes: int


class Model(Struct):
    """`error` is the recent MAE or error rate, and `baseline` the same for a naive guess."""

    model: str
    task: Task
    targets: list[str]
    error: float | None
    baseline: float | None
    trees: dict[Literal["stream", "id3"], Tree]


class Prediction(Struct, omit_defaults=True):
    """With several targets, all but `version` are objects by target."""

    prediction: Any
    version: int
    interval: Any = None
    probabilities: Any = None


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
