"""Telling classes from quantities, where neither the user nor the source says which."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from onmoe.core.core import MAX_CLASSES
from onmoe.inputs.spelling import number_in
from streams.cells.looks import look
from streams.readers.base import Task

ENOUGH_LABELS, MOST_ROWS = 10_000, 100_000
_FEW_CLASSES, _MANY_CLASSES = 10, 300
_ENOUGH_TO_DOUBT = 20  # Rows; fewer show no pattern.
_SMOOTH = 0.6  # The correlation between the frequencies of neighbouring labels.


class Choice(NamedTuple):
    task: Task
    reason: str
    #: How many whole numbers are taken for classes.
    codes: int | None = None
    is_certain: bool = False
    #: Whether the labels fit the other task too, so that the user must be asked.
    is_open: bool = False


class Sample:
    """A source's first labels."""

    def __init__(self, batches: Iterable[pa.Array] = ()) -> None:
        self.n_rows = self.n_labels = 0
        self._numbers: Counter[float] = Counter()
        self._others: Counter[Any] = Counter()
        for y in batches:
            self.add(y)
            if self.is_full:
                break

    def add(self, y: pa.Array) -> None:
        labels = y.drop_null()[: max(ENOUGH_LABELS - self.n_labels, 1)].to_pylist()
        (self._numbers if is_numeric(y) else self._others).update(labels)
        self.n_rows += len(y)
        self.n_labels += len(labels)

    @property
    def is_full(self) -> bool:
        return self.n_labels >= ENOUGH_LABELS or self.n_rows >= MOST_ROWS

    def unlike_labels(self) -> str | None:
        """What the column holds instead, if it is unlikely to be anybody's target."""
        words = self._others
        if self.n_rows < _ENOUGH_TO_DOUBT:
            return None
        if 5 * self.n_labels < min(self.n_rows, ENOUGH_LABELS):
            return "is mostly empty"
        if words and all(look(str(label)) == "time" for label in words):
            return "holds times"
        if 2 * len(words) > self.n_labels and not self._has_numerals():
            return "holds text that rarely repeats"
        return None

    def _has_numerals(self) -> bool:
        return all(number_in(str(label)) is not None for label in self._others)

    def choice(self) -> Choice:
        if not self.n_labels:
            return Choice("classification", "there is no label yet")
        if 2 * self._numbers.total() <= self.n_labels:
            if len(self._others) > _FEW_CLASSES and self._has_numerals():
                return Choice("classification", "its labels are numbers kept as text", is_open=True)
            return Choice("classification", "its labels are not numbers")
        values, counts = np.array(sorted(self._numbers.items()), float).T
        if (values % 1).any():
            return Choice("regression", "its labels have fractions", is_certain=True)
        if counts.sum() < 0.95 * self.n_labels and len(values) <= _FEW_CLASSES:
            return Choice("classification", "its labels mix words and numbers")
        return _for_whole_numbers(values, counts)


def _for_whole_numbers(values: np.ndarray, counts: np.ndarray) -> Choice:
    """Decide by the histogram, which is smooth for a quantity but arbitrary for codes."""
    n = len(values)
    reason = f"its labels are {n:,} different whole numbers" if n > 1 else "its labels are whole"
    repeat = counts.sum() >= 4 * n
    if n <= _FEW_CLASSES and (repeat or abs(values).max() <= _FEW_CLASSES):
        thins_out = n > 2 and 10 * counts[-1] < counts.max()  # As small counts do.
        return Choice("classification", reason, n, is_open=bool(thins_out))
    if n > MAX_CLASSES or not repeat:
        return Choice("regression", reason)
    heights = np.sqrt(counts) - np.sqrt(counts).mean()
    is_smooth = heights[1:] @ heights[:-1] > _SMOOTH * (heights @ heights)
    # Codes that were numbered by their frequency are smooth too, but only fall and leave no gaps.
    rises = counts[0] < 0.75 * counts.max()
    has_gaps = n < 0.75 * (values[-1] - values[0] + 1)
    if is_smooth and (rises or has_gaps or n > _MANY_CLASSES):
        return Choice("regression", f"{reason}, spread as a quantity is")
    return Choice("regression", reason, is_open=True)


def is_numeric(y: pa.Array) -> bool:
    return pa.types.is_integer(y.type) or pa.types.is_floating(y.type)
