"""Vector instructions for kernels: a slice of eight floats, which computes as an array does.

    for rows in simd_slices(count):
        products[rows] = first[rows] * second[rows]

A leaf's batches are a few dozen rows, too few for the loops that a compiler would make. The last
slice may reach past `count`, so arrays are padded, and `before` masks the lanes that count.
Sums keep one order, so every processor gets the same bits.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

LANES = 8
Vector = Any
"""Eight floats, or a mask of eight booleans. A single number stands for eight of itself."""

_WORD = ir.IntType(64)
_FLOATS = ir.VectorType(ir.DoubleType(), LANES)


class _Type(types.Type):
    def __init__(self, name: str, machine_type: ir.Type) -> None:
        self.machine_type = machine_type
        super().__init__(name)

    def unify(self, _context: Any, other: Any) -> Any:
        return self if self == _floats and isinstance(other, types.Number) else None


class _Slices(types.SimpleIteratorType):
    pass


_floats, _mask = _Type("floats", _FLOATS), _Type("mask", ir.VectorType(ir.IntType(1), LANES))
_slice, _places = _Type("slice", _WORD), _Type("places", ir.VectorType(ir.IntType(32), LANES))
_slices = _Slices("slices", _slice)
register_model(_Type)(lambda owner, kind: models.PrimitiveModel(owner, kind, kind.machine_type))
register_model(_Slices)(
    lambda owner, kind: models.StructModel(
        owner, kind, [("next", types.EphemeralPointer(types.int64)), ("stop", types.int64)]
    )
)


def _instruction(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes a function for kernels out of one that builds its instructions."""

    def define(build: Callable[..., Any]) -> Any:
        def lower(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            return build(builder, *values)

        def name() -> None:
            raise NotImplementedError(f"Only kernels can call {build.__name__}.")

        _type(name, lambda *given: result(*arguments))
        lower_builtin(name, *arguments)(lower)
        return name

    return define


def _type(function: Any, signature_for: Callable[..., Any]) -> None:
    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, _named: Any) -> Any:
            return signature_for(*arguments)

    infer_global(function, types.Function(Template))


def _extend(functions: list[Any], signature: Any, build: Callable[..., Any]) -> None:
    """Teaches some of Python's or NumPy's own functions to take lanes."""
    for function in functions:
        _type(function, lambda *given: signature if signature.args[0] in given else None)
        lower_builtin(function, *signature.args)(lambda _, code, __, values: build(code, *values))


def _shuffle(builder: Any, first: Any, second: Any, places: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), LANES)([*places]))


def _spread(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _WORD(0))
    return _shuffle(builder, one, one, [0] * LANES)


@lower_cast(types.Number, _Type)
def _from_number(context: Any, builder: Any, kind: Any, _to: Any, value: Any) -> Any:
    return _spread(builder, context.cast(builder, value, kind, types.float64))


def _compare(sign: str) -> Callable[..., Any]:
    return lambda builder, first, second: builder.fcmp_ordered(sign, first, second)


def _pick(sign: str) -> Callable[..., Any]:
    """As Python's `min` and `max`: if either is NaN, the first."""
    return lambda code, first, other: code.select(_compare(sign)(code, other, first), other, first)


_COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}
for _name, _sign in _COMPARISONS.items():
    _extend([getattr(operator, _name)], _mask(_floats, _floats), _compare(_sign))
_OPERATORS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}
for _name, _method in (_OPERATORS | {"and": "and_", "or": "or_"}).items():
    _kind = _floats if _name in _OPERATORS else _mask
    _pair = [getattr(operator, f"__{in_place}{_name}__") for in_place in ("", "i")]
    _extend(_pair, _kind(_kind, _kind), getattr(ir.IRBuilder, _method))
_extend([operator.invert], _mask(_mask), ir.IRBuilder.not_)
_extend([min], _floats(_floats, _floats), _pick("<"))
_extend([max], _floats(_floats, _floats), _pick(">"))
_extend([abs], _floats(_floats), lambda code, x: _pick(">")(code, x, code.fneg(x)))
_extend(
    [np.sqrt],
    _floats(_floats),
    lambda code, x: code.call(
        cgutils.get_or_insert_function(
            code.module, ir.FunctionType(_FLOATS, [_FLOATS]), f"llvm.sqrt.v{LANES}f64"
        ),
        [x],
    ),
)
_extend([np.isnan], _mask(_floats), lambda code, x: code.fcmp_unordered("uno", x, x))


def where(mask: Vector, if_so: Vector, if_not: Vector) -> Vector:
    """Also for single numbers, so that one function can serve both."""
    return if_so if mask else if_not


_extend([where], _floats(_mask, _floats, _floats), ir.IRBuilder.select)
_extend([where], types.float64(types.boolean, types.float64, types.float64), ir.IRBuilder.select)


def _fold(combine: Callable[..., Any]) -> Any:
    def fold(builder: Any, lanes: Any) -> Any:
        for gap in (4, 2, 1):
            others = _shuffle(builder, lanes, lanes, (lane ^ gap for lane in range(LANES)))
            lanes = combine(builder, lanes, others)
        return builder.extract_element(lanes, _WORD(0))

    return _instruction(types.float64, _floats)(fold)


total, least, greatest = _fold(ir.IRBuilder.fadd), _fold(_pick("<")), _fold(_pick(">"))


@_instruction(_floats, _floats)
def running_totals(builder: Any, lanes: Any) -> Any:
    for gap in (1, 2, 4):
        earlier = _shuffle(builder, _FLOATS(None), lanes, range(LANES - gap, 2 * LANES - gap))
        lanes = builder.fadd(lanes, earlier)
    return lanes


@_instruction(types.int64, _mask)
def first_true(builder: Any, mask: Any) -> Any:
    """LANES if there is none."""
    bits = builder.bitcast(mask, ir.IntType(LANES))
    return builder.zext(builder.cttz(bits, cgutils.false_bit), _WORD)


@_instruction(_slice, types.int64)
def slice_at(_builder: Any, start: Any) -> Any:
    return start


@_instruction(types.int64, _slice)
def start_of(_builder: Any, rows: Any) -> Any:
    return rows


@_instruction(_mask, _slice, types.int64)
def before(builder: Any, rows: Any, stop: Any) -> Any:
    lanes = ir.VectorType(_WORD, LANES)([*range(LANES)])
    return builder.icmp_signed("<", lanes, _spread(builder, builder.sub(stop, rows)))


def _simd_slices(_context: Any, _stop: Any) -> Any:
    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        slices = context.make_helper(builder, _slices)
        slices.next, slices.stop = cgutils.alloca_once_value(builder, _WORD(0)), values[0]
        return slices._getvalue()

    return _slices(types.int64), lower


simd_slices: Any = intrinsic(_simd_slices)


@lower_builtin("iternext", _Slices)
@iternext_impl(RefType.UNTRACKED)
def _next_slice(context: Any, builder: Any, _signature: Any, values: Any, result: Any) -> None:
    slices = context.make_helper(builder, _slices, values[0])
    start = builder.load(slices.next)
    result.set_valid(builder.icmp_signed("<", start, slices.stop))
    result.yield_(start)
    builder.store(builder.add(start, _WORD(LANES)), slices.next)


def _address(context: Any, builder: Any, kind: Any, array: Any, place: Any, count: int) -> Any:
    """Of `count` elements in a row. numba's bounds checks cover only its own indexing."""
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        places_to_start = builder.sub(builder.extract_value(array.shape, 0), _WORD(count - 1))
        cgutils.do_boundscheck(context, builder, place, places_to_start)
    return cgutils.get_item_pointer(context, builder, kind, array, [place])


def _loading(array: Any, index: Any) -> Any:
    if index in (_slice, _places):
        return (_places if array.dtype == types.int32 else _floats)(array, index)


def _storing(array: Any, index: Any, _value: Any) -> Any:
    return types.none(array, index, _floats) if index == _slice else None


_type(operator.getitem, _loading)
_type(operator.setitem, _storing)


@lower_builtin(operator.getitem, types.Array, _Type)
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """A slice of 32-bit integers gives places, which can index another array."""
    (kind, index_kind), (array, index) = signature.args, values
    lanes = signature.return_type.machine_type(None)
    if index_kind == _slice and kind.is_contig:
        address = _address(context, builder, kind, array, index, LANES)
        return builder.load(builder.bitcast(address, lanes.type.as_pointer()), align=1)
    for lane in map(_WORD, range(LANES)):
        if index_kind == _slice:
            place = builder.add(index, lane)
        else:
            place = builder.zext(builder.extract_element(index, lane), _WORD)
        address = _address(context, builder, kind, array, place, 1)
        lanes = builder.insert_element(lanes, builder.load(address), lane)
    return lanes


@lower_builtin(operator.setitem, types.Array, _slice, _floats)
def _store(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """Into a row of floats or integers."""
    kind, (array, start, lanes) = signature.args[0], values
    assert kind.is_contig
    if isinstance(kind.dtype, types.Integer):
        lanes = builder.fptosi(lanes, ir.VectorType(context.get_data_type(kind.dtype), LANES))
    address = _address(context, builder, kind, array, start, LANES)
    builder.store(lanes, builder.bitcast(address, lanes.type.as_pointer()), align=1)
