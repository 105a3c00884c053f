"""The boosted model, written down as the stream tree's document with its rings added."""

import numpy as np
from msgspec.structs import replace

from stream_app.jit.component import Array
from stream_app.learner import importance
from stream_app.learner.boosting.bins import OTHER, RINGS
from stream_app.learner.boosting.mixing import lasting_weights
from stream_app.learner.boosting.rings import FITTED, NUDGE
from stream_app.learner.components import Learner
from stream_app.learner.predictions import LASTING
from stream_app.models.description import describe_curves, shown
from stream_app.models.names import Names
from stream_app.snapshots.format import Boosting, Column, Document, Mix


def describe_boosted(tree: Document, learner: Learner, names: Names) -> Document:
    booster, (seen, _) = learner.booster, shown(learner, names)
    weights = lasting_weights(booster.mix, learner.columns.outputs["target"][seen])
    share = np.clip(weights[1], 0, 1).mean() if len(seen) and booster.changes.any() else 0.0
    added = importance.shares(booster.changes[:, seen], learner.loss.classifies).tolist()
    added += [0.0] * len(names.sparse)
    inputs = [
        replace(input, importance=float((1 - share) * (input.importance or 0) + share * other))
        for input, other in zip(tree.inputs, added, strict=False)
    ]
    return replace(
        tree,
        learner="boosted",
        inputs=inputs,
        boosting=_boosting(learner, names, seen, weights),
    )


def _boosting(learner: Learner, names: Names, seen: Array, weights: Array) -> Boosting:
    booster, rings, classifies = learner.booster, learner.booster.rings, learner.loss.classifies
    sizes = rings.node_counts * bool(names.inputs)
    ring, tree, place = np.nonzero(np.arange(rings.nodes.shape[2]) < sizes[..., None])
    flat = (ring * sizes.shape[1] + tree) * rings.nodes.shape[2] + place
    nodes = rings.nodes.reshape(-1).take(flat)
    own, of_rings, of_nudges = weights
    parts = rings.values.reshape(rings.nodes.size, -1, 3).take(flat, 0).take(seen, 1)
    values = (of_rings * parts[..., FITTED] + of_nudges * parts[..., NUDGE]) / RINGS
    first = int(classifies and len(seen) == 2 and len(names.targets) == 1)
    values = values[:, first:] - first * values[:, :first].sum(axis=1, keepdims=True)
    units = np.abs(values).max(axis=0, initial=1e-300)  # so that any target fits in 32 bits
    biases = of_rings * rings.intercepts[:, seen].mean(axis=0) + booster.mix.biases[seen, LASTING]
    mixes = [
        Mix(weight, bias, 0.0) for weight, bias in zip(own.tolist(), biases.tolist(), strict=True)
    ]
    for index, (mix, output) in enumerate(zip(mixes[first:], seen[first:].tolist(), strict=True)):
        mix.values, mix.scale = index, float(units[index])
        mix.calibration = None if classifies else describe_curves(booster.calibration, output)

    # The rings have the same bins for categories, so they share those columns.
    own_cuts = ring * ~learner.columns.inputs["categorical"][nodes["input"]]
    keys = (nodes["input"] * RINGS + own_cuts) * (nodes["mask"] != 0)
    is_used = np.bincount(keys) > 0
    used = np.flatnonzero(is_used).tolist()
    return Boosting(
        columns=[_column(learner, names, *divmod(key, RINGS)) for key in used],
        mixes=mixes,
        roots=np.flatnonzero(place == 0).tolist(),
        width=len(seen) - first,
        column=(np.cumsum(is_used) - 1)[keys].astype("<u2").tobytes(),
        left=(np.arange(len(nodes)) - place + nodes["left"]).astype("<u2").tobytes(),
        mask=nodes["mask"].astype("<u8").tobytes(),
        values=(values / units).astype("<f4").tobytes(),
    )


def _column(learner: Learner, names: Names, input: int, ring: int) -> Column:
    bins, count = learner.booster.rings.bins, len(names.categories)
    if not learner.columns.inputs["categorical"][input]:
        return Column(input, cuts=bins.cuts[ring, input][bins.cuts[ring, input] < np.inf].tolist())
    places, owners = bins.of_categories[:count], learner.vocabulary.categories["input"][:count]
    listed = np.flatnonzero((owners == input) & (places != OTHER))
    ranked = listed[np.argsort(places[listed])].tolist()
    return Column(input, categories=[names.categories[category] for category in ranked])
