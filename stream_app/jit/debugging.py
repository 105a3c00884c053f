"""Looking inside a kernel while it runs."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic


def _trace(_context: Any, *numbers: Any) -> Any:
    """Prints numbers on one line. Python's `print` needs the interpreter, which a step lacks."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        given = zip(cgutils.unpack_tuple(builder, values[0]), numbers, strict=True)
        floats = [context.cast(builder, value, kind, types.float64) for value, kind in given]
        cgutils.printf(builder, " ".join(["%.15g"] * len(floats)) + "\n", *floats)

    return types.none(types.StarArgTuple.from_types(numbers)), lower


trace: Any = intrinsic(_trace)
