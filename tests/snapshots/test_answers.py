import numpy as np

from stream_app.snapshots.answers import TargetAnswers

NAN = np.nan


def test_a_number_without_an_answer_is_none_in_every_list():
    answers = TargetAnswers(None, *np.array([[NAN, 2], [NAN, 1], [NAN, 5]]))
    assert answers.predictions == [None, 2]
    assert answers.intervals == [None, (1, 5)]
    assert answers.probabilities == [{}, {}]


def test_classes_that_were_not_known_yet_are_left_out():
    answers = TargetAnswers([7, 8], np.array([[NAN, NAN], [1, NAN], [NAN, 1], [0.25, 0.75]]))
    assert answers.predictions == [None, 7, 8, 8]
    assert answers.probabilities == [{}, {7: 1}, {8: 1}, {7: 0.25, 8: 0.75}]
    assert TargetAnswers([], np.empty((2, 0))).predictions == [None, None]
