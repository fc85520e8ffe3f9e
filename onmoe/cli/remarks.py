"""Telling the user how a source is read, and which of its numbers may stand for none."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from onmoe.cli import terminal
from streams import Stream
from streams.readers.base import by_column
from streams.stream import Batch

_MOST_NAMES = 12
_ROWS_WATCHED, _ROWS_AT_ONCE = 100_000, 2000
_LEAST_REPEATS, _LEAST_DISTINCT = 3, 10
_USUAL = range(-8, 99)  # Such numbers are too often real.
_FAR = 4  # Standard deviations between a code and the nearest other value.


def listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more:,} more" * (more > 0)


def describe(stream: Stream) -> None:
    """Say the kind of each column."""
    groups: dict[str, list[str]] = {"number": [], "text": [], "time": [], "empty so far": []}
    types = stream.types
    for name in stream.columns:
        groups[types.get(name, "empty so far")].append(name)
    groups["left out"] = list(dict.fromkeys(stream.dropped))
    if kinds := [f"{kind}: {listed(names)}" for kind, names in groups.items() if names]:
        terminal.say(f"columns read as {'; '.join(kinds)}")


class Watch:
    """Passes on the readers' remarks, and points out a value such as -999 that may mean none."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._rows_left, self._n_remarks = stream, _ROWS_WATCHED, 0
        self._told: set[float] = set()

    def look_at(self, batch: Batch) -> None:
        for remark in self._stream.remarks[self._n_remarks :]:
            terminal.say(remark)
        self._n_remarks = len(self._stream.remarks)
        if self._rows_left <= 0 or len(batch[1]) < _LEAST_REPEATS + _LEAST_DISTINCT:
            return
        self._rows_left -= len(batch[1])
        found: dict[float, list[str]] = {}
        for name, numbers in self._numbers(*batch):
            for code in _outlying_codes(numbers[~np.isnan(numbers)]):
                found.setdefault(code, []).append(name)
        for code in sorted(found.keys() - self._told):
            self._told.add(code)
            terminal.say(
                f"{code:.0f} recurs far from the other values of {listed(found[code])}; "
                f"if it stands for no value, pass --missing={code:.0f}"
            )

    def _numbers(self, X: Any, y: pa.Array) -> Iterator[tuple[str, np.ndarray]]:
        if isinstance(X, list):
            for name, cells in by_column(X[:_ROWS_AT_ONCE]).items():
                if len(cells) > _LEAST_DISTINCT:
                    yield name, np.array([c for c in cells if type(c) in (int, float)], float)
        columns = [] if isinstance(X, list) else zip(X.column_names, X.columns, strict=True)
        for name, column in [*columns, (str(self._stream.target), y)]:
            if pa.types.is_floating(column.type):
                yield name, column.to_numpy(zero_copy_only=False)


def _outlying_codes(numbers: np.ndarray) -> Iterator[float]:
    """The whole numbers that recur at an end of the column, far from the rest."""
    for end in (numbers.min(initial=0), numbers.max(initial=0)):
        if end % 1 or int(end) in _USUAL or (numbers == end).sum() < _LEAST_REPEATS:
            continue
        rest = numbers[numbers != end]
        if len(np.unique(rest)) >= _LEAST_DISTINCT:
            is_only_negative = end < 0 <= rest.min()
            if is_only_negative or abs(rest - end).min() > _FAR * rest.std():
                yield float(end)
