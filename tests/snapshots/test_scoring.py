import pytest

from stream_app.records.frames import to_batch
from stream_app.snapshots.format import Node, Output, Score
from stream_app.snapshots.scoring import Tally
from stream_app.snapshots.snapshot import Snapshot
from tests.snapshots.made_up import document, trips


def test_a_regression_is_scored_on_the_rows_that_have_its_target():
    targets = [{"minutes": value} for value in (13.5, None, "long", 20.5)]
    tally = Tally()
    tally.add(trips(), to_batch([{"km": 6}] * 4, targets, weights=[3, 1, 1, 1]))
    assert tally.score() == Score(
        records=2,
        mae=(3 * 1 + 8) / 4,
        baseline=(3 * 6.5 + 0.5) / 4,
        last_value_baseline=7,
        coverage=0.75,
    )


def test_classes_are_told_apart_by_type():
    outputs = [Output("target", label) for label in (True, 1, "one")]
    grown = document(
        task="classification", targets=["target"], outputs=outputs, nodes=[Node(9, [0.1, 0.8, 0.1])]
    )
    tally = Tally()
    tally.add(Snapshot(grown), to_batch([{}] * 3, [1, 1.0, True]))
    tally.add(Snapshot(grown), to_batch([{}] * 2, ["one", "new"]))
    assert (tally.records, tally.score().error_rate) == (5, pytest.approx(3 / 5))


def test_a_model_that_has_learned_nothing_is_not_scored():
    tally = Tally()
    tally.add(Snapshot(document()), to_batch([{}], [{"minutes": 3}]))
    assert tally.score() == Score()
