"""How kernels are compiled."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from stream_app.trees.kernel_cache import KernelCache, LeanKernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

signed: Any = np.int64
unsigned: Any = np.uint64
"""In a kernel, an unsigned index spares the test for a negative one."""


# Left alone, numba optimises and assembles each function together with all that it calls, so the
# innermost are built once for every level above them. These classes build only whole kernels.
class _StepLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """With no machine code, there is nowhere to put the function's Python environment."""
        return SimpleNamespace(set_env=lambda name, environment: None)


class _VectorLibrary(_StepLibrary):
    def _optimize_final_module(self) -> None:
        _optimize(self, vectorize=True)


class _KernelLibrary(JITCodeLibrary):
    vectorize = True

    def _optimize_final_module(self) -> None:
        # Private to the kernel, a step is passed only the arguments that it uses.
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal
        _optimize(self, vectorize=self.vectorize)


class _LeanLibrary(_KernelLibrary):
    vectorize = False  # most of its loops run once or twice, over the outputs


def _optimize(library: JITCodeLibrary, vectorize: bool) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = vectorize
    builder = llvm.create_pass_builder(library._codegen._tm, tuning)
    passes = builder.getModulePassManager()
    passes.add_refprune_pass()
    passes.run(library._final_module, builder)


class _Compiler(Compiler):
    def compile_extra(self, function: Function) -> Any:
        flags = self.state.flags
        library: type
        if flags.no_cpython_wrapper:
            library = _VectorLibrary if flags.fastmath else _StepLibrary
        else:
            library = _KernelLibrary if flags.nrt else _LeanLibrary
        self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


def _compile(function: Function, **options: Any) -> Any:
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": _Compiler}
    return numba.njit(**options)(function)


def kernel(function: Function) -> Function:
    """A function that Python calls. It frees the GIL, so Kafka's heartbeats go on."""
    compiled = _compile(function, nogil=True)
    compiled._cache = KernelCache(function)
    return compiled


def lean_kernel(function: Function) -> Function:
    """A kernel that cannot allocate, and leaves vector instructions to `vectorized` steps."""
    compiled = _compile(function, nogil=True, _nrt=False)
    compiled._cache = LeanKernelCache(function)
    return compiled


def step(function: Function, **options: Any) -> Function:
    """A function that only kernels call. It cannot allocate, so it counts no references."""
    options = {"forceinline": False, "fastmath": False} | options  # or a caller's would pass on
    compiled = _compile(function, _nrt=False, no_cpython_wrapper=True, **options)
    for_types = compiled.get_call_template
    compiled.get_call_template = lambda types, named: for_types([*map(_widest, types)], named)
    return compiled


def _widest(kind: Any) -> Any:
    """Or a step would be compiled again for each constant and each width of integer."""
    kind = numba.types.unliteral(kind)
    return numba.int64 if kind in numba.types.signed_domain else kind


def inlined(function: Function) -> Function:
    """A step that runs for every row, where a call would cost more than the work."""
    return step(function, forceinline=True)


def vectorized(function: Function) -> Function:
    """A step that loops over many rows, with vector instructions. Its sums may be reordered."""
    return step(function, fastmath={"reassoc", "contract"})
