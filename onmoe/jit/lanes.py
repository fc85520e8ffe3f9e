"""Sixteen float32 values as one number, so that kernels are vectorised by construction.

`blocks(array)` views an array's last axis as lanes, which add, multiply and compare like scalars.
LLVM maps them to the widest registers that the machine has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from onmoe.jit.compiler import PLAIN, inlined
from onmoe.jit.lowering import array_at, parts_of

WIDTH = 16

Lanes = Any
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_BYTES = ir.VectorType(ir.IntType(8), WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_intrinsic: Callable[..., Any] = intrinsic


@_intrinsic
def blocks(_: Any, array: Any) -> Any:
    """A float32 array whose last axis counts lanes instead of numbers."""
    if array.dtype != types.float32 or array.layout != "C":
        return None
    kind = types.Array(_LANES, array.ndim, "C", aligned=False)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address, (*outer, last) = parts_of(builder, arguments[0])
        return array_at(
            context, builder, kind, address, [*outer, builder.udiv(last, last.type(WIDTH))]
        )

    return kind(array), emit


@_intrinsic
def all_blocks(_: Any, array: Any) -> Any:
    """A float32 array of any shape as one vector of lanes."""
    kind = types.Array(_LANES, 1, "C", aligned=False)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        source = context.make_array(array)(context, builder, arguments[0])
        length = builder.udiv(source.nitems, source.nitems.type(WIDTH))
        return array_at(context, builder, kind, source.data, [length])

    return kind(array), emit


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _operation(instruction: Callable[..., Any], result: Any = _LANES) -> Callable[..., Any]:
    """Make `instruction(builder, *vectors)` callable from kernels, on lanes or numbers."""

    def function(*_: Any) -> Any:
        raise NotImplementedError("lanes exist only in compiled code")

    def typer(a: Any, b: Any = None, c: Any = None, d: Any = None) -> Any:
        return result

    type_callable(function)(lambda _: typer)
    lower_builtin(function, types.VarArg(types.Any))(_lowering(instruction))
    return function


def _lowering(instruction: Callable[..., Any]) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return instruction(builder, *(_widen(context, builder, *pair) for pair in pairs))

    return emit


def _arithmetic(name: str, *operators: Any) -> None:
    emit = _lowering(lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"]))
    for function in operators:
        type_callable(function)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
        for pair in (_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES):
            lower_builtin(function, *pair)(emit)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv, operator.itruediv)


def _choose(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _fold(combine: Callable[..., Any]) -> Callable[..., Any]:
    """Reduce lanes to a number in a fixed order, so that every call site rounds alike."""

    def instruction(builder: Any, vector: Any) -> Any:
        while (half := vector.type.count // 2) > 0:
            mask = ir.VectorType(ir.IntType(32), half)
            low = builder.shuffle_vector(vector, vector, mask(list(range(half))))
            high = builder.shuffle_vector(vector, vector, mask(list(range(half, 2 * half))))
            vector = combine(builder, low, high)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return _operation(instruction, types.float32)


spread = _operation(lambda _, a: a)
positions = _operation(
    lambda builder, a: builder.fadd(a, _FLOATS([float(i) for i in range(WIDTH)]))
)
where_less = _operation(_choose)
where_equal = _operation(lambda b, x, y, *choices: b.select(b.fcmp_ordered("==", x, y), *choices))
lesser = _operation(lambda builder, a, b: _choose(builder, a, b, a, b))
greater = _operation(lambda builder, a, b: _choose(builder, b, a, a, b))
swapped = _operation(lambda b, a: b.shuffle_vector(a, a, _INTEGERS([i ^ 1 for i in range(WIDTH)])))
first_lane = _operation(lambda b, a: b.extract_element(a, ir.IntType(32)(0)), types.float32)
total = _fold(lambda builder, a, b: builder.fadd(a, b))
highest = _fold(lambda builder, a, b: _choose(builder, b, a, a, b))
lowest = _fold(lambda builder, a, b: _choose(builder, a, b, a, b))

_MANTISSA, _BIAS = _INTEGERS([23] * WIDTH), _INTEGERS([127] * WIDTH)
_exponent = _operation(
    lambda b, x: b.sitofp(b.sub(b.lshr(b.bitcast(x, _INTEGERS), _MANTISSA), _BIAS), _FLOATS)
)
_two_to_the = _operation(
    lambda b, n: b.bitcast(b.shl(b.add(b.fptosi(n, _INTEGERS), _BIAS), _MANTISSA), _FLOATS)
)
square_root = _operation(lambda builder, a: _call(builder, "llvm.sqrt.v16f32", _FLOATS, a))
_LN2 = 0.6931471805599453


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@_intrinsic
def gather(_: Any, table: Any, places: Any) -> Any:
    """The values of a float32 vector at the whole numbers in `places`."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.make_array(table)(context, builder, arguments[0]).data
        indices, found = builder.fptosi(arguments[1], _INTEGERS), _FLOATS(ir.Undefined)
        for lane in map(ir.IntType(32), range(WIDTH)):
            value = builder.load(builder.gep(data, [builder.extract_element(indices, lane)]))
            found = builder.insert_element(found, value, lane)
        return found

    return _LANES(table, _LANES), emit


@_intrinsic
def whole_block(_: Any, array: Any, block: Any) -> Any:
    """One block of an integer array of any shape, read as 32-bit integers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = builder.bitcast(parts_of(builder, arguments[0])[0], _INTEGERS.as_pointer())
        index = context.cast(builder, arguments[1], signature.args[1], types.intp)
        return builder.sitofp(builder.load(builder.gep(start, [index]), align=4), _FLOATS)

    return _LANES(array, block), emit


def _bytes_at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(
        builder.bitcast(parts_of(builder, arguments[0])[0], _BYTES.as_pointer()), [index]
    )


@_intrinsic
def byte_block(_: Any, array: Any, block: Any) -> Any:
    """One block of a vector of bytes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _bytes_at(context, builder, signature, arguments)
        return builder.sitofp(builder.zext(builder.load(address, align=1), _INTEGERS), _FLOATS)

    return _LANES(array, block), emit


@_intrinsic
def put_byte_block(_: Any, array: Any, block: Any, values: Any) -> Any:
    """Store whole numbers below 256 as one block of a vector of bytes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = builder.trunc(builder.fptosi(arguments[2], _INTEGERS), _BYTES)
        builder.store(whole, _bytes_at(context, builder, signature, arguments), align=1)
        return context.get_dummy_value()

    return types.none(array, block, _LANES), emit


@_intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Ask for the memory of an item, which need not exist, ahead of its use."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        index = context.cast(builder, arguments[1], signature.args[1], types.intp)
        address = builder.gep(parts_of(builder, arguments[0])[0], [index])
        for_reading, kept_near, as_data = map(ir.IntType(32), (0, 3, 1))
        address = builder.bitcast(address, ir.IntType(8).as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, kept_near, as_data)
        return context.get_dummy_value()

    return types.none(array, place), emit


_PERMUTES = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
_permute = _operation(
    lambda b, values, places: _call(
        b, "llvm.x86.avx512.permvar.sf.512", _FLOATS, values, b.fptosi(places, _INTEGERS)
    )
)


def _pick_by_permuting(table: Any, count: int, places: Lanes) -> Lanes:
    found = _permute(blocks(table)[0], places)
    for b in range(1, block_count(count)):
        found = where_less(places, b * WIDTH, found, _permute(blocks(table)[b], places))
    return found


def _pick_by_loading(table: Any, count: int, places: Lanes) -> Lanes:
    return gather(table, places)


#: `gather` from the first `count` values, which are few.
pick = inlined(_pick_by_permuting if _PERMUTES and not PLAIN else _pick_by_loading)

if PLAIN:
    from onmoe.jit import plain

    globals().update(plain.LANES)


@inlined
def exp(x: Lanes) -> Lanes:
    """e^x to five digits, for x up to 80; never below e^-40, which keeps products normal."""
    x = greater(x, -40.0)
    n = (x * (1 / _LN2) + 12582912.0) - 12582912.0  # adding 1.5 * 2^23 rounds to an integer
    r = x - n * _LN2
    square = r * r
    series = (1.0 + r) + square * ((0.5 + r * (1 / 6)) + square * (1 / 24 + r * (1 / 120)))
    return series * _two_to_the(n)


@inlined
def log(x: Lanes) -> Lanes:
    """ln x to five decimals, for positive x."""
    x = spread(x)
    n = _exponent(x * 2**0.5)
    power = _two_to_the(n)
    t = (x - power) / (x + power)
    square = t * t
    return n * _LN2 + t * (2.0 + square * (2 / 3 + square * (2 / 5)))


@inlined
def block_count(numbers: int) -> int:
    return (numbers + WIDTH - 1) >> 4


@inlined
def magnitude(x: Lanes) -> Lanes:
    return greater(x, 0.0 - x)


def padded(numbers: int) -> int:
    """The next length that is a whole number of lanes."""
    return block_count(numbers) * WIDTH


@inlined
def add_to_lane(values: Lanes, lane: float, amount: float) -> Lanes:
    """Add to one lane without a trip through memory; a lane out of range changes nothing."""
    return where_equal(positions(0), lane, spread(values) + amount, values)
