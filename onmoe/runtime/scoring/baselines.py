"""The guesses that need no features: the last label, and the base rate of two classes."""

import numpy as np

from onmoe.runtime.scoring.arrivals import Arrived


class NoChange:
    """Repeats the last label that has arrived, in a table of series that of the same series."""

    def __init__(self, nothing: float, last: dict[int, float]) -> None:
        """`nothing` is its guess before any label."""
        self._nothing, self.last = nothing, last

    def answer(self, series: np.ndarray, arrived: Arrived) -> np.ndarray:
        labels, counts = arrived
        keys, codes = np.unique(np.concatenate([labels["series"], series]), return_inverse=True)
        before = [self.last.get(key, self._nothing) for key in keys.tolist()]
        # All labels, by series and then by arrival. Each series starts with what it had before.
        span, n = len(labels) + 1, len(labels)
        ranks = np.concatenate([np.arange(len(keys)) * span, codes[:n] * span + np.arange(1, span)])
        order = ranks.argsort(kind="stable")
        ranks, truths = ranks[order], np.concatenate([before, labels["truth"]])[order]
        latest = truths[ranks.searchsorted(np.arange(1, len(keys) + 1) * span) - 1]
        self.last.update(zip(keys.tolist(), latest.tolist(), strict=True))
        return truths[ranks.searchsorted(codes[n:] * span + counts, "right") - 1]


class BaseRate:
    """Gives the second class the probability (k + 1/2) / (n + 1), if k of n labels were that."""

    def __init__(self, seconds: int = 0, labels: int = 0) -> None:
        self.seconds, self.labels = seconds, labels

    def answer(self, arrived: Arrived) -> tuple[np.ndarray, np.ndarray]:
        """The likelier class, or -1 before any label, and that probability."""
        seconds = self.seconds + np.concatenate([[0], (arrived.labels["truth"] == 1).cumsum()])
        labels = self.labels + arrived.counts
        share = (seconds[arrived.counts] + 0.5) / (labels + 1)
        self.seconds, self.labels = int(seconds[-1]), self.labels + len(arrived.labels)
        return np.where(labels > 0, share > 0.5, -1.0), share
