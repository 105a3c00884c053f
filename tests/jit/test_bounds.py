import numba
import numpy as np
import pytest

from stream_app.jit.component import Component, array, record
from stream_app.jit.kernels import inlined, lean_kernel, step
from stream_app.jit.simd import LANES, slice_at, total

SIZE = 16


class Table(Component):
    values: np.ndarray = array("f8", 2, SIZE)
    columns: np.ndarray = array("f8", SIZE, 2)
    records: np.ndarray = array(record(values=("f8", SIZE)), 2)
    places: np.ndarray = array("i4", LANES)


def read(table, index):
    return table.values[0, index]


def write(table, index):
    table.values[0, index] = 1.0


def read_in_a_record(table, index):
    return table.records[0].values[index]


def read_a_vector(table, index):
    return total(table.values[0][slice_at(index)])


def write_a_vector(table, index):
    table.values[0][slice_at(index)] = 1.0


def read_a_strided_vector(table, index):
    return total(table.columns[:, 0][slice_at(index)])


def gather(table, index):
    table.places[3] = index
    return total(table.values[0][table.places[slice_at(0)]])


@pytest.mark.parametrize(
    ("access", "last"),
    [(access, SIZE - 1) for access in (read, write, read_in_a_record, gather)]
    + [(access, SIZE - LANES) for access in (read_a_vector, write_a_vector, read_a_strided_vector)],
)
def test_bounds_checks_catch_an_index_past_either_end(access, last, monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    inner = inlined(access)
    outer = step(lambda table, index: inner(table, index))
    run = lean_kernel(lambda table, index: outer(table, index))
    run._cache.disable()
    run(Table(), 0)
    run(Table(), last)
    for index in (-1, last + 1):
        with pytest.raises(IndexError):
            run(Table(), index)
