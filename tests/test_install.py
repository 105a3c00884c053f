"""scripts/install, on a PATH of stand-ins, so that nothing is installed."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# Answers questions as that version would, and makes an environment whose pip does nothing.
PYTHON = """#!/bin/sh
if [ "$1" = -c ]; then exec "{real}" -c "import sys; sys.version_info = {version}; $2"; fi
mkdir -p .venv/bin && echo "{version}" > .venv/made-by
printf '#!/bin/sh\\n' > .venv/bin/pip && chmod +x .venv/bin/pip
"""


@pytest.fixture
def install(tmp_path):
    def run(pythons, system="Linux x86_64"):
        path = tmp_path / "bin"
        path.mkdir()
        shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
        shutil.copy(ROOT / "pyproject.toml", tmp_path)
        for tool in ("dirname", "cmp", "grep", "cp", "mkdir", "chmod"):
            (path / tool).symlink_to(shutil.which(tool))
        scripts = {name: PYTHON.format(real=sys.executable, version=v) for name, v in pythons}
        scripts["uname"] = '#!/bin/sh\n[ "$1" = -s ] && echo {} || echo {}'.format(*system.split())
        for name, text in scripts.items():
            (path / name).write_text(text)
            (path / name).chmod(0o755)
        variables = {"PATH": str(path), "HOME": str(tmp_path)}
        script = tmp_path / "scripts/install"
        return subprocess.run([script], env=variables, capture_output=True, text=True)

    return run


def test_a_python_that_is_too_new_is_passed_over(install, tmp_path):
    result = install([("python3", (3, 15, 0)), ("python3.12", (3, 12, 1))])
    assert result.returncode == 0, result.stderr
    assert (tmp_path / ".venv/made-by").read_text() == "(3, 12, 1)\n"


@pytest.mark.parametrize(
    ("version", "system", "cause"),
    [
        ((3, 15, 0), "Linux x86_64", "3.11 to 3.14"),
        ((3, 10, 0), "Linux x86_64", "3.11 to 3.14"),
        ((3, 12, 0), "Darwin x86_64", "Intel Macs"),
        ((3, 12, 0), "MINGW64_NT x86_64", "WSL 2"),
    ],
)
def test_what_cannot_work_is_named_before_anything_is_installed(
    install, tmp_path, version, system, cause
):
    result = install([("python3", version)], system)
    assert result.returncode == 1 and cause in result.stderr
    assert not (tmp_path / ".venv").exists()
