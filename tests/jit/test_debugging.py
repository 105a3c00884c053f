import ctypes

import pytest

from stream_app.jit.debugging import trace
from stream_app.jit.kernels import lean_kernel, step


@step
def traced(row, score):
    trace(row, score, row > 0)


@lean_kernel
def run(row, score):
    traced(row, score)


def test_a_step_can_show_its_numbers(capfd):
    run(3, 0.25)
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == "3 0.25 1\n"


def test_a_step_that_prints_is_refused():
    with pytest.raises(TypeError, match="trace"):
        step(lambda row: print(row))
