"""Measures of error. Most start from residuals: 1 for a wrong label, or target minus prediction."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from benchmarks.data import CLASSIFICATION
from onmoe.runtime.scoring import scores

LEAST_LIKELIHOOD, temporal_kappa = scores.LEAST_LIKELIHOOD, scores.temporal_kappa


def residuals(task: str, y: np.ndarray, predictions: ArrayLike) -> np.ndarray:
    """No prediction counts as a wrong label, or as a target of 0."""
    predicted = np.array(predictions, dtype=object)
    missing = pd.isna(predicted)
    predicted[missing] = 0
    if task == CLASSIFICATION:
        return (missing | (predicted != y)).astype(float)
    return y - predicted.astype(float)


def error(task: str, residuals: np.ndarray) -> float:
    """The percentage of wrong labels, or the RMSE."""
    return float(error_of_loss(task, np.mean(residuals**2)))


def error_of_loss(task: str, mean_squared_residual: ArrayLike) -> np.ndarray:
    loss = np.asarray(mean_squared_residual)
    return 100 * loss if task == CLASSIFICATION else np.sqrt(loss)


def score(task: str, error: float) -> float:
    """Accuracy in percent, or the RMSE."""
    return 100 - error if task == CLASSIFICATION else error


def error_ratio(ours: float, theirs: float) -> float:
    """Our error over theirs, clipped so that no one stream decides a mean."""
    if ours == theirs:
        return 1.0
    return float(np.clip(ours / theirs if theirs != 0 else np.inf, 1 / 4, 4))


def mean_ratio(ratios: ArrayLike) -> float:
    return float(stats.gmean(ratios))


def log_loss(likelihoods: np.ndarray) -> float:
    """From the probability that each row's true label was given."""
    return float(scores.log_losses(likelihoods).mean())


def covered(y: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    return (lower <= y) & (y <= upper)


def interval_score(y: np.ndarray, lower: np.ndarray, upper: np.ndarray, level: float) -> float:
    """Winkler's score: the width, plus a penalty for how far the target falls outside."""
    outside = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return float(np.mean(upper - lower + 2 / (1 - level) * outside))


def rolling_mean(values: np.ndarray, window: int) -> np.ndarray:
    """Item i is the mean of the `window` values from i on."""
    return np.convolve(values, np.full(window, 1 / window), mode="valid")


def recovery_times(losses: np.ndarray, changes: tuple[int, ...], window: int = 200) -> list[float]:
    """For each change, the rows until the loss is past its peak and within 1.5x of what it was.

    Losses are means over `window` rows. It is infinite if the next change comes first.
    """
    times = []
    for start, end in zip(changes, [*changes[1:], len(losses)], strict=True):
        recovered = 1.5 * losses[max(start - window, 0) : start].mean()
        curve = rolling_mean(losses[start:end], window)
        peak = curve.argmax() if curve.max() > recovered else 0
        calm = np.flatnonzero(curve[peak:] <= recovered)
        times.append(float(peak + calm[0]) if len(calm) else np.inf)
    return times
