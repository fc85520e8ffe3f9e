"""Reading a dict in compiled code. A value that is not plain goes to `Reader.cells`."""

import datetime
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from onmoe.core import calendar
from onmoe.core.batch import CALENDAR, CELL, INSTANT, NUMBER, WALL_CLOCK
from onmoe.core.parts import record
from onmoe.inputs.spelling import EXACT
from onmoe.jit import compiler, cpython, handle
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

TYPES = {
    **{
        kind.__name__: kind
        for kind in (dict, str, int, bool, float, np.float64, np.float32, np.int64)
    },
    "none": type(None),
    "date": datetime.date,
    "datetime": datetime.datetime,
}
MEMOS = "keys", "texts", "names_only", "calendars", "names"
CALLS = "cells", "text_cells", "name_cells", "time_in"
KNOWN = record(
    **dict.fromkeys([*TYPES, *MEMOS, *CALLS], "i8"), time_key="i8"
)  # addresses, and a key
FIELDS = {
    "known": (KNOWN, 0),
    "cells": (CELL, 1),
    "offsets": (np.dtype("i8"), 1),  # where the row's cells start, and where they end
    "last_keys": (record(name="i8", key="i8"), 1),  # the next dict probably has the same names
    "cursor": (np.dtype("i8"), 1),  # position, name, value and an overflow flag
}
DONE, NOT_A_DICT, NO_ROOM = range(3)
_CELL_BYTES = CELL.itemsize
_attach = handle.attacher("Reader", FIELDS)


@functools.cache
def compiled() -> Callable[[float, Any], int]:
    """`read(address of a table of FIELDS, x)`"""

    def read(table: float, x: Any) -> int:
        return _read(_attach(table), cpython.address_of(x))

    return compiler.direct(compiler.entry(read, holding_gil=True), types.float64, cpython.OBJECT)


@inlined
def _put(r: Handle, count: int, key: int, value: float, kind: int) -> int:
    # The last cell is spare, for what does not fit.
    cell = r.cells[min(count, len(r.cells) - 1)]
    cell.key, cell.value, cell.kind = key, value, kind
    return count + 1


@kernel
def _copy(r: Handle, count: int, packed: int, key: int) -> int:
    """Add the cells in a bytes object, under a key unless they have their own."""
    start = cpython.bytes_start(packed)
    for at in range(start, start + cpython.bytes_size(packed), _CELL_BYTES):
        count = _put(
            r, count, cpython.word_at(at) | key, cpython.float_at(at + 8), cpython.word_at(at + 16)
        )
    return count


@kernel
def _copy_result(r: Handle, count: int, function: int, arguments: int, key: int) -> int:
    """Call with the cursor's last so many of name and value, and add the cells that come back."""
    packed = cpython.call(
        function, int(np.int64(r.cursor.ctypes.data)) + 24 - 8 * arguments, arguments
    )
    count = _copy(r, count, packed, key)
    cpython.release(packed)
    return count


@inlined
def _key(r: Handle, place: int, name: int) -> int:
    """A column's key, plus one if it is categorical; just 1 if Python is yet to meet it."""
    if place < len(r.last_keys) and r.last_keys[place].name == name:
        return r.last_keys[place].key
    is_plain = cpython.type_of(name) in (r.known.str, r.known.int)
    found = cpython.dict_item(r.known.keys, name) if is_plain else 0
    if not found:
        return 1
    key = cpython.as_integer(found, np.int64(r.cursor.ctypes.data) + 24)
    if place < len(r.last_keys):
        cpython.retain(name)  # for the list, which keeps its address from being reused
        cpython.set_list_item(r.known.names, place, name)
        r.last_keys[place].name, r.last_keys[place].key = name, key
    return key


@kernel
def _read_moment(r: Handle, count: int, key: int, parts: int, moment: int, has_time: bool) -> int:
    year, month, day = cpython.date_of(moment)
    microseconds = calendar.day_number(year, month, day) * 86_400_000_000
    microseconds += cpython.microseconds_of(moment) if has_time else 0
    hour, weekday, season = calendar.parts(microseconds)
    keys = cpython.bytes_start(parts)
    count = _put(r, count, cpython.word_at(keys), hour, CALENDAR)
    count = _put(r, count, cpython.word_at(keys + 8), float(weekday), CALENDAR)
    count = _put(r, count, cpython.word_at(keys + 16), float(season), CALENDAR)
    count = _put(r, count, key, microseconds / 1e6, INSTANT)
    return _put(r, count, key, microseconds / 1e6, WALL_CLOCK)


@kernel
def _read_spelled(r: Handle, count: int, key: int, parts: int) -> int:
    """The cursor's value, a string in a column of times. Nothing if it spells none."""
    known, text = r.known, r.cursor[2]
    moment = cpython.call(known.time_in, int(np.int64(r.cursor.ctypes.data)) + 16, 1)
    kind = cpython.type_of(moment)
    if kind == known.date or (kind == known.datetime and not cpython.has_zone(moment)):
        count = _read_moment(r, count, key, parts, moment, kind != known.date)
    elif kind != known.none:
        r.cursor[2] = moment
        count = _copy_result(r, count, known.cells, 2, 0)
        r.cursor[2] = text
    cpython.release(moment)
    return count


@inlined
def _read(r: Handle, x: int) -> int:
    known, cursor, count, place = r.known, r.cursor, r.offsets[0], 0
    if cpython.type_of(x) != known.dict:
        return NOT_A_DICT
    at, cursor[0] = np.int64(cursor.ctypes.data), 0
    while cpython.dict_next(x, at, at + 8, at + 16):
        name, value, before = cursor[1], cursor[2], count
        key, kind, place = _key(r, place, name), cpython.type_of(value), place + 1
        if key & 1:
            if key != 1 and kind == known.str:
                found = cpython.dict_item(known.names_only, value)
                if found:
                    count = _copy(r, count, found, key & ~1)
                else:
                    count = _copy_result(r, count, known.name_cells, 1, key & ~1)
        elif kind in (known.float, known.float64, known.float32):
            number = cpython.as_float(value)
            count = count if math.isinf(number) else _put(r, count, key, number, NUMBER)
        elif kind == known.str:
            found = cpython.dict_item(known.texts, value)
            parts = 0 if found else cpython.dict_item(known.calendars, name)
            if found:
                count = _copy(r, count, found, key)
            elif parts:
                count = _read_spelled(r, count, key, parts)
            elif key != known.time_key:
                count = _copy_result(r, count, known.text_cells, 1, key)
        elif kind in (known.int, known.bool, known.int64):
            whole = cpython.as_integer(value, at + 24)
            is_exact = cursor[3] & 0xFFFFFFFF == 0 and -EXACT < whole < EXACT
            count = _put(r, count, key, float(whole), NUMBER) if is_exact else count
        elif kind == known.none:
            continue
        elif kind == known.date or (kind == known.datetime and not cpython.has_zone(value)):
            found = cpython.dict_item(known.calendars, name)
            count = (
                _read_moment(r, count, key, found, value, kind != known.date) if found else count
            )
        if count == before:
            count = _copy_result(r, count, known.cells, 2, 0)
    r.offsets[1] = count
    return DONE if count < len(r.cells) else NO_ROOM
