"""Components: classes of arrays and numbers that read the same in Python and in kernels.

    class Window(Component):
        count: int = 0
        weights: Array = array("f8", "window")

A kernel is handed one pointer, to a table of the numbers and of each array's address and shape.
A named tuple would be copied whole at every call, and could not hold a number that changes.
"""

import math
from collections.abc import Container, Hashable, Mapping
from functools import cache, lru_cache
from inspect import get_annotations
from struct import Struct
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

from stream_app.jit.hints import CACHE_LINE

Array = NDArray[Any]
Record = Any
"""One element of an array whose dtype has fields."""
_T = TypeVar("_T")
Changed = Annotated[_T, "changed"]
"""Marks an argument that a kernel writes to. It only reads the others."""
NONE = -1
"""In place of an index."""
ABSENT: Any = None
"""Declares a part that is not there until it is set. No kernel may read it before."""

_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}
_WORD = ir.IntType(64)


class Layout(NamedTuple):
    dtype: np.dtype[Any]
    axes: tuple[str | int, ...]
    fill: float

    def shape(self, sizes: Mapping[Any, int]) -> tuple[int, ...]:
        return tuple([axis if type(axis) is int else sizes.get(axis, 0) for axis in self.axes])

    def allocate(self, shape: tuple[int, ...]) -> Array:
        if (size := math.prod(shape) * self.dtype.itemsize) < 64 * CACHE_LINE:
            made = np.zeros(shape, self.dtype)
        else:  # aligned, so that no vector lies across two cache lines
            memory = np.zeros(size + CACHE_LINE, np.uint8)
            made = np.ndarray(shape, self.dtype, memory, -memory.ctypes.data % CACHE_LINE)
        if self.fill:
            made.fill(self.fill)
        return made


def array(dtype: Any, *axes: str | int, fill: float = 0) -> Any:
    """Declares a C-contiguous array. An axis is a length, or a name that `resize` takes."""
    return Layout(np.dtype(dtype), axes, fill)


def record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


class Component:
    """Its annotated attributes are numbers, arrays, or components that are part of it."""

    numbers: ClassVar[dict[str, Any]]
    layouts: ClassVar[dict[str, Layout]]
    parts: ClassVar[dict[str, type["Component"]]]
    _absent: ClassVar[set[str]]
    _places: ClassVar[dict[str, int]]
    _words: ClassVar[int]
    _numba_type_: ClassVar[Any]
    _integers: Any
    _floats: Any

    def __init_subclass__(cls) -> None:
        cls.numbers, cls.layouts, cls.parts, cls._places, cls._words = {}, {}, {}, {}, 0
        cls._absent = {name for name, declared in vars(cls).items() if declared is ABSENT}
        members: dict[str, Any] = {}
        for name, kind in get_annotations(cls).items():
            cls._places[name], declared = cls._words, vars(cls).get(name)
            if isinstance(declared, Layout):
                cls.layouts[name] = declared
                members[name] = types.Array(
                    numba.from_dtype(declared.dtype), len(declared.axes), "C"
                )
                setattr(cls, name, _Member(name, cls._words, 1 + len(declared.axes)))
                cls._words += len(declared.axes)
            elif kind in _NUMBERS:
                cls.numbers[name], members[name] = kind(declared), _NUMBERS[kind]
                setattr(cls, name, _number(kind, cls._words))
            else:
                cls.parts[name], members[name] = kind, kind._numba_type_
                setattr(cls, name, _Member(name, cls._words, 1))
            cls._words += 1
        cls._numba_type_ = _Type(f"{cls.__module__}.{cls.__name__}", members, cls._places)

    def __init__(self, **sizes: int) -> None:
        """An axis whose size is not given is empty."""
        words, empty, others = _plan(cast(Hashable, type(self)), tuple(sizes.items()))
        table = words.copy()
        vars(self).update(
            empty,
            _integers=table.data,
            _floats=table.view(np.float64).data,
            _address=table.ctypes.data,
        )
        for name, layout, shape in others:
            setattr(self, name, layout.allocate(shape))
        for name, kind in self.parts.items():
            setattr(self, name, ABSENT if name in self._absent else kind(**sizes))

    def walk(self, path: str = "") -> list[tuple[str, "Component"]]:
        """This component and all its parts, each with a prefix such as "tree.observers."."""
        found = [(path, self)]
        for name in self.parts:
            if part := getattr(self, name):
                found += part.walk(f"{path}{name}.")
        return found

    def arrays_along(self, *axes: str) -> list[tuple["Component", str, Layout]]:
        layouts, parts = _along(cast(Hashable, type(self)), axes)
        found = [(self, name, layout) for name, layout in layouts]
        for name in parts:
            if part := getattr(self, name):
                found += part.arrays_along(*axes)
        return found

    def resize(self, **sizes: int) -> None:
        """Lengthen or cut these axes, in this component and its parts."""
        length_of: Any = sizes.get
        for owner, name, layout in self.arrays_along(*sizes):
            old = getattr(owner, name)
            shape = tuple(map(length_of, layout.axes, old.shape))
            if shape != old.shape:
                new = layout.allocate(shape)
                if old.size:
                    shared = tuple(map(slice, map(min, shape, old.shape)))
                    new[shared] = old[shared]
                setattr(owner, name, new)

    def take(self, axis: str, indices: Array) -> None:
        """Keep these entries of an axis, in this order."""
        for owner, name, layout in self.arrays_along(axis):
            setattr(owner, name, getattr(owner, name).take(indices, layout.axes.index(axis)))

    def entry_bytes(self, axis: str) -> int:
        """What one more entry along an axis takes, in the arrays that start with it."""
        arrays = (getattr(o, name) for o, name, of in self.arrays_along(axis) if of.axes[0] == axis)
        return sum(each.itemsize * math.prod(each.shape[1:]) for each in arrays)

    def sizes(self, without: Container[str] = ()) -> dict[str, int]:
        """The length of each named axis, in all arrays but those `without`."""
        return {
            axis: length
            for _, owner in self.walk()
            for name, layout in owner.layouts.items()
            for axis, length in zip(layout.axes, getattr(owner, name).shape, strict=True)
            if isinstance(axis, str) and name not in without
        }

    @property
    def nbytes(self) -> int:
        return sum(
            getattr(owner, name).nbytes for _, owner in self.walk() for name in owner.layouts
        )


@lru_cache(maxsize=256)
def _plan(
    kind: Any, sizes: tuple[tuple[str, int], ...]
) -> tuple[Array, dict[str, Array], list[tuple[str, Layout, tuple[int, ...]]]]:
    """A new component's table, its empty arrays, which all can share, and its other arrays."""
    table, empty, others = np.zeros(kind._words, np.int64), {}, []
    for name, default in kind.numbers.items():
        (table.view(np.float64) if type(default) is float else table)[kind._places[name]] = default
    for name, layout in kind.layouts.items():
        if all(shape := layout.shape(dict(sizes))):
            others.append((name, layout, shape))
        else:
            made = empty[name] = layout.allocate(shape)
            table[kind._places[name] :][: 1 + len(shape)] = made.ctypes.data, *shape
    return table, empty, others


@cache
def _along(kind: Any, axes: tuple[str, ...]) -> tuple[list[tuple[str, Layout]], list[str]]:
    """The arrays that have one of these axes, and the parts that hold some."""
    layouts = [(name, of) for name, of in kind.layouts.items() if set(axes) & set(of.axes)]
    return layouts, [name for name, part in kind.parts.items() if any(_along(part, axes))]


def _number(kind: type, place: int) -> property:
    def write_integer(component: Component, value: Any) -> None:
        component._integers[place] = kind(value)

    def write_float(component: Component, value: Any) -> None:
        component._floats[place] = value

    if kind is float:
        return property(lambda component: component._floats[place], write_float)
    if kind is int:
        return property(lambda component: component._integers[place], write_integer)
    return property(lambda component: component._integers[place] != 0, write_integer)


class _Member:
    """Notes an array or a part in the table. It has no `__get__`, so reading one costs nothing."""

    def __init__(self, name: str, place: int, words: int) -> None:
        self._name, self._offset, self._write = name, 8 * place, Struct(f"{words}q").pack_into

    def __set__(self, component: Component, value: Any) -> None:
        component.__dict__[self._name] = value
        if isinstance(value, np.ndarray):
            self._write(component._integers, self._offset, value.ctypes.data, *value.shape)
        else:
            self._write(component._integers, self._offset, value._address if value else 0)


class _Type(types.Type):
    def __init__(self, name: str, members: dict[str, Any], places: dict[str, int]) -> None:
        self.members, self.places = members, places
        super().__init__(name)


register_model(_Type)(models.OpaqueModel)


@infer_getattr
class _Members(AttributeTemplate):
    key = _Type

    def generic_resolve(self, kind: _Type, name: str) -> Any:  # type: ignore[override]
        return kind.members.get(name)


def _interned(unboxing: Any, text: str) -> Any:
    """A Python string that is made once, not at each call."""
    builder, kind = unboxing.builder, unboxing.pyapi.pyobj
    held = cgutils.add_global_variable(builder.module, kind, builder.module.get_unique_name(text))
    held.linkage, held.initializer = "internal", kind(None)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(held))):
        signature = ir.FunctionType(kind, [cgutils.voidptr_t])
        intern = cgutils.get_or_insert_function(
            builder.module, signature, "PyUnicode_InternFromString"
        )
        builder.store(
            builder.call(intern, [unboxing.context.insert_const_string(builder.module, text)]), held
        )
    return builder.load(held)


@unbox(_Type)
def _from_python(kind: _Type, component: Any, unboxing: Any) -> Any:
    address = unboxing.pyapi.object_getattr(component, _interned(unboxing, "_address"))
    table = unboxing.pyapi.long_as_voidptr(address)
    unboxing.pyapi.decref(address)
    return NativeValue(table)


def _word(builder: Any, table: Any, place: int, kind: Any = _WORD) -> Any:
    word = builder.gep(builder.bitcast(table, _WORD.as_pointer()), [_WORD(place)])
    return builder.bitcast(word, kind.as_pointer())


@lower_setattr_generic(_Type)
def _set_number(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    (kind, given), (table, value) = signature.args, values
    member = kind.members[name]
    word = _word(builder, table, kind.places[name], context.get_data_type(member))
    context.pack_value(builder, member, context.cast(builder, value, given, member), word)


@lower_getattr_generic(_Type)
def _get_member(context: Any, builder: Any, kind: _Type, table: Any, name: str) -> Any:
    member, place = kind.members[name], kind.places[name]
    if member in _NUMBERS.values():
        word = _word(builder, table, place, context.get_data_type(member))
        return context.unpack_value(builder, member, word)
    words = [
        builder.load(_word(builder, table, place + i))
        for i in range(1 + getattr(member, "ndim", 0))
    ]
    for load in words:  # no kernel moves an array, so loops need not read these again
        load.set_metadata("invariant.load", builder.module.add_metadata([]))
    address, *shape = words
    if isinstance(member, _Type):
        return builder.inttoptr(address, context.get_value_type(member))
    strides = [_WORD(context.get_abi_sizeof(context.get_data_type(member.dtype)))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    view = context.make_array(member)(context, builder)
    data = builder.inttoptr(address, view.data.type)
    populate_array(view, data, shape, strides, itemsize=strides[-1], meminfo=None)
    return impl_ret_borrowed(context, builder, member, view._getvalue())
