"""Which of a growing model's features are flags, which take 1 for true and true for 1."""

from collections import defaultdict

from stream_app.learner.components import Learner
from stream_app.models.names import Names
from stream_app.records.flags import Flag, find_flags


def learned_flags(learner: Learner, names: Names) -> dict[str, Flag]:
    owners = learner.vocabulary.categories["input"][: len(names.categories)].tolist()
    categories = defaultdict(list)
    for owner, category in zip(owners, names.categories, strict=True):
        categories[names.inputs[owner].name].append(category)
    ranges = learner.columns.inputs[["low", "high"]].tolist()
    inputs = ((field, low, high) for field, (low, high) in zip(names.inputs, ranges, strict=False))
    return find_flags(inputs, categories)
