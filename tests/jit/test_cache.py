import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

FILES = {
    "program.py": """
from stream_app.jit.cache import is_cached
from stream_app.jit.kernels import lean_kernel
from parts.inner import steps

@lean_kernel
def multiplied(number):
    return steps.multiply(number)

print(is_cached(multiplied), multiplied(21), sum(multiplied.stats.cache_hits.values()))
""",
    "parts/inner/steps.py": """
from stream_app.jit.kernels import step
from parts.constants import (
    FACTOR,
)

@step
def multiply(number):
    return FACTOR * number
""",
    "parts/constants.py": "FACTOR = 2",
}


@pytest.fixture
def run(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def run(cache=tmp_path / "cache", **variables):
        variables |= {"NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-B", tmp_path / "program.py"]
        return subprocess.check_output(command, env=os.environ | variables, text=True).split()

    return run


def test_a_kernel_is_kept_until_a_file_that_it_depends_on_changes(run, tmp_path):
    assert run() == ["False", "42", "0"]
    (tmp_path / "unrelated.py").write_text("changed = True")
    assert run() == ["True", "42", "1"]
    assert not list(tmp_path.rglob("__pycache__/*.nbc"))
    (tmp_path / "parts/constants.py").write_text("FACTOR = 3")
    assert run() == ["False", "63", "0"]


def test_a_kernel_with_bounds_checks_is_kept_apart(run):
    assert run(NUMBA_BOUNDSCHECK="0") == run(NUMBA_BOUNDSCHECK="1") == ["False", "42", "0"]


def test_a_kernel_runs_where_no_cache_can_be_written(run, tmp_path):
    (tmp_path / "file").touch()
    assert run(tmp_path / "file" / "cache") == ["False", "42", "0"]
