"""Snapshots that no learner grew: one to work out by hand, and random ones with every feature."""

import random
from datetime import datetime, timedelta
from itertools import cycle

import numpy as np
from msgspec.structs import replace

from stream_app.snapshots.format import (
    Boosting,
    Calibration,
    Column,
    Document,
    Input,
    Metrics,
    Mix,
    Node,
    Output,
)
from stream_app.snapshots.snapshot import Snapshot

CITIES = ["Oslo", "O'Hare", 'say "hi"', "back\\slash", "<b>&amp;</b>", "Århus", "100%", "oslo"]
INPUT_RANGES = {
    ("km", "number"): (0, 50),
    ('it\'s "odd" %s', "number"): (-1e-3, 1e-3),
    ("pickup.zone", "number"): (1.7e9, 1.7e9 + 100),
    ("doors", "number"): (2, 5),
    ("at", "hour"): (0, 24),
    ("at", "weekday"): (0, 6),
    ("at", "day"): (1, 31),
    ("at", "month"): (1, 12),
    ("at", "date"): (-200, 200),
}
INPUT_CATEGORIES = {
    "city": CITIES,
    "doors": ["5more", "NA"],
    "paid": ["true", "false"],
    "zip": ["10001", "01234", "2.5", "SW1"],
}


def document(**fields):
    defaults = {
        "model": "trips",
        "learner": "stream",
        "task": "regression",
        "targets": ["minutes"],
        "version": 1,
        "records": 100,
        "metrics": Metrics(),
        "inputs": [],
        "outputs": [],
        "nodes": [Node(0, [])],
    }
    return Document(**defaults | fields)


def trips(**fields):
    """Short trips are linear in km. Long ones depend on the city."""
    parts = {
        "inputs": [
            Input("km", "number", low=0, high=40, importance=0.75),
            Input("city", "category", effects={"Oslo": [1.5]}, importance=0.25),
        ],
        "outputs": [Output("minutes", offset=0.5, low=1, high=60)],
        "nodes": [
            Node(100, [20], [9], "km", 0, cuts=[10], children=[1, 2], missing=1),
            Node(60, [10], [2], terms=[0], centers=[5], slopes=[[2]], low=[2], high=[19]),
            Node(40, [35], [8], "city", 1, groups=[["Oslo"], ["Bergen", "Bodø"]], children=[3, 4]),
            Node(25, [30], [4]),
            Node(15, [45], [5], terms=[0], centers=[20], slopes=[[1]]),
        ],
    }
    return Snapshot.from_json(Snapshot(document(**parts | fields)).to_json())


def calibrated_trips():
    """`trips` in format 2: scores from 10 to 30 are shifted by -2 to +2."""
    curves = Calibration([10, 30], [-2, 2], below=[1, 0.5], above=[2, 3])
    plain = trips()
    plain.inputs[1].margin, plain.outputs[0].calibration = [3], curves
    return trips(inputs=plain.inputs, outputs=plain.outputs)


def random_snapshot(
    seed,
    task="regression",
    targets=1,
    plain=False,
    nodes=60,
    shape="random",
    calibrated=False,
    sparse=False,
):
    """`plain` is like ID3: multiway, with constant answers. `shape` may be deep or balanced."""
    rng = random.Random(seed)
    names = ["minutes", 'the "fare"', "tip's"][:targets]
    classes = [["late", "o'clock", "early"], [True, False], [0, 1, 2]]
    outputs = [
        Output(name, label)
        for name, labels in zip(names, classes, strict=False)
        for label in (labels if task == "classification" else [None])
    ]

    def numbers(scale=1.0):
        return [rng.uniform(0, scale) for _ in outputs]

    inputs = [Input(*field, *bounds) for field, bounds in INPUT_RANGES.items()]
    inputs += [Input(name, "category") for name in INPUT_CATEGORIES]
    tree, leaves = [Node(1000, numbers())], [0]

    def grow(parent):
        tree.append(Node(parent.records / 2, numbers()))
        leaves.append(len(tree) - 1)
        return len(tree) - 1

    while len(tree) < nodes:
        place = {"random": rng.randrange(len(leaves)), "deep": -1, "balanced": 0}[shape]
        _split(rng, tree[leaves.pop(place)], inputs, grow, plain)
    if not plain:
        for source in inputs[len(INPUT_RANGES) :]:
            source.effects = {label: numbers(0.2) for label in INPUT_CATEGORIES[source.name][:-1]}
        for output in outputs:
            output.offset = rng.uniform(-0.1, 0.1)
            if task == "regression":
                output.low, output.high = 0.2, 1.2
        for node in tree:
            node.margin = numbers() if task == "regression" else None
        for leaf in leaves:
            _fit(rng, tree[leaf], inputs)
    for source in inputs[: len(INPUT_RANGES) * sparse : 2]:
        source.limit = 0.7 * source.high
        source.slopes = numbers(0.1 / source.limit)
    if calibrated:
        _calibrate(rng, inputs, outputs)
    grown = document(
        learner="id3" if plain else "stream",
        task=task,
        targets=names,
        sharpness=4.0 if task == "classification" and not plain else None,
        inputs=inputs,
        outputs=outputs,
        nodes=tree,
    )
    return Snapshot.from_json(Snapshot(grown).to_json())


def boosting(columns, mixes, roots, nodes):
    """Each node is (column, left, mask, values)."""
    column, left, mask, values = zip(*nodes, strict=True) if nodes else [()] * 4
    arrays = zip([column, left, mask, values], ["<u2", "<u2", "<u8", "<f4"], strict=True)
    packed = (np.array(array, kind).tobytes() for array, kind in arrays)
    return Boosting(columns, mixes, roots, len(values[0]) if nodes else 1, *packed)


def boosted_trips(**fields):
    """Half of `trips`, plus 1, plus twice the sum of a tree on km and a tree on the city."""
    columns = [Column(0, cuts=[5, 20]), Column(1, categories=["Tromsø", "Oslo"])]
    mix = Mix(0.5, 1, 2, 0, Calibration([10, 30], [0, 2], below=[1, 1], above=[2, 4]))
    nodes = [(0, 1, 0b1100, [1]), (0, 1, 0, [-1]), (0, 2, 0, [3])]
    nodes += [(1, 4, 1 << 63 | 0b10, [0]), (0, 4, 0, [-0.5]), (0, 5, 0, [0.25])]
    return trips(
        **{"learner": "boosted", "boosting": boosting(columns, [mix], [0, 3], nodes)} | fields
    )


def random_boosted(seed, task="regression", targets=1, nodes=60, trees=12, splits=9):
    rng = random.Random(seed)
    stream = random_snapshot(seed, task, targets, nodes=nodes, calibrated=True).document
    columns = []
    for index, source in [*enumerate(stream.inputs)] * 2:
        if source.kind == "category":
            known = INPUT_CATEGORIES[source.name]
            columns.append(Column(index, categories=rng.sample(known, rng.randint(0, len(known)))))
        else:
            cuts = {_number(rng, source.low, source.high) for _ in range(rng.randint(0, 40))}
            columns.append(Column(index, cuts=sorted(cuts)))
    outputs = [replace(output, calibration=None) for output in stream.outputs]
    _calibrate(rng, [], outputs)
    places = range(len(outputs)) if task == "regression" else [None, *range(len(outputs) - 1)]
    mixes = [
        Mix(
            rng.uniform(0.2, 1), rng.uniform(0, 0.3), rng.uniform(0.5, 1), place, output.calibration
        )
        for place, output in zip(places, outputs, strict=True)
    ]
    roots, grown = [], []

    def leaf():
        grown.append([0, len(grown), 0, [rng.gauss(0, 0.08) for _ in outputs]])
        return len(grown) - 1

    for _ in range(trees):
        leaves = [leaf()]
        roots += leaves
        for _ in range(rng.randint(0, splits)):
            node = grown[leaves.pop(rng.randrange(len(leaves)))]
            node[:3] = rng.randrange(len(columns)), len(grown), rng.getrandbits(64)
            leaves += [leaf(), leaf()]
    sharpness = None if task == "regression" else 1
    added = boosting(columns, mixes, roots, grown)
    boosted = replace(stream, learner="boosted", sharpness=sharpness, boosting=added)
    return Snapshot.from_json(Snapshot(boosted).to_json())


def _split(rng, node, inputs, grow, plain):
    node.input = rng.randrange(len(inputs))
    source = inputs[node.input]
    node.feature, ways = source.name, rng.randint(1, 4) if plain else 2
    if source.kind == "category":
        labels = rng.sample(INPUT_CATEGORIES[source.name], len(INPUT_CATEGORIES[source.name]))
        node.groups = [labels[way::ways] for way in range(min(ways, len(labels)))]
        node.children = [grow(node) for _ in node.groups]
        node.other = None if plain else rng.choice(node.children)
    else:
        node.cuts = sorted({_number(rng, source.low, source.high) for _ in range(ways - 1)})
        node.children = [grow(node) for _ in range(len(node.cuts) + 1)]
    own_node = plain and rng.random() < 0.3
    node.missing = grow(node) if own_node else rng.choice([*node.children * 4, None])


def _fit(rng, node, inputs):
    node.terms = rng.sample(range(len(INPUT_RANGES)), rng.randint(0, 6))
    ranges = [(inputs[term].low, inputs[term].high) for term in node.terms]
    node.centers = [rng.uniform(*bounds) for bounds in ranges]
    node.slopes = [[rng.gauss(0, 0.3) / (high - low) for low, high in ranges] for _ in node.value]
    if rng.random() < 0.8:
        node.low, node.high = ([value + side for value in node.value] for side in (-0.3, 0.3))


def _calibrate(rng, inputs, outputs):
    for output, size in zip(outputs, cycle([6, 1, 28, 0]), strict=False):
        if size:
            knots = sorted(rng.uniform(0.3, 1.1) for _ in range(size))
            output.calibration = Calibration(knots, [rng.gauss(0, 0.2) for _ in knots])
            if output.label is None:
                output.calibration.below = [rng.uniform(0, 1) for _ in knots]
                output.calibration.above = [rng.uniform(0, 2) for _ in knots] if size > 1 else None
    if outputs[0].label is None:
        for source in inputs[::2]:
            source.margin = [rng.uniform(0, 0.3) for _ in outputs]


def _number(rng, low, high):
    """From a grid, so that records often fall exactly on a cut."""
    return low + (high - low) * rng.randint(-2, 38) / 36


def random_records(seed, count):
    """Clean values of one type per field, but for `doors`, with gaps and unseen categories."""
    rng = random.Random(seed)
    records = []
    for _ in range(count):
        record = {
            name: _number(rng, *bounds)
            for (name, kind), bounds in INPUT_RANGES.items()
            if kind == "number"
        }
        moment = datetime(1969, 1, 1) + timedelta(minutes=20 * rng.randrange(50_000))
        record |= {
            "at": (moment + timedelta(seconds=rng.choice([0, 0, 59]))).isoformat(),
            "city": rng.choice([*CITIES, "Atlantis"]),
            "doors": rng.choice(["2", "3.5", "4", "5more", "NA", "many"]),
            "paid": rng.random() < 0.5,
            "zip": rng.choice([*INPUT_CATEGORIES["zip"], "99999"]),
        }
        records.append({name: x if rng.random() > 0.15 else None for name, x in record.items()})
    return records


KINDS_OF_TREE = {
    "sparse": {"sparse": True, "targets": 2},
    "stream regression": {},
    "stream, three targets": {"targets": 3},
    "stream classification": {"task": "classification"},
    "stream, three classifications": {"task": "classification", "targets": 3},
    "calibrated regression": {"calibrated": True},
    "calibrated, three targets": {"calibrated": True, "targets": 3},
    "calibrated classifications": {"calibrated": True, "task": "classification", "targets": 2},
    "id3 regression": {"plain": True},
    "id3, three classifications": {"plain": True, "task": "classification", "targets": 3},
}

KINDS_OF_BOOSTED = {
    "boosted, three targets": {"targets": 3},
    "boosted classifications": {"task": "classification", "targets": 2},
    "boosted, no trees yet": {"trees": 0},
}

ODD_TEXT = [
    *["", "NaN", "-inf", "NA", " 3", "3 ", "007", "+4", "4.", ".5", "1e1", "1E+1", "0x10", "1_0"],
    *["12e4567", "1e-400", "1e200", "10001.0", "2.50", "TRUE", "False", "Oslo ", "OSLO", "-", "e"],
    *[
        "2024-02-29",
        "2023-02-29",
        "0000-00-00",
        "2024-13-01",
        "2024-05-06T25:00",
    ],
    *[
        "1969-12-31 23:59",
        "2024-05-06T07:08:09.999+05:30",
        "2024-05-06T07:08Z",
        "2024-05-06 07:08:09 UTC",
    ],
]
