"""A snapshot packed into the kernel's arrays, to predict many records at once."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from stream_app.records.batch import Field, SparseTable
from stream_app.snapshots import kernel
from stream_app.snapshots.answers import Scored
from stream_app.snapshots.calibration import slopes
from stream_app.snapshots.format import Document, Node, Output, limits

Curves = list[tuple[NDArray, NDArray, float, float, int]]


class PackedTree:
    def __init__(self, document: Document) -> None:
        self._inputs = {(source.name, source.kind): i for i, source in enumerate(document.inputs)}
        self._codes: dict[str, float] = {}
        self._width = len(document.outputs)
        nodes, unbounded = document.nodes, [math.inf] * self._width
        self._tree = kernel.TreeArrays(
            *self._pack_splits(nodes),
            self._matrix(node.value for node in nodes),
            self._matrix(node.low or [-bound for bound in unbounded] for node in nodes),
            self._matrix(node.high or unbounded for node in nodes),
            *self._pack_terms(document),
            *self._pack_effects(document),
            np.array(
                [(i, x.limit) for i, x in enumerate(document.inputs) if x.slopes], kernel.SLOPES
            ),
            self._matrix(source.slopes for source in document.inputs if source.slopes),
            np.array([(o.offset, *limits(o)) for o in document.outputs], kernel.OUTPUT),
            np.array([i for i, x in enumerate(document.inputs) if x.margin], kernel.INDEX),
            self._matrix(source.margin for source in document.inputs if source.margin) ** 2,
        )
        self._curves = pack_curves(document.outputs)

    def score_cells(self, cells: SparseTable, intervals: bool) -> Scored:
        rows = kernel.InputRows(
            _read_only(cells.values),
            self._inputs_of(cells.fields),
            np.require(cells.starts, np.int64, ["C", "W"]),
            np.require(cells.columns, np.int32, ["C", "W"]),
            np.array([field.kind == "category" for field in cells.fields], np.bool_),
            np.array(
                [self._codes.get(x, kernel.UNKNOWN_CATEGORY) for x in cells.categories], float
            ),
        )
        return self._score(rows, len(cells), intervals)

    def score_numbers(self, names: list[str], matrix: NDArray, intervals: bool) -> Scored:
        """Typing a table of plain numbers into cells would take longer than predicting it."""
        count, width = matrix.shape
        by_column = matrix.flags.f_contiguous
        rows = kernel.InputRows(
            _read_only(matrix.ravel("F" if by_column else "C")),
            self._inputs_of(Field(name, "number") for name in names),
            row_step=1 if by_column else width,
            field_step=count if by_column else 1,
        )
        return self._score(rows, count, intervals)

    def _score(self, rows: kernel.InputRows, count: int, intervals: bool) -> Scored:
        moving = np.empty(kernel.BLOCK, kernel.INDEX)
        reached, scores = np.empty(count, kernel.INDEX), np.empty((count, self._width))
        variance = np.zeros((count if intervals else 0, self._width))
        kernel.score_rows(self._tree, rows, self._block(), moving, reached, scores, variance)
        return calibrated(reached, scores, variance if intervals else None, self._curves)

    def _block(self) -> NDArray[np.float64]:
        return np.full((len(self._inputs) + 1, kernel.BLOCK), np.nan)

    def _inputs_of(self, fields: Iterable[Field]) -> NDArray[np.uint32]:
        spare = len(self._inputs)
        return np.array([self._inputs.get(field, spare) for field in fields], kernel.INDEX)

    def _matrix(self, rows: Iterable[list[float]]) -> NDArray[np.float64]:
        listed = list(rows)
        return np.array(listed, float).reshape(len(listed), self._width)

    def _code(self, category: str) -> float:
        return self._codes.setdefault(category, float(len(self._codes)))

    def _pack_splits(self, nodes: list[Node]) -> tuple[NDArray, NDArray, NDArray]:
        packed, terms = [], 0
        branches: list[tuple[float, int]] = []
        for node in nodes:
            first = len(branches)
            branches += self._branches(node)
            missing = kernel.STOP if node.missing is None else node.missing
            first_term, terms = terms, terms + len(node.terms or [])
            last = len(branches) - 1
            by_cuts = kernel.ONE_CUT if last - first <= 1 else kernel.CUTS
            split = node.input or 0, by_cuts if node.groups is None else kernel.GROUPS
            packed.append((*split, first, last, missing, first_term, terms, node.input is not None))
        keys, children = zip(*branches, strict=True)
        return (
            np.array(packed, kernel.NODE),
            np.array(keys, float),
            np.array(children, kernel.INDEX),
        )

    def _branches(self, node: Node) -> list[tuple[float, int]]:
        if node.groups is None:
            cuts = [*(node.cuts or []), math.inf]
            return list(zip(cuts, node.children or [kernel.STOP], strict=True))
        known = sorted((self._code(category), child) for category, child in node.routes().items())
        return [*known, (math.inf, kernel.STOP if node.other is None else node.other)]

    def _pack_terms(self, document: Document) -> tuple[NDArray, NDArray]:
        linear = [node for node in document.nodes if node.terms]
        inputs = np.array([term for node in linear for term in node.terms or []], int)
        ranges = np.array([limits(source) for source in document.inputs]).reshape(-1, 2)
        terms = np.empty(len(inputs), kernel.TERM)
        terms["input"], (terms["low"], terms["high"]) = inputs, ranges[inputs].T
        terms["center"] = [center for node in linear for center in node.centers or []]
        by_output = [
            [slope for node in linear if node.slopes for slope in node.slopes[output]]
            for output in range(self._width)
        ]
        return terms, np.array(by_output, float).reshape(self._width, len(terms))

    def _pack_effects(self, document: Document) -> tuple[NDArray, NDArray, NDArray]:
        spans = []
        effects: list[tuple[float, list[float]]] = []
        for index, source in enumerate(document.inputs):
            if source.effects:
                spans.append((index, len(effects), len(effects) + len(source.effects)))
                effects += sorted((self._code(x), effect) for x, effect in source.effects.items())
        keys = np.array([code for code, _ in effects], float)
        return np.array(spans, kernel.EFFECTS), keys, self._matrix(row for _, row in effects)


def pack_curves(outputs: list[Output]) -> Curves:
    """The arguments of `kernel.calibrate` for each output that has a calibration."""
    packed = []
    for index, output in enumerate(outputs):
        if curves := output.calibration:
            points = list(zip(curves.shifts, slopes(curves.knots, curves.shifts), strict=True))
            low, high = map(float, limits(output))
            knots = np.array(curves.knots, float)
            packed.append((knots, np.array(points, kernel.KNOT), low, high, index))
    return packed


def calibrated(
    reached: NDArray, scores: NDArray, variance: NDArray | None, curves: Curves
) -> Scored:
    """Calibrates `scores` in place. With a `variance`, intervals need the earlier ones too."""
    uncalibrated = None if variance is None else scores.copy()
    for curve in curves:
        kernel.calibrate(*curve, scores)
    return Scored(reached, scores, uncalibrated, variance)


def _read_only(array: NDArray) -> NDArray:
    """pandas gives read-only arrays, and numba would compile a second kernel for writable ones."""
    view = np.require(array, np.float64, ["C", "A"]).view()
    view.flags.writeable = False
    return view
