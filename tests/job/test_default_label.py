"""Reported labels are fitted to the default label."""

import numpy as np
import pytest

from stream_app.job.labels.default_label import DefaultLabel
from stream_app.records.batch import Field, SparseTable
from stream_app.records.frames import target_table


@pytest.mark.parametrize(("no", "yes"), [(False, True), (0.0, 1.0)])
def test_a_yes_or_no_takes_the_type_of_the_default_however_it_is_spelled(no, yes):
    default, labels = DefaultLabel({"y": no}), ["True", "TRUE", True, 1, "False", False, 0, 2, "x"]
    given = SparseTable.concatenate([target_table([{"y": y} for y in labels]), default.row.targets])
    fitted = default.fit(given, np.ones(len(given), bool))
    expected = target_table([{"y": y} for y in [yes] * 4 + [no] * 3 + [2, "x"]])
    assert all(fitted.row(row) == expected.row(row) for row in range(len(labels)))


def test_a_gap_among_text_labels_stays_a_gap():
    fields = Field("y", "category"), Field("y", "boolean")
    given = SparseTable.from_matrix(fields, ["True"], np.array([[0, np.nan], [np.nan, np.nan]]))
    fitted = DefaultLabel({"y": False}).fit(given, np.array([True, False]))
    assert [fitted.row(0), fitted.row(1)] == [{fields[1]: 1}, {}]
