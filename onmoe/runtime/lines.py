"""A source's rows on their way to a job, each with its number."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from onmoe.errors import LimitError
from onmoe.inputs import frames, values
from streams import BadRow

MOST_SORTED_VALUES = 500_000_000  # About 4 GB, and as much again while they are sorted.


@dataclass
class Lines:
    """Features, labels with null for none, and each row's place in its source, from 1."""

    X: pa.Table | list[dict]
    y: pa.Array
    numbers: np.ndarray
    #: Whether the last one had no line end, so that it may be half written.
    is_open: bool = False

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice) -> "Lines":
        start, stop, _ = rows.indices(len(self))
        is_open = self.is_open and start < stop == len(self)
        return Lines(self.X[start:stop], self.y[start:stop], self.numbers[start:stop], is_open)

    def take(self, places: Any) -> "Lines":
        X = [self.X[i] for i in places] if isinstance(self.X, list) else self.X.take(places)
        return Lines(X, self.y.take(places), self.numbers[places])

    def column(self, name: Any) -> list:
        """A feature's values, with None where it is absent."""
        if isinstance(self.X, list):
            return [x.get(name) for x in self.X]
        return self.X[name].to_pylist() if name in self.X.column_names else [None] * len(self)


def as_names(column: list) -> list:
    """Ids, or the names of series. Whole numbers are ints, although a table holds floats."""
    return [int(name) if type(name) is float and name % 1 == 0 else name for name in column]


def dicts(X: pa.Table | list[dict]) -> list[dict[Any, Any]]:
    """Without the missing values."""
    rows = X if isinstance(X, list) else X.to_pylist()
    return [{name: value for name, value in x.items() if value is not None} for x in rows]


def without(X: pa.Table | list[dict], names: Iterable[str | None]) -> pa.Table | list[dict]:
    """Rows without these columns, if they have them."""
    if not (unwanted := set(names) - {None}):
        return X
    if isinstance(X, list):
        return [type(x)({name: v for name, v in x.items() if name not in unwanted}) for x in X]
    kept = [name for name in X.column_names if name not in unwanted]
    return X.select(kept) if kept else [{} for _ in range(len(X))]


def cut(batches: Iterable[Lines], most: int) -> Iterator[Lines]:
    for lines in batches:
        for start in range(0, len(lines), most):
            yield lines if len(lines) <= most else lines[start : start + most]


def rearranged(
    batches: list[Lines], order: np.ndarray, keeps_order: bool = True
) -> Iterator[Lines]:
    """The rows at these places among all.

    Those whose columns differ in type cannot share a batch, so unless it `keeps_order`, they come
    one type after another.
    """
    kinds: dict[Any, list[int]] = {}
    for place, lines in enumerate(batches):
        kinds.setdefault((getattr(lines.X, "schema", None), lines.y.type), []).append(place)
    starts = np.cumsum([0, *map(len, batches)])
    wholes: list[Lines] = []
    whole_of, place_in = np.zeros((2, starts[-1]), int)
    for places in kinds.values():
        rows = np.concatenate([np.arange(starts[place], starts[place + 1]) for place in places])
        whole_of[rows], place_in[rows] = len(wholes), np.arange(len(rows))
        wholes.append(_joined([batches[place] for place in places]))
    order = order if keeps_order else order[whole_of[order].argsort(kind="stable")]
    for run in np.split(order, np.flatnonzero(np.diff(whole_of[order])) + 1) if batches else ():
        yield wholes[whole_of[run[0]]].take(place_in[run])


def _joined(alike: list[Lines]) -> Lines:
    Xs = [lines.X for lines in alike]
    is_table = isinstance(Xs[0], pa.Table)
    X = pa.concat_tables(Xs).combine_chunks() if is_table else [*itertools.chain(*Xs)]
    y = pa.concat_arrays([lines.y for lines in alike])
    return Lines(X, y, np.concatenate([lines.numbers for lines in alike]))


def times_of(lines: Lines, column: str) -> np.ndarray:
    """In seconds, with NaN for a row that has no time or a bad one."""
    with contextlib.suppress(ValueError):
        if not isinstance(lines.X, list) and column in lines.X.column_names:
            return frames.instants_of(column, nw.from_native(lines.X).get_column(column))
    times = np.full(len(lines), math.nan)
    for row, value in enumerate(lines.column(column)):
        with contextlib.suppress(ValueError):
            times[row] = values.instant(column, value)
    return times


def in_time_order(batches: Iterable[Lines], column: str) -> Iterator[Lines]:
    """All rows, sorted in memory. One without a time stays after the row before it."""
    held, size = [], 0
    for lines in batches:
        held.append(lines)
        width = 10 * len(lines.X[0]) if isinstance(lines.X, list) else lines.X.num_columns
        if (size := size + len(lines) * (width + 4)) > MOST_SORTED_VALUES:
            raise LimitError("the rows are not in time order, and too many to sort; sort the file")
    times = np.concatenate([times_of(lines, column) for lines in held])
    latest = np.maximum.accumulate(np.where(np.isnan(times), 0, np.arange(len(times))))
    return rearranged(held, times[latest].argsort(kind="stable"))


def refusal(source: str, number: int, error: Exception) -> BadRow:
    """For a row that was read, but that the model does not take."""
    return BadRow(f"{source}, row {number:,}: {error}", "skip_bad_rows")


def skip_remark(number: int, error: Exception) -> str:
    return f"row {number:,} is skipped: {error}"
