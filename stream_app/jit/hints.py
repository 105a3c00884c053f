"""What a kernel knows and the processor cannot guess. Neither changes a result."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

CACHE_LINE = 64


def _either(_context: Any, _condition: Any, _if_so: Any, _if_not: Any) -> Any:
    """One of two integers, without a jump: for a condition that is as good as random."""

    def lower(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        choice = builder.select(*values)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return types.int64(types.boolean, types.int64, types.int64), lower


def _prefetch(_context: Any, array: Any, _start: Any, _stop: Any) -> Any:
    """Starts to bring `array[start:stop]` into the cache. Going past its end does no harm."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        parts = context.make_array(array)(context, builder, values[0])
        stride = builder.extract_value(parts.strides, 0)
        start, stop = (builder.mul(place, stride) for place in values[1:])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, to_keep, as_data = map(cgutils.int32_t, (0, 3, 1))
        with cgutils.for_range_slice(builder, start, stop, start.type(CACHE_LINE)) as (byte, _):
            address = cgutils.pointer_add(builder, parts.data, byte, cgutils.voidptr_t)
            builder.call(function, [address, to_read, to_keep, as_data])

    return types.none(array, types.int64, types.int64), lower


either: Any = intrinsic(_either)
prefetch: Any = intrinsic(_prefetch)
