"""The DELVE protocol (University of Toronto) for regression on small training sets."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

MAX_INSTANCES = 8


def instances(
    cases: int, train_size: int, pool: int, seed: int | None = None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The training and test row numbers of each instance of a task.

    The first `pool` cases are for testing, in equal blocks; up to eight disjoint training sets
    follow. With a `seed` the cases are shuffled first, and otherwise keep their order.
    """
    if train_size < 1 or pool < 1:
        raise ValueError(f"train_size and pool must be positive, not {train_size} and {pool}")
    count = min((cases - pool) // train_size, MAX_INSTANCES, pool)
    if count < 1:
        raise ValueError(f"{cases} cases are too few for {pool} to test and {train_size} to train")
    order = np.arange(cases) if seed is None else np.random.default_rng(seed).permutation(cases)
    trains = order[pool : pool + count * train_size].reshape(count, -1)
    tests = order[: pool - pool % count].reshape(count, -1)
    return list(zip(trains, tests, strict=True))


def standardised_error(targets: ArrayLike, predictions: ArrayLike) -> float:
    """Mean squared error over the variance of the targets, which are all instances' together."""
    true, predicted = np.asarray(targets, float), np.asarray(predictions, float)
    if true.shape != predicted.shape:
        raise ValueError(f"Targets have shape {true.shape} but predictions {predicted.shape}")
    if true.size < 2 or np.ptp(true) == 0:
        raise ValueError("The test targets must vary")
    return float(np.mean((true - predicted) ** 2) / true.var(ddof=1))


def evaluate(
    fit_predict: Callable[[np.ndarray, np.ndarray, np.ndarray], ArrayLike],
    X: ArrayLike,
    y: ArrayLike,
    train_size: int,
    pool: int,
    seed: int | None = None,
) -> float:
    """The standardised error of `fit_predict(X_train, y_train, X_test)` over a task's instances."""
    X, y = np.asarray(X), np.asarray(y)
    if len(X) != len(y):
        raise ValueError(f"X has {len(X)} rows but y has {len(y)}")
    task = instances(len(y), train_size, pool, seed)
    predictions = [fit_predict(X[train], y[train], X[test]) for train, test in task]
    return standardised_error([y[test] for _, test in task], np.array(predictions))
