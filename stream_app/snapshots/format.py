"""A snapshot as it is written: the structure of its JSON.

A tree gives one score per *output*. A regression has an output per target, and a classification
has one per class of each target. Every list of floats below that has no other note has one entry
per output. For a record:

1. Walk from the root until a leaf, or until an inner node has no branch for the record.
2. That node's score is `value` plus, for each term whose input is present, `slope * (x - center)`
   with x clipped to the input's `low` and `high`. Clip the sum to the node's `low` and `high`.
3. Add the `effects` of the record's categories, `slopes * x` for its inputs that have `slopes`,
   with x clipped to their `limit`, and the output's `offset`.
   Clip that to the output's `low` and `high`.
4. Add the shift that the output's `calibration` has at that score, and clip again. This is the
   final score.
5. Regression: the final score is the prediction. The 90% interval reaches the node's `margin`,
   times the calibration's `below` or `above`, to each side; the inputs that the record lacks
   widen it by their `margin`. From format 2 on, its ends are clipped to the output's limits.
   Classification: each target's class is its first highest final score. The probabilities are
   softmax(`sharpness` * scores) over its classes or, without `sharpness`, the scores themselves.

A boosted model has one more step between 4 and 5, which `Boosting` describes.
"""

import math
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import astuple, replace

from stream_app.records.batch import Kind
from stream_app.records.spec import FeatureSpec
from stream_app.records.task import Class as Class
from stream_app.records.task import Task as Task
from stream_app.snapshots.health import Health, ModelEvent

FORMAT = 3
"""The newest format that this release reads."""
SIZE_LIMIT = 950_000
"""Bytes of JSON in a published snapshot. Kafka's clients stop at a million by default."""

Learner = Literal["stream", "boosted", "id3"]
LEARNERS: tuple[Learner, ...] = get_args(Learner)
MISSING_BIN, OTHER_BIN = 0, 63
LEAST_PROBABILITY = 1e-6
"""A probability counts as at least this wherever its logarithm is taken."""


class Input(Struct, omit_defaults=True):
    """One kind of value read from one feature."""

    name: str
    kind: Kind
    low: float | None = None
    high: float | None = None
    effects: dict[str, list[float]] | None = None
    importance: float = 0.0
    """Its share of what the model explains; the shares add up to 1."""
    margin: list[float] | None = None
    """What a record that lacks this input adds to each side of its interval, in quadrature."""
    slopes: list[float] | None = None
    limit: float | None = None
    """A sparse number adds `slopes` times its value, which is clipped to this size."""

    def limited(self, value: float) -> float:
        limit = self.limit or 0.0
        return min(max(value, -limit), limit)


class Calibration(Struct, omit_defaults=True):
    """Curves over the score: straight between the knots, and flat beyond the outer ones."""

    knots: list[float]
    """Strictly rising scores."""
    shifts: list[float]
    """Added to the score."""
    below: list[float] | None = None
    above: list[float] | None = None
    """How far a regression's interval reaches from the prediction, in margins of its node."""


class Output(Struct, omit_defaults=True):
    target: str
    label: Class | None = None
    offset: float = 0.0
    low: float | None = None
    high: float | None = None
    calibration: Calibration | None = None


def limits(bounded: Input | Output) -> tuple[float, float]:
    """Its `low` and `high`, infinite where it has none."""
    low, high = bounded.low, bounded.high
    return -math.inf if low is None else low, math.inf if high is None else high


class Node(Struct, omit_defaults=True):
    """A leaf, or an inner node if it has a `feature`. Children come after their parent."""

    records: float
    """The weight of the records that reached it."""
    value: list[float]
    margin: list[float] | None = None

    feature: str | None = None
    input: int | None = None
    cuts: list[float] | None = None
    """Rising. Child i takes numbers up to and including cut i; the last child takes the rest."""
    groups: list[list[str]] | None = None
    """Child i takes the categories of group i."""
    children: list[int] | None = None
    other: int | None = None
    """The node that takes a category in no group."""
    missing: int | None = None
    """The node that takes a missing value: one of the above, or a node of its own."""

    terms: list[int] | None = None
    """The inputs of the leaf's linear model."""
    centers: list[float] | None = None
    """One per term."""
    slopes: list[list[float]] | None = None
    """A list per output, with one entry per term."""
    low: list[float] | None = None
    high: list[float] | None = None

    mean: list[float] | None = None
    """Its records' mean target, or their share of each class, if that is not `value`."""

    def below(self) -> list[int]:
        """The nodes directly below this one, each once."""
        found = dict.fromkeys([*(self.children or []), self.other, self.missing])
        return [index for index in found if index is not None]

    def can_end(self) -> bool:
        """Whether it is a leaf, or lacks a branch for some record."""
        return self.missing is None or (self.groups is not None and self.other is None)

    def routes(self) -> dict[str, int]:
        """The child for each category that is in a group."""
        groups = zip(self.groups or [], self.children or [], strict=False)
        return {category: child for group, child in groups for category in group}

    def linear_terms(self, output: int) -> list[tuple[int, float, float]]:
        """Each term's input, slope and center, for one output."""
        slopes = self.slopes[output] if self.slopes and self.terms else []
        return list(zip(self.terms or [], slopes, self.centers or [], strict=True))

    def limits(self, output: int) -> tuple[float, float]:
        low, high = self.low, self.high
        return low[output] if low else -math.inf, high[output] if high else math.inf


class Column(Struct, omit_defaults=True):
    """Maps an input's value to a bin from 0 to 63. A missing value has bin 0."""

    input: int
    cuts: list[float] | None = None
    """At most 62, rising. A number's bin is 1 plus the number of cuts that it is above."""
    categories: list[str] | None = None
    """At most 62. A category's bin is 1 plus its position, or 63 if it is not listed."""


class Mix(Struct, omit_defaults=True):
    """How one output combines the stream tree with the boosted trees."""

    weight: float
    bias: float
    scale: float
    values: int | None = None
    """Which of a node's values is this output's. Without it, the trees add nothing."""
    calibration: Calibration | None = None


class Boosting(Struct):
    """Gradient-boosted trees that adjust the stream tree's answers.

    An output's score is `weight * s + bias + scale * (the sum of its leaves' values)`, clipped to
    the output's limits and then calibrated by its mix. `s` is the stream tree's final score or,
    for a class, the logarithm of its probability.

    From node i a record goes to `left[i] + (mask[i] >> bin & 1)`, by its bin in `column[i]`.
    Children come after their parent. A leaf has `left[i] == i` and a mask of 0.
    """

    columns: list[Column]
    mixes: list[Mix]
    """One per output."""
    roots: list[int]
    width: int
    """Values per node."""
    column: bytes
    left: bytes
    mask: bytes
    values: bytes
    """These four are little-endian arrays by node: u16, u16, u64, and f32 (nodes, width)."""


class Score(Struct, omit_defaults=True):
    """Weighted error on records that were predicted before they were learned."""

    records: int = 0
    mae: float | None = None
    error_rate: float | None = None
    baseline: float | None = None
    """The same error for the running median, or for the most frequent class."""
    last_value_baseline: float | None = None
    """The same error for repeating the previous target."""
    rmse: float | None = None
    rmse_baseline: float | None = None
    """For the running mean."""
    bias: float | None = None
    """The mean of the prediction less the target."""
    coverage: float | None = None
    """The share of targets inside the 90% interval."""
    log_loss: float | None = None
    log_loss_baseline: float | None = None
    """For the classes' running shares."""
    auc: float | None = None
    """With more than two classes, the mean of each one's against the rest."""
    targets: "dict[str, Score] | None" = None
    """Each target's own score. The figures above are their average."""


class Metrics(Score, omit_defaults=True):
    """The score over all records, and over parts of them."""

    recent: Score | None = None
    published: Score | None = None
    """How the previous published snapshot did on a sample of the records that followed it."""
    history: list[Score] | None = None
    """Consecutive stretches of the stream; each one's `records` is where it ends."""
    expired: int = 0
    """Records that stopped waiting for their label."""

    def latest(self) -> Score:
        """The recent score, or else the overall one."""
        return self.recent or Score(*astuple(self)[: len(Score.__struct_fields__)])


class Drift(Struct):
    """A subtree that was replaced by one grown from newer records."""

    records: int
    where: str
    """The conditions that lead to it, in words; empty for the whole tree."""
    error_before: float
    error_after: float


class Document(Struct, kw_only=True):
    format: int = 1
    """The lowest that predicts rightly from this document. It follows from the other fields."""
    model: str
    model_field: str | None = None
    """The column that named the model of each row, if it was learned from a file."""
    learner: Learner
    task: Task
    targets: list[str]
    version: int
    records: int
    metrics: Metrics
    warnings: list[str] = []
    drifts: list[Drift] = []
    time: str | None = None
    """Of the last record learned, as `health.spell_time` writes it."""
    times: list[tuple[int, str]] = []
    """The records and the time at which each stretch of the metrics' history ends."""
    paused: bool = False
    events: list[ModelEvent] = []
    """The latest few, oldest first."""
    health: Health | None = None
    quantile: float | None = None
    """What a regression predicts, if not the mean."""
    sharpness: float | None = None
    reading: FeatureSpec | None = None
    """How values become inputs, where that is not as in format 2."""
    inputs: list[Input]
    outputs: list[Output]
    nodes: list[Node]
    boosting: Boosting | None = None

    def __post_init__(self) -> None:
        calibrates = any(output.calibration for output in self.outputs)
        if calibrates or self.boosting or any(source.margin for source in self.inputs):
            self.format = max(self.format, 2)
        if self.reading is not None or any(source.slopes for source in self.inputs):
            self.format = max(self.format, 3)

    def outputs_by_target(self) -> dict[str, list[int]]:
        """The indices of each target's outputs, for the targets that have any."""
        found: dict[str, list[int]] = {target: [] for target in self.targets}
        for index, output in enumerate(self.outputs):
            found[output.target].append(index)
        return {target: indices for target, indices in found.items() if indices}

    def final_outputs(self) -> list[Output]:
        """The outputs, each with the calibration that comes last: in a boosted model, its mix's."""
        if self.boosting is None:
            return self.outputs
        mixes = zip(self.outputs, self.boosting.mixes, strict=True)
        return [replace(output, calibration=mix.calibration) for output, mix in mixes]

    def answers_are_constant(self) -> bool:
        """Whether a node's `value` is the score of every record that ends there, as in ID3."""
        return not (
            self.boosting
            or any(node.terms or node.low or node.high for node in self.nodes)
            or any(source.effects or source.slopes for source in self.inputs)
            or any(o.offset or o.low is not None or o.high is not None for o in self.outputs)
            or any(output.calibration for output in self.outputs)
        )

    def categories(self) -> dict[str, set[str]]:
        """The categories that the tree knows, by feature."""
        found = {x.name: set(x.effects or ()) for x in self.inputs if x.kind == "category"}
        for node in self.nodes:
            if node.feature is not None and node.groups:
                found[node.feature].update(*node.groups)
        for column in self.boosting.columns if self.boosting else ():
            if column.categories:
                found[self.inputs[column.input].name].update(column.categories)
        return found
