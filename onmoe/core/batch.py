"""Rows on their way in, and their answers on the way out."""

from typing import Any

import numpy as np

from onmoe.core.parts import record
from onmoe.jit.handle import attacher

MAX_ROW = 1 << 17  # cells in one row

# A value is read as one or more cells, each under the key of its column.
CELL = record(key="i8", value="f8", kind="i8")
NUMBER = 0
CALENDAR = 1  # a number that is part of a date, under a key of its own
CATEGORY = 2  # this and the next two are digests of text
WORD = 3
SPELLING = 4  # of the number before it, which may turn out to be a name
INSTANT = 5  # seconds since 1970 in UTC
WALL_CLOCK = 6  # the same on the value's own clock
LISTED = 7  # in a table: the value is a place in `offsets`, which gives its cells
REMEMBERED = 8  # a derived value of a row from memory, under its feature's key
# A SPELLING under this key says that a column which the row lacks is zero.
SPARSE = 2

RESULT = record(prediction="f8", probability="f8", novelty="f8", expert="i4", concept="i4")
# A quantile lies this part of the way from one level of the model's grid to the next.
LEVEL = record(below="i8", part="f8")
SPAN = record(next="i8", stop="i8", timed="i8", row_step="i8", column_step="i8", skips_levels="i8")

_FIELDS: dict[str, tuple[Any, int]] = {
    "span": (SPAN, 0),
    # A table has `columns`, whose `value` is unused, and `values`, which the span's steps index.
    # Without `columns`, row i has the cells from `offsets[i]`.
    "columns": (CELL, 1),
    "values": ("f8", 1),
    "cells": (CELL, 1),
    "offsets": ("i8", 1),
    "targets": ("f8", 1),
    "weights": ("f8", 1),
    # These may be left out, as may any row's id, by a zero.
    "ids": ("i8", 1),
    "label_times": ("f8", 1),
    "levels": (LEVEL, 1),
    "results": (RESULT, 1),
    "probabilities": ("f8", 2),
    "quantiles": ("f8", 2),
}
FIELDS = {name: (np.dtype(dtype), axes) for name, (dtype, axes) in _FIELDS.items()}
attach = attacher("Batch", FIELDS)
