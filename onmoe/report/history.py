"""What a report needs to know about a run, in memory that does not grow with it."""

import collections
from typing import Any

import numpy as np

BINS, LEVELS, LATEST = 1024, 10, 600


class History:
    """Sums over bins of rows. When the bins run out, neighbours merge."""

    def __init__(self) -> None:
        self.first_row: int | None = None
        self.width = 1
        #: Keyed by "rows", "covered", or a pair such as ("loss", learner) or ("expert", number).
        self.sums: dict[Any, np.ndarray] = collections.defaultdict(lambda: np.zeros(BINS))
        #: For each level of confidence: the rows, their summed confidence, and those right.
        self.calibration = np.zeros((3, LEVELS))
        #: The last batches of features, each with its rows' experts.
        self.latest: collections.deque[tuple[Any, np.ndarray]] = collections.deque()
        self._kept = 0

    def add(
        self, rows: np.ndarray, trace: np.ndarray, losses: dict[str, np.ndarray], classify: bool
    ) -> None:
        """Record scored rows, given by number. The first of `losses` is the model's own."""
        self.first_row = int(rows[0]) if self.first_row is None else self.first_row
        while rows[-1] - self.first_row >= BINS * self.width:
            self.width *= 2
            for sums in self.sums.values():
                sums[:] = np.pad(sums[::2] + sums[1::2], (0, BINS // 2))
        bins = (rows - self.first_row) // self.width
        self.sums["rows"] += np.bincount(bins, minlength=BINS)
        for name, loss in losses.items():
            self.sums["loss", name] += np.bincount(bins, loss, BINS)
        for kind in "expert", "concept":
            for number in np.unique(trace[kind][trace[kind] >= 0]).tolist():
                self.sums[kind, number] += np.bincount(bins[trace[kind] == number], minlength=BINS)
        own, margin = next(iter(losses.values())), trace["margin"]
        if classify:
            said = trace["prediction"] >= 0
            levels = np.minimum(margin * LEVELS, LEVELS - 1).astype(int)
            for i, weights in enumerate([said, said * margin, said * (1 - own)]):
                self.calibration[i] += np.bincount(levels, weights, LEVELS)
        else:
            self.sums["covered"] += np.bincount(bins, np.sqrt(own) <= margin, BINS)

    def keep_latest(self, X: Any, experts: np.ndarray) -> None:
        start = max(len(experts) - LATEST, 0)
        self.latest.append((X[start:], experts[start:]))
        self._kept += len(experts) - start
        while self._kept - len(self.latest[0][1]) >= LATEST:
            self._kept -= len(self.latest.popleft()[1])

    def of_kind(self, kind: str) -> list[Any]:
        """The learners, experts or concepts that were recorded."""
        return [key[1] for key in self.sums if isinstance(key, tuple) and key[0] == kind]

    @property
    def used(self) -> int:
        return len(np.trim_zeros(self.sums["rows"], "b"))

    @property
    def ends(self) -> np.ndarray:
        """The number of each used bin's last row."""
        return (self.first_row or 0) + self.width * np.arange(1, self.used + 1)

    def rolling(self, key: Any, window: int) -> np.ndarray:
        """The mean a row over each bin and those before it, `window` in all; NaN for no rows."""
        total, rows = (
            np.convolve(self.sums[k], np.ones(window))[: self.used] for k in (key, "rows")
        )
        return total / np.where(rows > 0, rows, np.nan)
