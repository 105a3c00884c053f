import pytest

from stream_app.snapshots.conditions import Condition, in_words
from tests.snapshots.made_up import trips


def test_splits_terms_and_effects_are_credited_to_their_features():
    why = trips().explain({"km": 25, "city": "Bodø"})
    assert (why.path, why.conditions) == ([0, 2, 4], ["km > 10", 'city is "Bodø"'])
    assert (why.base, why.contributions) == (20.5, {"km": 15 + 5, "city": 10})
    assert str(why).splitlines()[:3] == [
        "since km > 10",
        '  and city is "Bodø"',
        "prediction: 50.5",
    ]


def test_a_limit_shrinks_the_contributions_that_push_past_it():
    why = trips().explain({"km": 1000, "city": "Bergen"})
    assert why.base == pytest.approx(20.5)
    assert why.contributions == pytest.approx({"km": 39.5 * 35 / 45, "city": 39.5 * 10 / 45})


def test_conditions_say_what_this_record_had():
    assert trips().explain({}).conditions == ["km is missing"]
    assert trips().explain({"km": 3}).conditions == ["km ≤ 10"]
    unseen = trips().explain({"km": 11, "city": "Atlantis"})
    assert (unseen.path, unseen.conditions[-1]) == ([0, 2], 'city is "Atlantis"')


def test_contributions_add_up_to_the_prediction_or_its_probability(case):
    snapshot, records = case
    for record in records[:40]:
        why = snapshot.explain(record)
        assert why.prediction == snapshot.predict_one(record)
        parts = why.prediction, snapshot.probabilities_one(record), why.base, why.contributions
        for target in snapshot.targets:
            prediction, shares, base, contributions = (
                part[target] if len(snapshot.targets) > 1 and part else part for part in parts
            )
            expected = shares[prediction] if shares else prediction
            assert base + sum(contributions.values()) == pytest.approx(expected, abs=1e-9)
            assert set(contributions) <= set(snapshot.features)


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ([], ""),
        ([Condition("km", "number", up_to=0.123456789, missing=True)], "km ≤ 0.123457 or missing"),
        ([Condition("t", "number", above=1700000000.25)], "t > 1700000000.25"),
        ([Condition("at", "hour", above=14 + 20 / 60)], "at (hour) > 14:20"),
        ([Condition("at", "weekday", above=4)], "at (weekday) is Sat to Sun"),
        ([Condition("at", "month", up_to=1.5)], "at (month) is Jan"),
        ([Condition("at", "date", above=0)], "at (date) ≥ 1970-01-02"),
        ([Condition("city", "category", missing=True)], "city is missing"),
        ([Condition("city", "category", except_for=())], "city is present"),
        (
            [Condition("c", "category", except_for=tuple("abcdefg"))],
            'c is not one of ["a", "b", "c", "d", "e", and 2 more]',
        ),
        (
            [
                Condition("km", "number", up_to=9, missing=True),
                Condition("c", "category", among=("a", "b")),
                Condition("km", "number", above=2),
                Condition("c", "category", except_for=("b",), missing=True),
            ],
            'km > 2 and ≤ 9, c is "a"',
        ),
        (
            [
                Condition("km", "number", up_to=2, missing=True),
                Condition("km", "number", above=5, missing=True),
            ],
            "km is missing",
        ),
    ],
)
def test_a_path_is_put_into_words(path, words):
    assert in_words(path) == words


@pytest.mark.parametrize(("kind", "words"), [("number", "at ≤ 2.5"), ("day", "at (day) is 1 to 2")])
def test_a_bound_already_says_that_a_value_is_present(kind, words):
    present = Condition("at", kind, above=-float("inf"))
    assert (present & Condition("at", kind, up_to=2.5)).words() == words
