import numpy as np
import pytest

from stream_app.job.labels.dense import smallest
from stream_app.records.frames import feature_table


@pytest.mark.parametrize("gaps", [0, 0.2, 0.9])
def test_a_table_comes_back_exactly_from_its_smallest_form(gaps):
    chance, size = np.random.default_rng(0), 3000
    columns = {
        "count": chance.integers(-50, 50, size),
        "price": (1000 * chance.random(size)).round(2),
        "real": chance.normal(size=size),
        "large": chance.integers(2**31 - 9, 2**31 + 9, size),
        "huge": 1e90 * chance.integers(9, size=size),
        "zero": -0.0 * chance.integers(-1, 2, size),
        "city": chance.choice(["Oslo", "Rome"], size),
    }
    records = [
        {name: column[row].item() for name, column in columns.items() if chance.random() >= gaps}
        for row in range(size)
    ]
    table, rows = feature_table(records), chance.permutation(size)[:1000]
    taken = smallest(table).take(rows)
    for place, row in enumerate(rows):
        assert repr(sorted(taken.row(place).items())) == repr(sorted(table.row(row).items()))


def test_short_decimals_take_four_bytes():
    stored = smallest(feature_table(np.random.default_rng(0).random((5000, 10)).round(6)))
    arrays = [each for each in vars(stored).values() if isinstance(each, np.ndarray)]
    assert sum(each.nbytes for each in arrays) < 5000 * 10 * 4.1
