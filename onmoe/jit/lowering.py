"""Short cuts through numba's typing and lowering, for what kernels do most.

numba tries a hundred overloads for each `a[i]` or `min`, and emits dozens of instructions that
LLVM then has to remove. These halve the time to compile.
"""

import copy
import functools
import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, lowering
from numba.core.registry import cpu_target
from numba.cpython.builtins import do_minmax

_WORD = ir.IntType(64)
_COUNT, _ITEM_SIZE, _DATA, _SHAPE, _STRIDES = range(2, 7)  # fields of numba's array
_COMPARISONS = {min: operator.lt, max: operator.gt}


@functools.cache
def remembering_typer() -> Any:
    """numba's typing context, which works each call's signature out only once."""
    context = copy.copy(cpu_target.typing_context)
    resolve = functools.cache(
        lambda f, given: cpu_target.typing_context.resolve_function_type(f, given, {})
    )

    def resolve_function_type(function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords:
            return cpu_target.typing_context.resolve_function_type(function, arguments, keywords)
        if getattr(function, "typing_key", None) in _COMPARISONS:
            return context.unify_types(*map(types.unliteral, arguments))(*arguments)
        return resolve(function, tuple(map(_plain_index(function, arguments), arguments)))

    context.resolve_function_type = resolve_function_type  # type: ignore[method-assign]
    return context


def _plain_index(function: Any, arguments: Any) -> Any:
    """A constant means no more than any number, except as the index of a tuple."""
    is_numeric = all(isinstance(a, types.Number | types.Array | types.Literal) for a in arguments)
    return types.unliteral if is_numeric else lambda kind: kind


@functools.cache
def _size_of(kind: Any) -> int:
    return cpu_target.target_context.get_abi_sizeof(kind)


def array_at(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any]) -> Any:
    """Emit a C-ordered array over memory that someone else owns."""
    array = context.get_value_type(kind)(None)
    pointer = array.type.elements[_DATA]
    size, count = _size_of(pointer.pointee), _WORD(1)
    array = builder.insert_value(array, _WORD(size), _ITEM_SIZE)
    for axis in reversed(range(kind.ndim)):
        array = builder.insert_value(array, shape[axis], [_SHAPE, axis])
        array = builder.insert_value(array, builder.mul(count, _WORD(size)), [_STRIDES, axis])
        count = shape[axis] if axis == kind.ndim - 1 else builder.mul(count, shape[axis])
    array = builder.insert_value(array, count, _COUNT)
    return builder.insert_value(array, builder.bitcast(address, pointer), _DATA)


def parts_of(builder: Any, array: Any) -> tuple[Any, list[Any]]:
    """An array's address and shape."""
    axes = range(array.type.elements[_SHAPE].count)
    return builder.extract_value(array, _DATA), [
        builder.extract_value(array, [_SHAPE, a]) for a in axes
    ]


def _unsigned(index: Any) -> Any:
    if isinstance(index, types.Tuple | types.UniTuple):
        return types.Tuple([_unsigned(part) for part in index.types])
    return types.uintp if isinstance(index, types.Integer) else index


class Lower(lowering.Lower):
    """Indices are unsigned: testing each for Python's `a[-1]` would double a row's cost."""

    def _locate(self, array: Any, index: Any) -> tuple[Any, list[Any]] | None:
        """The address and the shape of `array[index]`, if it is plain and need not be checked."""
        context, builder = self.context, self.builder
        kind, indexer = self.typeof(array.name), self.typeof(index.name)
        is_tuple = isinstance(indexer, types.BaseTuple)
        kinds = list(indexer) if is_tuple else [indexer]
        is_plain = isinstance(kind, types.Array) and kind.layout == "C"
        if (
            not is_plain
            or context.enable_boundscheck
            or not all(isinstance(k, types.Integer) for k in kinds)
        ):
            return None
        given = self.loadvar(index.name)
        (address, shape) = parts_of(builder, self.loadvar(array.name))
        places = cgutils.unpack_tuple(builder, given, len(kinds)) if is_tuple else [given]
        places = [
            context.cast(builder, p, k, types.intp) for p, k in zip(places, kinds, strict=True)
        ]
        offset = places[0]
        for axis in range(1, kind.ndim):
            offset = builder.mul(offset, shape[axis])
            offset = builder.add(offset, places[axis]) if axis < len(places) else offset
        return builder.gep(address, [offset], inbounds=True), shape[len(places) :]

    def _as_unsigned(self, signature: Any) -> Any:
        array, index, *value = signature.args
        is_array = isinstance(array, types.Array)
        return signature.replace(args=(array, _unsigned(index), *value)) if is_array else signature

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        if (found := self._locate(value, index)) is None:
            return super().lower_getitem(resty, expr, value, index, self._as_unsigned(signature))
        context, kind, (address, shape) = self.context, signature.return_type, found
        if shape:
            item = array_at(context, self.builder, kind, address, shape)
        else:
            item = context.unpack_value(self.builder, kind, address, align=1)
        return context.cast(self.builder, item, kind, resty)

    def lower_setitem(self, target_var: Any, index_var: Any, value_var: Any, signature: Any) -> Any:
        if (found := self._locate(target_var, index_var)) is None or found[1]:
            return super().lower_setitem(
                target_var, index_var, value_var, self._as_unsigned(signature)
            )
        kind, given = self.typeof(target_var.name).dtype, self.typeof(value_var.name)
        value = self.context.cast(self.builder, self.loadvar(value_var.name), given, kind)
        return self.context.pack_value(self.builder, kind, value, found[0], align=1)

    def lower_call(self, resty: Any, expr: Any) -> Any:
        comparison = _COMPARISONS.get(getattr(self.typeof(expr.func.name), "typing_key", None))  # type: ignore[arg-type]
        if comparison is None:
            return super().lower_call(resty, expr)
        kinds = [self.typeof(a.name) for a in expr.args]
        values = [self.loadvar(a.name) for a in expr.args]
        kind = self.fndesc.calltypes[expr].return_type
        values = [
            self.context.cast(self.builder, v, k, kind) for v, k in zip(values, kinds, strict=True)
        ]
        found = do_minmax(self.context, self.builder, [kind] * len(values), values, comparison)
        return self.context.cast(self.builder, found, kind, resty)
