"""Many rows on their way to the kernels: frames, arrays, sparse matrices and lists of dicts.

Reading a batch validates all of it, so that a bad row is refused before any row is learned.
"""

import contextlib
import dataclasses
import math
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np

from onmoe.core.batch import CALENDAR, CELL, INSTANT, LISTED, NUMBER, WALL_CLOCK
from onmoe.inputs import frames
from onmoe.inputs.reader import SPARSE_CELL, DictBuffer, Reader, check_width
from onmoe.inputs.spelling import EXACT

CHUNK_VALUES = 1 << 17
DENSE_COLUMNS = 256  # a sparse matrix with no more is read as a dense one
FEW_ROWS = 48  # a frame with no more is read as dicts
_SMALL_FRAME = 1 << 20


class Chunk(NamedTuple):
    """Rows as arrays of `core.batch`, and the steps through a table's values."""

    arrays: dict[str, np.ndarray]
    steps: tuple[int, int] = (0, 0)


@dataclasses.dataclass
class Rows:
    """Rows as runs of cells. `value_at(row, name)` gives a raw value back, to name a series by."""

    cells: np.ndarray
    offsets: np.ndarray
    value_at: Callable[[np.ndarray, Hashable], list] = lambda rows, name: [None] * len(rows)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def chunk_rows(self) -> int:
        return CHUNK_VALUES

    def chunk(self, rows: slice | np.ndarray) -> Chunk:
        if isinstance(rows, slice):
            return Chunk({"cells": self.cells, "offsets": self.offsets[rows.start : rows.stop + 1]})
        counts = np.diff(self.offsets)[rows]
        offsets = np.r_[0, counts.cumsum()]
        places = np.arange(offsets[-1]) + (self.offsets[rows] - offsets[:-1]).repeat(counts)
        return Chunk({"cells": self.cells[places], "offsets": offsets})

    def instants(self, key: int) -> np.ndarray:
        """Each row's time in this column, in seconds; NaN where it has none."""
        return _instants(self.cells[: self.offsets[-1]], self.offsets, key)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> "Rows":
        """These one after another."""
        counts = np.concatenate([np.diff(part.offsets) for part in parts])
        cells = [part.cells[part.offsets[0] : part.offsets[-1]] for part in parts]
        return Rows(np.concatenate(cells), np.r_[0, counts.cumsum()])


def _instants(cells: np.ndarray, offsets: np.ndarray, key: int) -> np.ndarray:
    found = np.flatnonzero((cells["key"] == key) & np.isin(cells["kind"], (NUMBER, INSTANT)))
    times = np.full(len(offsets) - 1, math.nan)
    times[offsets.searchsorted(found, "right") - 1] = cells["value"][found]
    return times


class Table(Rows):
    """Rows as columns of numbers. A LISTED column's numbers are places in `offsets`."""

    def __init__(self, length: int, reader: Reader) -> None:
        super().__init__(np.zeros(0, CELL), np.zeros(1, np.int64))
        self._length, self._reader = length, reader
        self._heads: list[tuple[int, float, int]] = []
        self._columns: Any = []  # or a matrix with a column for each head

    def __len__(self) -> int:
        return self._length

    @property
    def chunk_rows(self) -> int:
        # An odd length keeps the columns of a chunk off each other's cache sets.
        return (CHUNK_VALUES // max(len(self._heads), 8) + 16) | 1

    def chunk(self, rows: slice | np.ndarray) -> Chunk:
        arrays = {
            "columns": np.array(self._heads, CELL),
            "cells": self.cells,
            "offsets": self.offsets,
        }
        count = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        if not self._heads:
            return Chunk({"offsets": np.zeros(count + 1, np.int64)})
        if isinstance(self._columns, list):
            numbers = np.empty((len(self._heads), count))
            for place, column in enumerate(self._columns):
                numbers[place] = column[rows]
            return Chunk(arrays | {"values": numbers.ravel()}, (1, count))
        taken = self._columns[rows]
        taken = taken if isinstance(taken, np.ndarray) else taken.toarray()
        if taken.strides[0] < taken.strides[1]:
            return Chunk(
                arrays | {"values": np.ascontiguousarray(taken.T, float).ravel()}, (1, count)
            )
        return Chunk(
            arrays | {"values": np.ascontiguousarray(taken, float).ravel()}, (len(self._heads), 1)
        )

    def instants(self, key: int) -> np.ndarray:
        for place, (own, _, kind) in enumerate(self._heads):
            if own == key and kind in (NUMBER, INSTANT, LISTED):
                column = (
                    self._columns[place]
                    if isinstance(self._columns, list)
                    else self._columns[:, place]
                )
                return (
                    _instants(self.cells, self.offsets, key)[column] if kind == LISTED else column
                )
        return np.full(len(self), math.nan)

    def add_matrix(self, matrix: Any, names: Sequence[Hashable]) -> None:
        """Make these numbers the whole table."""
        self._heads = [(self._reader.key(name), 0.0, NUMBER) for name in names]
        self._columns = matrix

    def _add(self, key: int, kind: int, numbers: np.ndarray) -> None:
        self._heads.append((key, 0.0, kind))
        self._columns.append(numbers)
        check_width(len(self._heads))

    def add_series(self, series: nw.Series, name: Hashable) -> None:
        """Add a column of a frame."""
        dtype, is_free = series.dtype, name not in self._reader.categorical
        if is_free and dtype in (nw.Datetime, nw.Date):
            return self.add_times(name, *frames.microseconds_of(series))
        if is_free and (dtype.is_float() or dtype.is_integer() or dtype == nw.Boolean):
            numbers = frames.numbers_of(series)
            if dtype.is_float() or not _has_long_numbers(numbers):
                return self.add_numbers(name, numbers)
        return self.add_distinct(name, *frames.factorize(series))

    def add_numbers(self, name: Hashable, numbers: np.ndarray) -> None:
        _refuse_infinite(name, numbers)
        self._add(self._reader.key(name), NUMBER, numbers)

    def add_times(
        self, name: Hashable, wall_clock: np.ndarray, instant: np.ndarray, is_missing: np.ndarray
    ) -> None:
        """Add a column of microseconds since 1970."""
        keys = *self._reader.calendar_keys(name), *[self._reader.key(name, "time")] * 2
        parts = *frames.calendar_of(wall_clock), instant / 1e6, wall_clock / 1e6
        for key, kind, part in zip(
            keys, (*[CALENDAR] * 3, INSTANT, WALL_CLOCK), parts, strict=True
        ):
            self._add(key, kind, np.where(is_missing, math.nan, part) if is_missing.any() else part)

    def add_distinct(self, name: Hashable, distinct: Sequence[Any], codes: np.ndarray) -> None:
        """Add a column whose rows have these places among its distinct values."""
        try:
            packed, key = self._reader.column_cells(name, distinct), self._reader.key(name)
        except ValueError:  # A value by itself does not know its row.
            reals = [v if isinstance(v, float | np.floating | Decimal) else 0 for v in distinct]
            _refuse_infinite(name, np.array(reals, float)[codes])
            raise
        counts = np.fromiter(map(len, packed), np.int64, len(packed)) // CELL.itemsize
        check_width(counts.max(initial=0) + len(self._heads))
        cells, first = np.frombuffer(bytearray().join(packed), CELL), len(self.offsets) - 1
        cells["key"][cells["key"] == 0] = key
        if (
            counts.max(initial=0) == 1
            and (cells[["key", "kind"]] == cells[["key", "kind"]][0]).all()
        ):
            numbers = np.full(len(packed), math.nan)
            numbers[counts > 0] = cells["value"]
            return self._add(cells["key"][0], cells["kind"][0], numbers[codes])
        self.cells, self.offsets = (
            np.r_[self.cells, cells],
            np.r_[self.offsets, len(self.cells) + counts.cumsum()],
        )
        return self._add(key, LISTED, first + codes.astype(np.int64))


def read(X: Any, reader: Reader) -> Rows:
    """Any kind of batch."""
    if isinstance(X, Rows):
        return X
    if (frame := frames.as_frame(X)) is not None:
        return _from_frame(frame, reader)
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(X):
        return _from_sparse(X, reader)
    if isinstance(X, Sequence) and all(type(x) is dict or isinstance(x, Mapping) for x in X):
        return _from_dicts(X, reader)
    array = np.asarray(X, dtype=object if isinstance(X, Sequence) else None)
    if array.ndim != 2:
        raise ValueError(
            "X must be a data frame, a matrix or a list of dicts, "
            f"not a {type(X).__name__} of {array.ndim} dimensions"
        )
    return _from_array(np.array(X.tolist(), object) if np.ma.is_masked(X) else array, reader)


def _from_dicts(X: Sequence[Mapping], reader: Reader) -> Rows:
    buffer = DictBuffer(reader)
    offsets = buffer.read_all(X)
    return Rows(buffer.cells, offsets, lambda rows, name: [X[row].get(name) for row in rows])


def _has_long_numbers(numbers: np.ndarray) -> bool:
    lowest = np.fmin.reduce(numbers, None, initial=0)
    highest = np.fmax.reduce(numbers, None, initial=0)
    return lowest <= -EXACT or highest >= EXACT


def _refuse_infinite(name: Hashable, numbers: np.ndarray) -> None:
    if numbers.dtype.kind == "f" and np.isinf(numbers).any():
        row = np.isinf(numbers).argmax()
        raise ValueError(f"Feature {name!r} is infinite in row {row}; give NaN for a missing value")


def _from_array(
    array: np.ndarray, reader: Reader, names: Sequence[Hashable] | None = None
) -> Table:
    check_width(array.shape[1])
    table, kind = Table(len(array), reader), array.dtype.kind
    names = range(array.shape[1]) if names is None else names
    table.value_at = lambda rows, name: array[rows, names.index(name)].tolist()
    if reader.categorical or not (kind in "bf" or (kind in "iu" and not _has_long_numbers(array))):
        for name, column in zip(names, array.T, strict=True):
            if kind not in "bfiu":
                table.add_distinct(name, *frames.factorize_objects(list(column)))
            elif name in reader.categorical or (kind in "iu" and _has_long_numbers(column)):
                distinct, codes = np.unique(column, return_inverse=True)
                table.add_distinct(name, distinct.tolist(), codes)
            else:
                table.add_numbers(name, column)
        return table
    if kind == "f" and np.isinf(array).any():
        column = int(np.isinf(array).any(axis=0).argmax())
        _refuse_infinite(names[column], array[:, column])
    table.add_matrix(array, names)
    return table


def _from_frame(frame: Any, reader: Reader) -> Rows:
    check_width(len(frame.columns))
    for name in {reader.time} - {None, *frame.columns}:
        raise ValueError(f"The time column {name!r} is not among the columns {frame.columns[:20]}")
    if 0 < len(frame) <= FEW_ROWS:
        with contextlib.suppress(ValueError):  # By column, the refusal names its row.
            return _from_dicts(frames.dicts_of(frame), reader)
    # Taking a frame apart costs 25 µs a column, which is more than copying a small one.
    is_small = 0 < math.prod(frame.shape) <= _SMALL_FRAME and not reader.categorical
    if is_small and all(dtype.is_float() or dtype.is_integer() for dtype in frame.schema.dtypes()):
        numbers = frames.matrix_of(frame)
        if not _has_long_numbers(numbers):
            return _from_array(numbers, reader, frame.columns)
    table = Table(len(frame), reader)
    table.value_at = lambda rows, name: frame.get_column(name)[rows].to_list()
    for name, series in zip(frame.columns, frame.iter_columns(), strict=True):
        table.add_series(series, name)
    return table


def _from_sparse(matrix: Any, reader: Reader) -> Rows:
    """What a sparse matrix leaves out is zero."""
    matrix = matrix.tocsr(copy=True)
    matrix.sum_duplicates()
    if (infinite := np.isinf(matrix.data)).any():
        raise ValueError(f"Feature {matrix.indices[infinite][0]} is infinite")
    if reader.categorical or reader.time is not None:
        raise ValueError(
            "A sparse matrix holds only numbers, so it has no time, series or categorical column"
        )
    if matrix.shape[1] <= DENSE_COLUMNS:
        table = Table(matrix.shape[0], reader)
        table.add_matrix(matrix, range(matrix.shape[1]))
        return table
    matrix.eliminate_zeros()
    columns, codes = np.unique(matrix.indices, return_inverse=True)
    cells = np.zeros(len(codes), CELL)
    cells["key"] = np.array([reader.key(j) for j in columns.tolist()], np.int64)[codes]
    cells["value"] = matrix.data
    cells = np.insert(cells, matrix.indptr[1:], np.frombuffer(SPARSE_CELL, CELL))
    check_width(np.diff(matrix.indptr).max(initial=0) + 1)
    return Rows(cells, matrix.indptr + np.arange(len(matrix.indptr)))
