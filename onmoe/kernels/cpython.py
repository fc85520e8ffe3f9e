"""Reading a dict of plain values in compiled code, through CPython's stable API.

Unpacking it in Python would cost more than the rest of a cheap row. Only exact built-in types are
touched, so no Python code runs meanwhile and borrowed references stay valid.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from onmoe.kernels.compiler import inlined, kernel
from onmoe.kernels.handle import Handle


def _external(name: str, result: Any, pointers: int) -> Any:
    return types.ExternalFunction(name, result(*[types.int64] * pointers))


_dict_size = _external("PyDict_Size", types.int64, 1)
_dict_next = _external("PyDict_Next", types.int32, 4)
_dict_item = _external("PyDict_GetItem", types.int64, 2)
_as_float = _external("PyFloat_AsDouble", types.float64, 1)
_as_integer = _external("PyLong_AsLongLongAndOverflow", types.int64, 2)
_save_thread = _external("PyEval_SaveThread", types.int64, 0)
_restore_thread = _external("PyEval_RestoreThread", types.void, 1)

_TYPE_OFFSET = object.__basicsize__ - 8
_CHECKING = bool(numba.config.BOUNDSCHECK)  # type: ignore[attr-defined]


class _Object(types.Opaque):
    """Any Python object, borrowed from the caller."""


OBJECT = _Object("object")
register_model(_Object)(models.OpaqueModel)
unbox(_Object)(lambda _, value, context: NativeValue(value))


def _word_at(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], ir.IntType(64).as_pointer()))

    return types.int64(types.int64), emit


def _address_of(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], ir.IntType(64))

    return types.int64(OBJECT), emit


_word: Any = intrinsic(_word_at)
address_of: Any = intrinsic(_address_of)


@inlined
def release_gil() -> int:
    """Returns what `take_gil` needs. A failed bounds check must find the GIL held."""
    return 0 if _CHECKING else _save_thread()


@inlined
def take_gil(thread: int) -> None:
    if thread:
        _restore_thread(thread)


@kernel
def read_dict(batch: Handle, x: int) -> bool:
    """Make the dict at this address the batch's one row; False if Python has to do that."""
    known, keys, values, names = batch.known, batch.keys, batch.values, batch.names
    if _word(x + _TYPE_OFFSET) != known.dict or _dict_size(x) > len(keys):
        return False
    cursor = batch.cursor  # position, name, value and an overflow flag
    at = np.int64(cursor.ctypes.data)
    cursor[0] = cursor[3] = count = 0
    while _dict_next(x, at, at + 8, at + 16):
        name, value = cursor[1], cursor[2]
        if name != names[count]:
            kind = _word(name + _TYPE_OFFSET)
            key = _dict_item(known.keys, name) if kind in (known.str, known.int) else 0
            if not key:
                return False
            names[count], keys[count] = 0, _as_integer(key, at + 24)
        kind, key = _word(value + _TYPE_OFFSET), keys[count] & ~1
        if kind in (known.float, known.float64, known.float32, known.int64):
            number = _as_float(value)
            if math.isinf(number):
                return False
        elif kind in (known.int, known.bool):
            number = float(_as_integer(value, at + 24))
            if cursor[3]:
                return False
        elif kind == known.none:
            number = math.nan
        else:
            category = _dict_item(known.categories, value) if kind == known.str else 0
            if not category:
                return False
            key, number = key | 1, _as_float(category)
        keys[count], values[count] = key, number
        count += 1
    batch.offsets[1] = count
    return True
