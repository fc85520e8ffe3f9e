"""Ways to cut a table into partitions, and a score of how alike the partitions are.

Each partitioner takes numeric rows (categories as codes) and returns one partition number a row.
"""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

MAX_SEARCH = 2 * 10**9  # rows times feature sets: about half a minute


def equal_width(X: ArrayLike, features: int | Sequence[int] = 3, bins: int = 2) -> np.ndarray:
    """Cut each feature's range into `bins` equal intervals; a value on a cut goes above it.

    `features` lists column positions, or says how many to choose: those whose partitions' sizes
    vary least, by exhaustive search.
    """
    table = _table(X, bins)
    cuts = np.linspace(table.min(axis=0), table.max(axis=0), bins + 1)[1:-1]
    return _cells((table >= cuts[:, None]).sum(axis=0), features, bins)


def equal_depth(X: ArrayLike, features: int | Sequence[int] = 3, bins: int = 2) -> np.ndarray:
    """As `equal_width`, with intervals that hold as equal counts as tied values allow."""
    table = _table(X, bins)
    binned = np.empty(table.shape, int)
    for j, column in enumerate(table.T):
        _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        middle_ranks = counts.cumsum() - counts / 2
        binned[:, j] = (middle_ranks * bins // len(column))[codes]
    return _cells(binned, features, bins)


def random(X: ArrayLike, partitions: int = 8, seed: int | None = None) -> np.ndarray:
    """Homogeneous partitions, whose sizes differ by at most one row."""
    if partitions < 1:
        raise ValueError(f"partitions must be at least 1, not {partitions}")
    return np.random.default_rng(seed).permutation(np.shape(X)[0]) % partitions


def effective_homogeneity(scores: ArrayLike, classes: int) -> float:
    """How well experts do away from home: 0 at chance, 1 as well as the native expert.

    `scores[j, k]` is the accuracy, from 0 to 1, of partition j's expert on held-out rows of
    partition k. A partition whose own expert is no better than chance says nothing and is left out.
    """
    table = np.asarray(scores, float)
    if table.ndim != 2 or table.shape[0] != table.shape[1] or len(table) < 2:
        raise ValueError(
            f"scores must be square, for 2 or more experts; its shape is {table.shape}"
        )
    if not ((table >= 0) & (table <= 1)).all():
        raise ValueError("scores must be accuracies from 0 to 1")
    native, chance = table.diagonal(), 1 / classes
    others = (table.sum(axis=0) - native) / (len(table) - 1)
    if not (told := native > chance).any():
        raise ValueError("No expert is better than chance on its own partition")
    return float(np.mean((others[told] - chance) / (native[told] - chance)).clip(0, 1))


def _table(X: ArrayLike, bins: int) -> np.ndarray:
    if bins < 2:
        raise ValueError(f"bins must be at least 2, not {bins}")
    table = np.asarray(X, float)
    if table.ndim != 2 or not table.size:
        raise ValueError(f"X must have rows and columns; its shape is {table.shape}")
    if len(bad := np.flatnonzero(~np.isfinite(table).all(axis=0))):
        raise ValueError(f"Column {bad[0]} has a missing or infinite value")
    return table


def _cells(binned: np.ndarray, features: int | Sequence[int], bins: int) -> np.ndarray:
    columns = np.ascontiguousarray(binned.T)

    def cells(chosen: Sequence[int]) -> np.ndarray:
        return np.ravel_multi_index(tuple(columns[j] for j in chosen), (bins,) * len(chosen))

    if not isinstance(features, int | np.integer):
        if not len(features) or not set(features) <= set(range(len(columns))):
            raise ValueError(f"features must be column positions below {len(columns)}: {features}")
        return cells(features)
    if not 1 <= features <= len(columns):
        raise ValueError(f"Cannot choose {features} of {len(columns)} features")
    sets = math.comb(len(columns), features)
    if sets * max(len(binned), 1000, bins**features) > MAX_SEARCH:
        raise ValueError(f"{sets:,} feature sets are too many to search; list the columns to cut")
    # All sets share the mean size, so the least sum of squares is the least variance.
    candidates = combinations(range(len(columns)), features)
    return cells(min(candidates, key=lambda chosen: np.square(np.bincount(cells(chosen))).sum()))
