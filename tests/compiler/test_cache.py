import os
import subprocess
import sys

PROGRAM = """
from stream_app.compiler.cache import is_cached
from stream_app.compiler.kernels import lean_kernel

@lean_kernel
def double(number):
    return 2 * number

print(is_cached(double), double(21), sum(double.stats.cache_hits.values()))
"""


def run(folder, cache):
    script = folder / "program.py"
    script.write_text(PROGRAM)
    variables = os.environ | {
        "NUMBA_CACHE_DIR": str(cache),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    return subprocess.check_output([sys.executable, script], env=variables, text=True).split()


def test_a_kernel_is_kept_outside_its_package_until_a_file_beside_it_changes(tmp_path):
    cache = tmp_path / "cache"
    assert run(tmp_path, cache) == ["False", "42", "0"]
    assert run(tmp_path, cache) == ["True", "42", "1"]
    assert not list(tmp_path.glob("__pycache__/*.nbc"))
    (tmp_path / "neighbour.py").write_text("changed = True")
    assert run(tmp_path, cache) == ["False", "42", "0"]


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert run(tmp_path, tmp_path / "file" / "cache") == ["False", "42", "0"]
