"""How kernels are compiled, and where the machine code is kept."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _cache_folder(package: Path) -> str:
    # numba notices edits to a kernel's own file but not to the files it calls into, so the
    # folder is named after every source beside it. Kernels call only their own package's.
    sources = b"".join(path.read_bytes() for path in sorted(package.glob("*.py")))
    root = numba.config.CACHE_DIR or user_cache_path("treewire") / "kernels"
    return str(Path(root, hashlib.sha256(sources).hexdigest()[:16]))


def _compile(function: Function, **options: Any) -> Function:
    folder = _cache_folder(Path(inspect.getfile(function)).parent)
    before, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
    try:
        return numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    finally:
        numba.config.CACHE_DIR = before


def kernel(function: Function) -> Function:
    """A function that Python calls. It frees the GIL, so Kafka's heartbeats go on."""
    return _compile(function, cache=True, nogil=True)


def step(function: Function) -> Function:
    """A function that only kernels call. It cannot allocate, so it counts no references."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True)
