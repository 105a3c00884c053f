"""Keeps kernels' machine code in the user's cache folder, so the package's own may be read-only."""

import hashlib
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import config
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserWideCacheLocator
from platformdirs import user_cache_path

_IMPORT = re.compile(r"^ *(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)


@cache
def _source(path: Path, root: Path) -> tuple[bytes, list[Path]]:
    """A file's digest, and the files under `root` that it imports."""
    text, modules = path.read_text("utf-8"), []
    for package, names, module in _IMPORT.findall(text):
        modules += [package or module, *(f"{package}.{n}" for n in re.findall(r"\w+", names))]
    files = (root.joinpath(*module.split(".")).with_suffix(".py") for module in modules)
    return hashlib.sha256(text.encode()).digest(), [file for file in files if file.is_file()]


@cache
def _folder(path: Path, module: str) -> str:
    # numba notices edits to a kernel's own file only. Functions and constants of other files are
    # compiled into it too, so the folder is named after all that its file imports, however deep.
    root, found = path.parents[module.count(".")], [path]
    for file in found:
        found += [each for each in dict.fromkeys(_source(file, root)[1]) if each not in found]
    digests = [_source(file, root)[0] for file in found]
    key = hashlib.sha256(b"".join([*digests, b"checked" * bool(vars(config)["BOUNDSCHECK"])]))
    home = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("treewire") / "kernels"
    return str(Path(home, key.hexdigest()[:16]))


class _Locator(UserWideCacheLocator):
    def __init__(self, function: Any, file: str) -> None:
        super().__init__(function, file)
        self._module = function.__module__

    def get_cache_path(self) -> str:
        return _folder(Path(self._py_file).resolve(), self._module)

    def ensure_cache_path(self) -> None:
        with suppress(OSError):
            super().ensure_cache_path()


class _Store(CompileResultCacheImpl):
    _locator_classes = [_Locator]  # noqa: RUF012


class KernelCache(FunctionCache):
    """A folder that cannot be written is still read. Without any, each process compiles."""

    _impl_class = _Store

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            return self._load(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, result)

    def _load(self, signature: Any, context: Any) -> Any:
        return super().load_overload(signature, context)


class LeanKernelCache(KernelCache):
    def _load(self, signature: Any, context: Any) -> Any:
        """Such a kernel needs none of numba's runtime, whose loading is a third of start-up."""
        return self._load_overload(signature, context)


def is_cached(kernel: Any) -> bool:
    """Whether a kernel's machine code is on disk, so that its first call will be quick."""
    return any(Path(kernel.stats.cache_path).glob(f"*.{kernel.__name__}-*.nbc"))
