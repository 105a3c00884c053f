import subprocess
import sys

import psutil
import pytest

SCRIPT = """
import os, sys
from pathlib import Path
from stream_app.cluster.processes import Child

child = Child([sys.executable, "-c", "import time; time.sleep(120)"], Path(sys.argv[1]))
print(child.process.pid, flush=True)
"""


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("ending", ["pass", "raise ValueError", "os._exit(1)"])
def test_a_child_that_nobody_stopped_ends_with_its_parent(ending, tmp_path, wait_for):
    command = [sys.executable, "-c", SCRIPT + ending, tmp_path / "log"]
    pid = int(subprocess.run(command, capture_output=True, check=False).stdout)
    wait_for(lambda: not is_alive(pid), 30)
