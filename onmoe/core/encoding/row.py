"""The current row: its cells in the order of their keys, so that column order changes nothing."""

import math

import numpy as np

from onmoe.core import chance
from onmoe.core.batch import CATEGORY, CELL, LISTED, MAX_ROW, NUMBER, SPELLING, WALL_CLOCK
from onmoe.core.encoding.scale import LARGEST
from onmoe.core.parts import Growth, need, scratch
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import prefetch

# How far the current row has been worked out. Any learning takes it back to RAW.
RAW, DERIVED, ENCODED = range(3)
AHEAD = 8  # rows

WORK = {
    "cells": "i8",
    "ordered": "i8",  # cells in `cell_order`
    "digest": "i8",
    "stage": "i8",
    "time": "f8",  # NaN if the row has none
    "wall_clock": "f8",
}
ARRAYS = {
    "cells": scratch(CELL, "cells"),
    "gathered": scratch(CELL, "cells"),
    "cell_order": scratch("i4", "cells"),
}
GROWS = {"cells": Growth(64, doubles=True, most=MAX_ROW)}


@kernel
def take(m: Handle, batch: Handle, i: int) -> bool:
    """Make row i the current row, without its missing values; False if that needs more room."""
    work, cells, order = m.work, m.cells, m.cell_order
    if len(batch.columns):
        given, length = m.gathered, _gather(m, batch, i)
    else:
        given, length = batch.cells[batch.offsets[i] :], batch.offsets[i + 1] - batch.offsets[i]
    if length > len(cells):
        m.wanted.cells = need(m, length, 0)
        return False
    _arrange(m, given, length)
    count, digest = 0, 0
    work.time = work.wall_clock = math.nan
    for j in range(length):
        cell = given[order[j]]
        key, value, kind = cell.key, min(max(cell.value, -LARGEST), LARGEST) + 0.0, cell.kind
        if math.isnan(cell.value):
            continue
        if key == m.clock.column and not CATEGORY <= kind <= SPELLING:  # a number is seconds too
            work.time = work.time if kind == WALL_CLOCK else value + m.clock.shift
            work.wall_clock = value
        cells[count].key, cells[count].value, cells[count].kind = key, value, kind
        digest += chance.mix(key, chance.bits(value))
        count += (key != m.clock.column) & (kind != WALL_CLOCK)
    digest |= 1
    if digest != work.digest:
        work.stage = RAW
    work.cells, work.digest = count, digest
    return True


@inlined
def find_numbers(m: Handle, keys: np.ndarray, count: int, numbers: np.ndarray) -> None:
    """Write the current row's number for each of the first keys, or NaN where it has none."""
    for n in range(count):
        numbers[n] = math.nan
        for i in range(m.work.cells):
            if m.cells[i].key == keys[n] and m.cells[i].kind == NUMBER:
                numbers[n] = min(max(m.cells[i].value, -1e30), 1e30)


@inlined
def _gather(m: Handle, batch: Handle, i: int) -> int:
    """Collect the cells of a table's row, as far as there is room; return how many they are."""
    gathered, columns, values, count = m.gathered, batch.columns, batch.values, 0
    start, step = i * batch.span.row_step, batch.span.column_step
    for j in range(len(columns)):
        column, value = columns[j], values[start + j * step]
        prefetch(values, start + j * step + AHEAD * batch.span.row_step)
        if column.kind == LISTED:
            for place in range(batch.offsets[int(value)], batch.offsets[int(value) + 1]):
                gathered[min(count, len(gathered) - 1)] = batch.cells[place]
                count += 1
        else:
            cell = gathered[min(count, len(gathered) - 1)]
            cell.key, cell.value, cell.kind = column.key, value, column.kind
            count += 1
    return count


@inlined
def _precedes(cells: np.ndarray, first: int, second: int) -> bool:
    one, other = cells[first].key, cells[second].key
    return (one < other) | ((one == other) & (first < second))


@inlined
def _arrange(m: Handle, cells: np.ndarray, length: int) -> None:
    """Shell-sort `cell_order`, unless the last row's order fits this one too."""
    order, fits = m.cell_order, length == m.work.ordered
    for j in range(1, length if fits else 0):
        fits &= _precedes(cells, order[j - 1], order[j])
    if fits:
        return
    m.work.ordered, gap = length, 1
    for j in range(length):
        order[j] = j
    while gap < length // 3:
        gap = 3 * gap + 1
    while gap:
        for last in range(gap, length):
            moving, j = order[last], last
            while j >= gap and _precedes(cells, moving, order[j - gap]):
                order[j] = order[j - gap]
                j -= gap
            order[j] = moving
        gap //= 3
