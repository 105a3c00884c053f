import re

import numpy as np
import pytest

from stream_app.web.dashboard.trees import rule_text
from tests.snapshots.made_up import calibrated_trips, random_records, random_snapshot, trips

NUMBER = r"[+-]? ?[\d.]+(?:e[+-]\d+)?"


def test_rules_come_in_an_order_in_which_the_first_match_is_right():
    rules = trips().export("rules").split("\n\n")
    assert rules[0].startswith("IF km ≤ 10 or missing\nTHEN  [60 records]")
    assert rules[1].startswith('IF km > 10\n  AND city is "Oslo"\n')
    assert rules[3].startswith("OTHERWISE IF km > 10\nTHEN")


def test_a_rule_names_every_step_and_the_export_ends_with_their_tables():
    rule, *tables = rule_text(calibrated_trips().document, 1).strip().split("\n\n")
    assert rule.splitlines()[2:] == [
        "  minutes = 10 + 2 × (km - 5), clipped to [2, 19]",
        "    then + 0.5 + effects, clipped to [1, 60]",
        "    then + shift, clipped to [1, 60]",
    ]
    exported = calibrated_trips().export("rules").strip().split("\n\n")
    assert (exported[0], exported[-3:]) == (rule, tables)


def work_out(text, record):
    """Follows a regression's rule as a person would, knowing nothing but its text."""

    def number(spelled):
        return float(spelled.replace(" ", ""))

    def clip(value, line):
        bounds = re.search(r"clipped to \[(.*), (.*)\]", line)
        return np.clip(value, *map(float, bounds.groups())) if bounds else value

    formula, added, shifted = re.findall(r"^  (?:minutes = |  then )(.*)", text, re.M)
    total = number(re.match(NUMBER, formula)[0])
    for slope, name, less in re.findall(rf"({NUMBER}) × \((.+?) ([+-] [\d.e+-]+)\)", formula):
        if record.get(name) is not None:
            reading = re.search(rf"^  {re.escape(name)},.*", text, re.M)[0]
            total += number(slope) * (clip(record[name], reading) + number(less))
    effects = re.findall(rf'^  ({NUMBER}) if (\w+) is "(.*)"', text, re.M)
    total = clip(total, formula) + number(re.match(NUMBER, added)[0])
    total = clip(
        total + sum(number(x) for x, name, is_ in effects if record.get(name) == is_), added
    )
    points = [(number(x), number(y)) for y, x in re.findall(rf"({NUMBER}) at ({NUMBER})", text)]
    return clip(total + np.interp(total, *zip(*points, strict=True)), shifted)


def test_following_a_leafs_rule_gives_the_prediction():
    snapshot = random_snapshot(2, calibrated=True)
    for record in random_records(3, 100):
        record |= dict.fromkeys(["at", "doors", "paid"])  # the text of these needs typing
        why = snapshot.explain(record)
        text = rule_text(snapshot.document, why.path[-1])
        assert work_out(text, record) == pytest.approx(why.prediction, abs=1e-4)
