"""Rows on their way in: from a batch to the current row, and through the queue of those waiting."""

import math
from typing import Any

import numpy as np

from onmoe.kernels.compiler import inlined, kernel
from onmoe.kernels.handle import Handle
from onmoe.kernels.scale import LARGEST

QueuedRow = Any


@inlined
def queued(m: Handle, index: int) -> QueuedRow:
    return m.queue[index & (len(m.queue) - 1)]


@inlined
def _set(row: np.ndarray, i: int, key: int, value: float) -> bool:
    """Write an entry of the current row; return whether it was there already."""
    same = (row[i].key == key) & (row[i].value == value)
    row[i].key, row[i].value = key, value
    return same


@inlined
def extent(batch: Handle, i: int) -> tuple[int, int]:
    """Where the keys of row i start, and how many they are."""
    if len(batch.offsets):
        return batch.offsets[i], batch.offsets[i + 1] - batch.offsets[i]
    return 0, len(batch.keys)


@kernel
def take(m: Handle, batch: Handle, i: int) -> None:
    """Make row i the current row, by order of keys and without missing values."""
    work, row, order, values = m.work, m.row, m.order, batch.values
    first, length = extent(batch, i)
    start, step = (first, 1) if len(batch.offsets) else (i * batch.steps[0], batch.steps[1])
    keys = batch.keys[first:]
    _arrange(m, keys, length)
    count, same = 0, True
    for j in range(length):
        key, value = keys[order[j]], values[start + order[j] * step]
        if math.isnan(value):
            continue
        if key & 1:  # the value is the hash of a category
            key, value = key ^ (np.int64(value) << 1), 1.0
        same &= _set(row, count, key, min(max(value, -LARGEST), LARGEST))
        count += 1
    work.consulted &= same and count == work.count
    work.count = count


@inlined
def _arrange(m: Handle, keys: np.ndarray, length: int) -> None:
    """Shell-sort `order` by key, unless the last row's order fits this one too."""
    order, fits = m.order, length == m.work.ordered
    for j in range(1, length if fits else 0):
        fits &= keys[order[j - 1]] < keys[order[j]]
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
            while j >= gap and keys[order[j - gap]] > keys[moving]:
                order[j] = order[j - gap]
                j -= gap
            order[j] = moving
        gap //= 3


@kernel
def load(m: Handle, owner: Handle, waiting: QueuedRow) -> None:
    """Make a row of the owner's queue the current row."""
    entries, row, same = owner.entries, m.row, waiting.count == m.work.count
    for i in range(waiting.count):
        entry = entries[(waiting.start + i) & (len(entries) - 1)]
        same &= _set(row, i, entry.key, entry.value)
    m.work.consulted &= same
    m.work.count = waiting.count


@inlined
def has_room(m: Handle) -> bool:
    core, wanted = m.core, m.work.wanted
    kept = core.entries - queued(m, core.learned).start if core.learned < core.stored else 0
    wanted.queue, wanted.entries = core.stored - core.learned + 1, kept + m.work.count
    return wanted.queue <= len(m.queue) and wanted.entries <= len(m.entries)


@inlined
def store(m: Handle, target: float, weight: float) -> QueuedRow:
    core, waiting, entries, row = m.core, queued(m, m.core.stored), m.entries, m.row
    start, count = core.entries, m.work.count
    waiting.start, waiting.count = start, count
    waiting.target, waiting.weight = min(max(target, -LARGEST), LARGEST), min(weight, LARGEST)
    for i in range(count):
        entries[(start + i) & (len(entries) - 1)] = row[i]
    if core.classify:
        core.labels = max(core.labels, int(target) + 1)
    core.entries += count
    core.stored += 1
    return waiting
