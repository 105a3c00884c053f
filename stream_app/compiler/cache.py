"""Keeps kernels' machine code in the user's cache folder, so the package's own may be read-only."""

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserWideCacheLocator
from platformdirs import user_cache_path


@cache
def _folder(package: Path) -> str:
    # numba notices edits to a kernel's own file but not to the files it calls into, so the
    # folder is named after every source beside it and here. Kernels call no others.
    paths = sorted([*package.glob("*.py"), *Path(__file__).parent.glob("*.py")])
    sources = b"".join(path.read_bytes() for path in paths)
    root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("treewire") / "kernels"
    return str(Path(root, hashlib.sha256(sources).hexdigest()[:16]))


class _Locator(UserWideCacheLocator):
    def get_cache_path(self) -> str:
        return _folder(Path(self._py_file).parent)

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
