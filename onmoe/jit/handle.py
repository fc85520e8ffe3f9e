"""Lend many numpy arrays to a kernel as one pointer.

A compiled call costs 33 ns for each array that it is given, which is more than a row costs.
So Python keeps a table of addresses and shapes, and a kernel reads `m.features` from it.
A handle can also carry modules, as `m.head`, whose kernels are chosen while compiling.
"""

import weakref
from collections.abc import Mapping
from types import ModuleType, SimpleNamespace
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, models, register_model

from onmoe.jit import plain
from onmoe.jit.compiler import PLAIN
from onmoe.jit.lowering import array_at

Handle = Any
# Each array's dtype and number of axes. Without axes, it is one record.
Fields = Mapping[str, tuple[np.dtype, int]]

_WORDS = 5  # an address and up to four lengths
_PLAIN_TABLES: weakref.WeakValueDictionary[float, "Table"] = weakref.WeakValueDictionary()


class HandleType(types.Type):
    def __init__(self, name: str, fields: Fields, modules: Mapping[str, ModuleType]) -> None:
        super().__init__(name)
        self.fields, self.modules = fields, modules
        self.places = {field: place for place, field in enumerate(fields)}
        self.kinds: dict[str, Any] = {}

    def kind_of(self, field: str) -> Any:
        if field in self.modules:
            return types.Module(self.modules[field])
        if field in self.fields and field not in self.kinds:
            item, axes = numba.from_dtype(self.fields[field][0]), self.fields[field][1]
            self.kinds[field] = types.Array(item, axes, "C") if axes else item
        return self.kinds.get(field)


register_model(HandleType)(models.OpaqueModel)


@infer_getattr
class _Attributes(AttributeTemplate):
    key = HandleType

    def generic_resolve(self, handle: HandleType, field: str) -> Any:  # type: ignore[override]
        return handle.kind_of(field)


@lower_getattr_generic(HandleType)
def _read_field(context: Any, builder: Any, handle: HandleType, table: Any, field: str) -> Any:
    if field in handle.modules:
        return context.get_dummy_value()
    kind, word = handle.kind_of(field), ir.IntType(64)
    words = builder.bitcast(table, word.as_pointer())

    def read(offset: int) -> Any:
        value = builder.load(builder.gep(words, [word(_WORDS * handle.places[field] + offset)]))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(kind, types.Record):
        return builder.inttoptr(read(0), context.get_value_type(kind))
    address = builder.inttoptr(read(0), ir.IntType(8).as_pointer())
    return array_at(context, builder, kind, address, [read(1 + i) for i in range(kind.ndim)])


def attacher(name: str, fields: Fields, **modules: ModuleType) -> Any:
    """A function for kernels that turns a `Table`'s address into a handle."""
    if PLAIN:
        return lambda address: _PLAIN_TABLES[address].as_plain(modules)
    kind = HandleType(name, fields, modules)

    def attach(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return builder.inttoptr(
                builder.fptoui(arguments[0], ir.IntType(64)), context.get_value_type(kind)
            )

        return kind(types.float64), emit

    return intrinsic(attach)


class Table:
    """The Python side of a handle. It keeps the arrays that it lends alive."""

    def __init__(self, fields: Fields, **arrays: np.ndarray) -> None:
        self._fields = fields
        self._places = {name: place for place, name in enumerate(fields)}
        self._words = np.zeros((len(fields), _WORDS), np.int64)
        # numba reads a float argument three times as fast as a large integer.
        self.address = float(self._words.ctypes.data)
        self.arrays: dict[str, np.ndarray] = {}
        self.lend(**arrays)
        if PLAIN:
            _PLAIN_TABLES[self.address] = self

    def copy(self) -> "Table":
        """Another table of the same arrays."""
        other = Table(self._fields)
        other._words[:], other.arrays = self._words, dict(self.arrays)
        return other

    def lend(self, **arrays: np.ndarray) -> None:
        """Put these arrays in the place of those of the same names."""
        for name, array in arrays.items():
            if (array.dtype, array.ndim) != self._fields[name] or not array.flags.c_contiguous:
                raise TypeError(f"{name} is not laid out as the kernels expect")
            # The old array stays alive until the table no longer points to it.
            self.arrays[name], _ = array, self.arrays.get(name)
            self._words[self._places[name], : 1 + array.ndim] = array.ctypes.data, *array.shape

    def as_plain(self, modules: Mapping[str, ModuleType]) -> Handle:
        """The handle for kernels that run as plain Python."""
        unlent = {
            name: np.zeros((0,) * axes, dtype) for name, (dtype, axes) in self._fields.items()
        }
        arrays = {name: plain.wrapped(array) for name, array in (unlent | self.arrays).items()}
        return SimpleNamespace(**arrays, **modules)
