"""Values that no learner takes, caught here while their line is still known."""

from __future__ import annotations

import math

import numpy as np
import pyarrow as pa

from streams.readers.base import Chunk, Column, brief, in_column
from streams.readers.columns import to_list

_INFINITE = ValueError("the number is infinite")


def require_numeric_labels(chunk: Chunk) -> None:
    if not isinstance(chunk.labels, list) and pa.types.is_floating(chunk.labels.type):
        return
    numbers: list[float | None] = []
    for line, label in zip(chunk.lines, to_list(chunk.labels), strict=True):
        try:
            numbers.append(None if label is None else float(label))
        except (ValueError, TypeError, OverflowError):
            numbers.append(None)
            problem = ValueError(f"regression needs a number as the target, not {brief(label)}")
            chunk.problems.setdefault(line, problem)
    chunk.labels = pa.array(numbers, pa.float64())


def require_finite(chunk: Chunk, target: str | None) -> None:
    """Make NaN a missing value, and an infinity a bad row."""
    chunk.labels = _finite(chunk.labels, str(target), chunk)
    if isinstance(chunk.features, dict):
        chunk.features = {name: _finite(c, name, chunk) for name, c in chunk.features.items()}
        return
    for line, row in zip(chunk.lines, chunk.features, strict=True):
        for name in [k for k, v in row.items() if type(v) is float and not math.isfinite(v)]:
            if math.isinf(row.pop(name)):
                chunk.problems.setdefault(line, in_column(name, _INFINITE))


def _finite(column: Column, name: str, chunk: Chunk) -> Column:
    if isinstance(column, list):
        values = np.array([value if type(value) is float else 0.0 for value in column])
    elif pa.types.is_floating(column.type):
        values = column.to_numpy(zero_copy_only=False)
    else:
        return column
    if np.isfinite(values).all():
        return column
    for index in np.flatnonzero(np.isinf(values)).tolist():
        chunk.problems.setdefault(chunk.lines[index], in_column(name, _INFINITE))
    if isinstance(column, list):
        return [value if value == value else None for value in column]
    return pa.array(values, mask=np.isnan(values))
