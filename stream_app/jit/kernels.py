"""How kernels are compiled. In them, no index counts from the end."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar

import llvmlite.binding as llvm
import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir import SetItem
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

from stream_app.garbage import uncollected
from stream_app.jit.cache import KernelCache, LeanKernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


# Left alone, numba links, optimises and assembles each function with all that it calls, so the
# innermost are built once for every level above them. These classes build only whole kernels.
class _StepLibrary(JITCodeLibrary):
    def finalize(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """With no machine code, there is nowhere to put the function's Python environment."""
        return SimpleNamespace(set_env=lambda name, environment: None)


def _callees_first(libraries: list[Any], found: dict[Any, None]) -> dict[Any, None]:
    for library in libraries:
        if library not in found:
            if isinstance(library, _StepLibrary):
                _callees_first(vars(library)["_linking_libraries"], found)
            found[library] = None
    return found


class _KernelLibrary(JITCodeLibrary):
    vectorize = True

    def finalize(self) -> None:
        # A function is linked only if something calls it by then, so callers go first.
        self._linking_libraries = [*reversed(_callees_first(self._linking_libraries, {}))]
        super().finalize()

    def _optimize_final_module(self) -> None:
        # Private to the kernel, a step is passed only the arguments that it uses.
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = tuning.loop_unrolling = self.vectorize
        tuning.loop_interleaving = self.vectorize
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class _LeanLibrary(_KernelLibrary):
    vectorize = False  # its long loops use `simd`, and most others run once or twice


@register_pass(mutates_CFG=False, analysis_only=False)
class _UnsignedIndexes(FunctionPass):
    """Spares every use of an array the test for a negative index."""

    _name = "unsigned_indexes"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for node, call in list(state.calltypes.items()):
            indexes = isinstance(node, SetItem) or getattr(node, "op", None) == "getitem"
            if indexes and isinstance(call.args[0], numba.types.Array):
                array, index, *stored = call.args
                del state.calltypes[node]
                state.calltypes[node] = call.replace(args=(array, _unsigned(index), *stored))
        return True


def _unsigned(kind: Any) -> Any:
    if isinstance(kind, numba.types.Tuple | numba.types.UniTuple):
        return numba.types.BaseTuple.from_types([*map(_unsigned, kind)])
    return numba.uint64 if isinstance(kind, numba.types.Integer) else kind


class _Compiler(Compiler):
    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(_UnsignedIndexes, NopythonRewrites)
        if not self.state.flags.nrt:  # these serve closures and array expressions, which allocate
            unused = InlineClosureLikes, NopythonRewrites
            pipeline.passes = [each for each in pipeline.passes if each[0] not in unused]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Function) -> Any:
        flags = self.state.flags
        whole = _KernelLibrary if flags.nrt else _LeanLibrary
        library: type = _StepLibrary if flags.no_cpython_wrapper else whole
        self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with uncollected():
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
    """A kernel that cannot allocate, and leaves vector instructions to `simd`."""
    compiled = _compile(function, nogil=True, _nrt=False)
    compiled._cache = LeanKernelCache(function)
    return compiled


def step(function: Function, inline: bool = False) -> Function:
    """A function that only kernels call. It cannot allocate, so it counts no references."""
    if "print" in function.__code__.co_names:  # it would hang
        raise TypeError(f"The step {function.__name__} cannot print. Use `jit.debugging.trace`.")
    compiled = _compile(function, _nrt=False, no_cpython_wrapper=True, forceinline=inline)
    for_types = compiled.get_call_template
    compiled.get_call_template = lambda types, named: for_types([*map(_widest, types)], named)
    return compiled


def _widest(kind: Any) -> Any:
    """Or a step would be compiled again for each constant and each width of integer."""
    kind = numba.types.unliteral(kind)
    if type(kind) in (numba.types.Tuple, numba.types.UniTuple):
        return numba.types.BaseTuple.from_types([*map(_widest, kind)])
    return numba.int64 if kind in numba.types.signed_domain else kind


def inlined(function: Function) -> Function:
    """A step that runs for every row, where a call would cost more than the work."""
    return step(function, inline=True)
