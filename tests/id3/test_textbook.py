"""On categories alone, the tree is the textbook's."""

import itertools
import math
import random
from collections import Counter

import pytest

from stream_app import build_tree


def table(text):
    names, *lines = (line.split() for line in text.strip().splitlines())
    return [dict(zip(names, line, strict=True)) for line in lines]


# Quinlan, "Induction of Decision Trees", 1986.
TENNIS = table("""
    outlook  temperature humidity windy play
    sunny    hot         high     no    no
    sunny    hot         high     yes   no
    overcast hot         high     no    yes
    rain     mild        high     no    yes
    rain     cool        normal   no    yes
    rain     cool        normal   yes   no
    overcast cool        normal   yes   yes
    sunny    mild        high     no    no
    sunny    cool        normal   no    yes
    rain     mild        normal   no    yes
    sunny    mild        normal   yes   yes
    overcast mild        high     yes   yes
    overcast hot         normal   no    yes
    rain     mild        high     yes   no
""")

# Russell and Norvig, "Artificial Intelligence: A Modern Approach".
RESTAURANT = table("""
    Alternate Bar FriSat Hungry Patrons Price Raining Reservation Type    Estimate WillWait
    Yes       No  No     Yes    Some    $$$   No      Yes         French  0-10     Yes
    Yes       No  No     Yes    Full    $     No      No          Thai    30-60    No
    No        Yes No     No     Some    $     No      No          Burger  0-10     Yes
    Yes       No  Yes    Yes    Full    $     No      No          Thai    10-30    Yes
    Yes       No  Yes    No     Full    $$$   No      Yes         French  >60      No
    No        Yes No     Yes    Some    $$    Yes     Yes         Italian 0-10     Yes
    No        Yes No     No     None    $     Yes     No          Burger  0-10     No
    No        No  No     Yes    Some    $$    Yes     Yes         Thai    0-10     Yes
    No        Yes Yes    No     Full    $     Yes     No          Burger  >60      No
    Yes       Yes Yes    Yes    Full    $$$   No      Yes         Italian 10-30    No
    No        No  No     No     None    $     No      No          Thai    0-10     No
    Yes       Yes Yes    Yes    Full    $     No      No          Burger  30-60    Yes
""")


def nested(snapshot, index=0):
    """A leaf as its class, and an inner node as (feature, {value: subtree})."""
    node = snapshot.nodes[index]
    if node.feature is None:
        return snapshot.outputs[node.value.index(max(node.value))].label
    branches = {value: child for (value,), child in zip(node.groups, node.children, strict=True)}
    if node.missing is not None:
        branches[None] = node.missing
    return node.feature, {value: nested(snapshot, child) for value, child in branches.items()}


def bits(shares):
    return -sum(share * math.log2(share) for share in shares if share)


def gain_of(rows, feature, target):
    pairs = [{name: row[name] for name in (feature, target)} for row in rows]
    root, *leaves = build_tree(pairs, target).nodes
    return bits(root.value) - sum(leaf.records * bits(leaf.value) for leaf in leaves) / len(rows)


def test_tennis_gives_quinlans_tree():
    tree = build_tree(TENNIS, "play")
    assert nested(tree) == (
        "outlook",
        {
            "overcast": "yes",
            "rain": ("windy", {"no": "yes", "yes": "no"}),
            "sunny": ("humidity", {"high": "no", "normal": "yes"}),
        },
    )
    assert bits(tree.nodes[0].value) == pytest.approx(0.940286, abs=1e-6)
    assert (tree.learner, tree.task, tree.records) == ("id3", "classification", 14)


@pytest.mark.parametrize(
    ("rows", "target", "feature", "gain"),
    [
        (TENNIS, "play", "outlook", 0.246750),
        (TENNIS, "play", "humidity", 0.151836),
        (TENNIS, "play", "windy", 0.048127),
        (TENNIS, "play", "temperature", 0.029223),
        (RESTAURANT, "WillWait", "Patrons", 0.540852),
        (RESTAURANT, "WillWait", "Type", 0),
    ],
)
def test_splits_gain_the_known_bits(rows, target, feature, gain):
    assert gain_of(rows, feature, target) == pytest.approx(gain, abs=1e-6)


def test_importances_are_shares_of_the_gain():
    importances = {each.name: each.importance for each in build_tree(TENNIS, "play").inputs}
    outlook = 0.246750 / 0.940286
    expected = {"outlook": outlook, "humidity": (1 - outlook) / 2, "windy": (1 - outlook) / 2}
    assert importances == pytest.approx(expected, abs=1e-6)


def test_restaurant_gives_the_books_tree_with_its_empty_branch():
    thai = ("FriSat", {"No": "No", "Yes": "Yes"})
    hungry = ("Type", {"Burger": "Yes", "French": "Yes", "Italian": "No", "Thai": thai})
    assert nested(build_tree(RESTAURANT, "WillWait")) == (
        "Patrons",
        {"None": "No", "Some": "Yes", "Full": ("Hungry", {"No": "No", "Yes": hungry})},
    )


def test_a_value_never_seen_gets_its_nodes_plurality():
    tree = build_tree(TENNIS, "play")
    assert tree.predict_one({"outlook": "fog"}) == "yes"
    assert tree.predict_one({"outlook": "sunny", "humidity": "medium"}) == "no"
    assert tree.predict_one({}) == "yes"


def test_xor_is_learned_beside_a_constant_column():
    rows = [{"c": "k", "a": a, "b": b, "y": a != b} for a in "pq" for b in "pq"]
    tree = build_tree(rows, "y")
    assert [tree.predict_one(row) for row in rows] == [False, True, True, False]


def test_identical_rows_get_their_plurality():
    tree = build_tree([{"a": "k", "y": label} for label in "BAA"], "y")
    assert nested(tree) == "A"


def test_an_empty_branch_at_the_depth_limit_takes_its_parents_plurality():
    rows = table("""
        a b y
        p r no
        p r no
        p s no
        p t no
        q r yes
        q r yes
        q s no
    """)
    assert nested(build_tree(rows, "y", max_depth=2))[1]["q"][1]["t"] == "yes"


def test_weights_that_tie_but_for_rounding_go_to_the_first_class():
    rows = [{"y": "first"}, {"y": "second"}, {"y": "second"}]
    assert nested(build_tree(rows, "y", weights=[0.3, 0.1, 0.2])) == "first"


def slow_id3(rows, max_depth):
    """The algorithm as the books print it, on rows of (features, class, weight)."""
    classes = list(dict.fromkeys(label for _, label, _ in rows))
    names = list(rows[0][0])
    values = {name: {features[name] for features, _, _ in rows} for name in names}

    def tally(rows):
        weights = Counter()
        for _, label, weight in rows:
            weights[label] += weight
        return weights

    def entropy(rows):
        weights = tally(rows)
        return weights.total() * bits(weight / weights.total() for weight in weights.values())

    def parts(rows, name):
        return {value: [row for row in rows if row[0][name] == value] for value in values[name]}

    def grow(rows, names, depth, default):
        if not rows:
            return default
        plurality = max(classes, key=tally(rows).__getitem__)
        alike = all(len({row[0][name] for row in rows}) == 1 for name in names)
        if depth == max_depth or len(tally(rows)) == 1 or alike:
            return plurality
        best = min(names, key=lambda name: round(sum(map(entropy, parts(rows, name).values())), 9))
        rest = [name for name in names if name != best]
        return best, {
            value: grow(part, rest, depth + 1, plurality)
            for value, part in parts(rows, best).items()
            if part or value is not None
        }

    return grow(rows, names, 0, None)


@pytest.mark.parametrize("seed", range(60))
def test_random_tables_give_the_slow_textbook_tree(seed):
    chance = random.Random(seed)
    domains = {f"f{i}": [*"pqrs"[: chance.randint(1, 4)]] for i in range(chance.randint(1, 5))}
    gaps = [None] * (seed % 2)
    rows = [
        (
            {name: chance.choice(domain + gaps * (row > 0)) for name, domain in domains.items()},
            chance.choice("ABC"[: 2 + seed % 3 // 2]),
            chance.choice([1, 1, 2, 0.5]) if seed % 5 == 0 else 1,
        )
        for row in range(chance.randint(1, 120))
    ]
    depth = chance.choice([None, None, 0, 1, 2, 3])
    records = [features | {"y": label} for features, label, _ in rows]
    tree = build_tree(records, "y", depth, weights=[weight for _, _, weight in rows])
    assert nested(tree) == slow_id3(rows, depth)


def test_parity_needs_and_gets_every_attribute():
    rows = [
        dict(zip("abcdef", row, strict=True)) | {"odd": sum(row) % 2 == 1}
        for row in itertools.product([False, True], repeat=6)
    ]
    tree = build_tree(rows, "odd")
    assert [tree.predict_one(row) for row in rows] == [row["odd"] for row in rows]
