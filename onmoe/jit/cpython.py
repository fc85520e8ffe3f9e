"""Python objects in compiled code, known by their addresses.

Unpacking a dict in Python would cost more than the rest of a cheap row. These are functions of
CPython's stable API, and the layout of `datetime` objects that its headers give.
"""

import ctypes
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from onmoe.jit.compiler import PLAIN, inlined

_TYPE_OFFSET = object.__basicsize__ - 8
_HAS_ZONE_OFFSET = object.__basicsize__ + 8  # after the hash; the date's bytes follow it
_KEEPS_GIL = PLAIN or bool(numba.config.BOUNDSCHECK)  # type: ignore[attr-defined]
_C_TYPES: dict[Any, Any] = {
    types.int64: ctypes.c_int64,
    types.int32: ctypes.c_int32,
    types.float64: ctypes.c_double,
}


def _external(name: str, result: Any, pointers: int) -> Any:
    if PLAIN:
        kind = ctypes.PYFUNCTYPE(_C_TYPES.get(result), *[ctypes.c_int64] * pointers)
        return kind((name, ctypes.pythonapi))
    return types.ExternalFunction(name, result(*[types.int64] * pointers))


dict_next = _external("PyDict_Next", types.int32, 4)
dict_item = _external("PyDict_GetItem", types.int64, 2)
as_float = _external("PyFloat_AsDouble", types.float64, 1)
as_integer = _external("PyLong_AsLongLongAndOverflow", types.int64, 2)
bytes_start = _external("PyBytes_AsString", types.int64, 1)
bytes_size = _external("PyBytes_Size", types.int64, 1)
retain = _external("Py_IncRef", types.void, 1)
set_list_item = _external("PyList_SetItem", types.int32, 3)
release = _external("Py_DecRef", types.void, 1)
_call = _external("PyObject_Vectorcall", types.int64, 4)
_save_thread = _external("PyEval_SaveThread", types.int64, 0)
_restore_thread = _external("PyEval_RestoreThread", types.void, 1)


class _Object(types.Opaque):
    """Any Python object, borrowed from the caller."""


OBJECT = _Object("object")
register_model(_Object)(models.OpaqueModel)
unbox(_Object)(lambda _, value, context: NativeValue(value))


def _loader(kind: Any, c_type: Any) -> Any:
    def load(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            pointer = context.get_value_type(kind).as_pointer()
            return builder.load(builder.inttoptr(arguments[0], pointer))

        return kind(types.int64), emit

    return (lambda address: c_type.from_address(int(address)).value) if PLAIN else intrinsic(load)


def _address_of(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], ir.IntType(64))

    return types.int64(OBJECT), emit


def _propagate(_: Any, result: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        with builder.if_then(builder.icmp_signed("==", arguments[0], ir.IntType(64)(0))):
            context.call_conv.return_exc(builder)
        return arguments[0]

    return types.int64(types.int64), emit


word_at = _loader(types.int64, ctypes.c_int64)
float_at = _loader(types.float64, ctypes.c_double)
_byte_at = _loader(types.uint8, ctypes.c_uint8)
address_of: Any = id if PLAIN else intrinsic(_address_of)
_or_raise: Any = int if PLAIN else intrinsic(_propagate)


@inlined
def type_of(value: int) -> int:
    return word_at(value + _TYPE_OFFSET)


@inlined
def call(function: int, arguments: int, count: int) -> int:
    """Call with `count` objects whose addresses stand at `arguments`. `release` the result."""
    return _or_raise(_call(function, arguments, count, 0))


@inlined
def has_zone(moment: int) -> bool:
    return _byte_at(moment + _HAS_ZONE_OFFSET) != 0


@inlined
def date_of(moment: int) -> tuple[int, int, int]:
    """The year, month and day of a `date` or `datetime`."""
    at = moment + _HAS_ZONE_OFFSET + 1
    return 256 * _byte_at(at) + _byte_at(at + 1), 0 + _byte_at(at + 2), 0 + _byte_at(at + 3)


@inlined
def microseconds_of(moment: int) -> int:
    """How far into its day a `datetime` is."""
    at = moment + _HAS_ZONE_OFFSET + 5
    seconds = 3600 * _byte_at(at) + 60 * _byte_at(at + 1) + _byte_at(at + 2)
    return seconds * 10**6 + 65536 * _byte_at(at + 3) + 256 * _byte_at(at + 4) + _byte_at(at + 5)


@inlined
def release_gil() -> int:
    """Returns what `take_gil` needs. A failed bounds check must find the GIL held."""
    return 0 if _KEEPS_GIL else _save_thread()


@inlined
def take_gil(thread: int) -> None:
    if thread:
        _restore_thread(thread)
