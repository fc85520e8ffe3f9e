"""Named running Gaussians over standardised points: the Python face of the Gaussian kernel."""

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from onmoe.core.gates import gaussian, standalone
from onmoe.core.gates.gaussian import COVARIANCE, HEADER, LOG_HEIGHT, MASS, MEAN

# A covariance is shrunk toward that of all points, and FLOOR is added to its diagonal.
# So one row, or a constant feature, still gives a density.
FLOOR = 0.001
_FARTHEST = 1e6  # standard deviations; squares must stay within float32


class Densities:
    """One Gaussian a key. Each forgets exponentially once it holds `window` rows.

    The covariance of all points counts as `prior_rows` of its own.
    """

    def __init__(self, dims: int = 0, window: float = math.inf, prior_rows: float = 1.0) -> None:
        self.dims = dims
        self.prior_rows = float(prior_rows)
        self.window = float(window)
        self.slots: dict[Any, int] = {}
        # The Gaussian of all points comes first, so a key's own is at its slot plus one.
        self._bank = _empty(1, dims)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _bank=np.array(state["_bank"]))  # it may come back read-only

    def add(self, key: Hashable, points: np.ndarray) -> None:
        if key not in self.slots:
            self.slots[key] = len(self.slots)
            self._bank = np.concatenate([self._bank, np.zeros_like(self._bank[:1])])
        own, padded = self.slots[key] + 1, self._padded(points)
        for i in 0, own:
            standalone.absorb(self._bank[i], self.dims, padded, self.window)
        self.refresh(slice(own, own + 1))

    def refresh(self, which: slice = slice(1, None)) -> None:
        """Shrink toward the present covariance of all points; `add` does so for its key alone."""
        standalone.refresh(self._bank[which], self.dims, self._bank[0], self.prior_rows, FLOOR)

    def drop(self, unwanted: Callable[[Any], bool]) -> None:
        kept = [key for key in self.slots if not unwanted(key)]
        self._bank = self._bank[[0, *(self.slots[key] + 1 for key in kept)]]
        self.slots = {key: slot for slot, key in enumerate(kept)}

    def mean(self, key: Hashable) -> np.ndarray:
        return self._bank[self.slots[key] + 1, MEAN, : self.dims]

    def log_masses(self, points: np.ndarray, scale: float = 1.0) -> np.ndarray:
        """log(rows * density) by point and slot, up to a constant, with covariances * `scale`."""
        bank = self._bank[1:]
        logs = np.empty((len(points), len(bank)))
        standalone.log_densities(bank, self.dims, self._padded(points), logs)
        peak = bank[:, HEADER, LOG_HEIGHT]
        return np.log(bank[:, HEADER, MASS]) + peak + (logs - peak) / scale

    def move(self, stretch: np.ndarray, shift: np.ndarray) -> None:
        """Become the Gaussians of `stretch * point + shift`, which may have more dimensions."""
        old, self.dims = self._bank, len(stretch)
        self._bank = _empty(len(old), self.dims)
        self._bank[:, : old.shape[1], : old.shape[2]] = old
        means = self._bank[:, MEAN, : self.dims]
        means[:] = means * stretch + shift
        self._bank[:, COVARIANCE::2, : self.dims] *= np.outer(stretch, stretch)
        self.refresh()

    def _padded(self, points: np.ndarray) -> np.ndarray:
        padded = np.zeros((len(points), self._bank.shape[2]), np.float32)
        padded[:, : self.dims] = points.clip(-_FARTHEST, _FARTHEST)
        return padded


def _empty(count: int, dims: int) -> np.ndarray:
    return np.zeros((count, *gaussian.shape(dims)), np.float32)


def shares(logs: np.ndarray) -> np.ndarray:
    """Softmax over the last axis; scipy's costs several times as much on a single row."""
    weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
