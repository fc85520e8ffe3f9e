"""Telling classes from quantities, where neither the user nor the source says which."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from onmoe.cli import rows
from onmoe.kernels.layout import MAX_CLASSES
from streams.readers.base import Task
from streams.stream import Batch

ENOUGH_LABELS, MOST_ROWS = 10_000, 100_000
_FEW_CLASSES, _MOST_FEATURES = 10, 200


class Choice(NamedTuple):
    task: Task
    reason: str
    #: How many whole numbers are taken for classes.
    codes: int | None = None
    is_certain: bool = False


class Sample:
    """A source's first batches."""

    def __init__(self, batches: Iterable[Batch] = ()) -> None:
        self.batches: list[Batch] = []
        self.n_rows = self.n_labels = 0
        for batch in batches:
            self.add(batch)
            if self.is_full:
                break

    def add(self, batch: Batch) -> None:
        self.batches.append(batch)
        self.n_rows += len(batch[1])
        self.n_labels += len(batch[1]) - batch[1].null_count

    @property
    def is_full(self) -> bool:
        return self.n_labels >= ENOUGH_LABELS or self.n_rows >= MOST_ROWS

    def choice(self) -> Choice:
        if not self.n_labels:
            return Choice("classification", "there is no label yet")
        numeric = [(X, y) for X, y in self.batches if is_numeric(y)]
        targets = np.concatenate([[], *(y.to_numpy(zero_copy_only=False) for _, y in numeric)])
        known = targets[~np.isnan(targets)]
        if 2 * len(known) <= self.n_labels:
            return Choice("classification", "its labels are not numbers")
        if (known % 1).any():
            return Choice("regression", "its labels have fractions", is_certain=True)
        if len(known) < 0.95 * self.n_labels:
            return Choice("classification", "its labels mix words and numbers")
        values = np.unique(known)
        found = f"{len(values):,} different whole numbers" if len(values) > 1 else "whole so far"
        repeat = len(known) >= 4 * len(values)
        if len(values) <= _FEW_CLASSES and (repeat or abs(values).max() <= _FEW_CLASSES):
            return Choice("classification", f"its labels are {found}", len(values))
        if len(values) > MAX_CLASSES or not repeat:
            return Choice("regression", f"its labels are {found}")
        if _is_ordered(targets, _features([X for X, _ in numeric])):
            return Choice("regression", f"its labels are {found}, and their order matters")
        return Choice("classification", f"its labels are {found} that look like codes", len(values))


def is_numeric(y: pa.Array) -> bool:
    return pa.types.is_integer(y.type) or pa.types.is_floating(y.type)


def _features(batches: list) -> np.ndarray:
    """A column for each of the first numeric features and categories."""
    found = [x for X in batches for x in rows.dicts(X)]
    columns: dict[object, np.ndarray] = {}
    for i, x in enumerate(found):
        for name, value in x.items():
            key, number = (name, value) if isinstance(value, int | float) else ((name, value), 1)
            if key not in columns and len(columns) < _MOST_FEATURES:
                columns[key] = np.zeros(len(found))
            if key in columns:
                columns[key][i] = number
    return np.array(list(columns.values())).reshape(-1, len(found))


def _is_ordered(targets: np.ndarray, features: np.ndarray) -> bool:
    """Whether rows with neighbouring labels are alike, as they are for counts but not for codes.

    Of what the labels explain of the features, a trend explains most if the order matters.
    """
    known = ~np.isnan(targets)
    _, codes, counts = np.unique(targets[known], return_inverse=True, return_counts=True)
    features = features[:, known] / (abs(features).max(axis=1, keepdims=True) + 1e-300)
    features = features[features.std(axis=1) > 0]
    features -= features.mean(axis=1, keepdims=True)
    features /= features.std(axis=1, keepdims=True)
    ranks = (counts.cumsum() - counts / 2)[codes]
    trend = (features @ (ranks - ranks.mean())) ** 2 / (ranks.var() * len(ranks))
    explained = np.array([(np.bincount(codes, z) ** 2 / counts).sum() for z in features])
    # By chance alone, each is a chi-squared variable.
    chance = len(counts) - 1
    telling = explained > chance + 5 * np.sqrt(2 * chance)
    if not telling.any():  # Then go by the counts: a quantity has rare values at its ends.
        return bool(trend.max(initial=0) > 25 or counts.min() * 5 < np.median(counts))
    return bool(trend[telling].sum() > 0.4 * (explained[telling] - chance).sum())
