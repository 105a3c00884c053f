"""Hands a named tuple of arrays to kernels as one pointer.

numba passes tuples by value, which for a tree is some two hundred words at every call, and has
to unpack each array whenever Python calls a kernel. Through a reference, `tree.nodes` reads the
same in a kernel but costs only the arrays that it uses.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model
from numba.np.arrayobj import populate_array

WORDS = 4
"""Per array: its address and up to three lengths."""


class Reference:
    """Keeps its arrays alive for as long as kernels may be given its `address`."""

    arrays: Any

    def __init__(self, arrays: Any, earlier: "Reference | None" = None) -> None:
        """Asking NumPy for an address is slow, so those that `earlier` has are not asked again."""
        known = dict(zip(map(id, earlier.arrays), earlier._rows, strict=True)) if earlier else {}
        self.arrays = arrays
        self._rows: list[tuple[int, ...]] = [
            known.get(id(array)) or (array.ctypes.data, *array.shape, 0, 0)[:WORDS]
            for array in arrays
        ]
        self._table = np.array(self._rows, np.int64)
        self.address: int = self._table.ctypes.data

    @cached_property
    def size(self) -> int:
        return sum(array.nbytes for array in self.arrays)


class _ReferenceType(types.Type):
    def __init__(self, name: str, members: dict[str, types.Array]) -> None:
        self.members = members
        super().__init__(name)


register_model(_ReferenceType)(models.OpaqueModel)


@infer_getattr
class _Members(AttributeTemplate):
    key = _ReferenceType

    def generic_resolve(self, reference: _ReferenceType, name: str) -> Any:  # type: ignore[override]
        return reference.members.get(name)


@lower_getattr_generic(_ReferenceType)
def _member(context: Any, builder: Any, reference: _ReferenceType, value: Any, name: str) -> Any:
    kind, word = reference.members[name], ir.IntType(64)
    table, first = builder.bitcast(value, word.as_pointer()), list(reference.members).index(name)
    words = [
        builder.load(builder.gep(table, [word(WORDS * first + i)])) for i in range(1 + kind.ndim)
    ]
    for load in words:  # the table never changes, so loops need not read it again
        load.set_metadata("invariant.load", builder.module.add_metadata([]))
    address, *shape = words
    strides = [word(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(address, array.data.type)
    populate_array(array, data, shape, strides, itemsize=strides[-1], meminfo=None)
    return impl_ret_borrowed(context, builder, kind, array._getvalue())


def opener(name: str, axes: Mapping[str, tuple[Any, ...]]) -> Any:
    """The function by which a kernel opens an address. `axes` has each array's dtype and axes."""
    members = {
        member: types.Array(numba.from_dtype(np.dtype(dtype)), len(shape), "C")
        for member, (dtype, *shape) in axes.items()
    }
    kind = _ReferenceType(name, members)

    def open_reference(_context: Any, _address: Any) -> Any:
        def lower(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(kind))

        return kind(types.int64), lower

    return intrinsic(open_reference)
