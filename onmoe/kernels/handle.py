"""Lend many numpy arrays to a kernel as one pointer.

A compiled call costs 33 ns for each array that it is given, which is more than a row costs.
So Python keeps a table of addresses and shapes, and a kernel reads `m.weights` from it.
"""

import copy
from collections.abc import Mapping
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, models, register_model

from onmoe.kernels.lanes import array_at

Handle = Any
# An array's dtype, and the names of the sizes along its axes. Without axes, it is one record.
Spec = tuple[Any, tuple[str, ...]]

_WORDS = 5  # an address and up to four lengths


class HandleType(types.Type):
    def __init__(self, name: str, specs: Mapping[str, Spec]) -> None:
        super().__init__(name)
        self.fields: dict[str, tuple[int, Any]] = {}
        for place, (field, (dtype, axes)) in enumerate(specs.items()):
            item = numba.from_dtype(np.dtype(dtype))
            self.fields[field] = place, types.Array(item, len(axes), "C") if axes else item


register_model(HandleType)(models.OpaqueModel)


@infer_getattr
class _Fields(AttributeTemplate):
    key = HandleType

    def generic_resolve(self, handle: HandleType, field: str) -> Any:  # type: ignore[override]
        return handle.fields[field][1] if field in handle.fields else None


@lower_getattr_generic(HandleType)
def _read_field(context: Any, builder: Any, handle: HandleType, table: Any, field: str) -> Any:
    place, kind = handle.fields[field]
    word = ir.IntType(64)
    words = builder.bitcast(table, word.as_pointer())

    def read(offset: int) -> Any:
        value = builder.load(builder.gep(words, [word(_WORDS * place + offset)]))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(kind, types.Record):
        return builder.inttoptr(read(0), context.get_value_type(kind))
    address = builder.inttoptr(read(0), ir.IntType(8).as_pointer())
    return array_at(context, builder, kind, address, [read(1 + i) for i in range(kind.ndim)])


def attacher(name: str, specs: Mapping[str, Spec]) -> Any:
    """A function for kernels that turns a `Table`'s address into a handle."""
    kind = HandleType(name, specs)

    def attach(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return builder.inttoptr(
                builder.fptoui(arguments[0], ir.IntType(64)), context.get_value_type(kind)
            )

        return kind(types.float64), emit

    return intrinsic(attach)


class Table:
    """The Python side of a handle. It keeps the arrays that it lends alive."""

    def __init__(self, specs: Mapping[str, Spec], **arrays: np.ndarray) -> None:
        self._specs = specs
        self._places = {name: place for place, name in enumerate(specs)}
        self._words = np.zeros((len(specs), _WORDS), np.int64)
        # numba reads a float argument three times as fast as a large integer.
        self.address = float(self._words.ctypes.data)
        self.arrays: dict[str, np.ndarray] = {}
        self.lend(**arrays)

    def copy(self) -> "Table":
        other = copy.copy(self)
        other._words, other.arrays = self._words.copy(), dict(self.arrays)
        other.address = float(other._words.ctypes.data)
        return other

    def lend(self, **arrays: np.ndarray) -> None:
        for name, array in arrays.items():
            dtype, axes = self._specs[name]
            if array.dtype != dtype or array.ndim != len(axes) or not array.flags.c_contiguous:
                raise TypeError(f"{name} is not laid out as the kernels expect")
            # The old array stays alive until the table no longer points to it.
            self.arrays[name], _ = array, self.arrays.get(name)
            self._words[self._places[name], : 1 + array.ndim] = array.ctypes.data, *array.shape
