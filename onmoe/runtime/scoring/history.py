"""What a report needs to know about a run, in memory that does not grow with it."""

import collections
from typing import Any

import numpy as np

from onmoe.runtime.scoring.scores import NOVEL, ONMOE

BINS, LEVELS, LATEST = 1024, 10, 600
SERIES_KEPT, POINTS_KEPT = 16, 200
POINT = np.dtype(
    [("series", "i8"), *((n, "f8") for n in ("time", "truth", ONMOE, "lower", "upper"))]
)


class History:
    """Sums over bins of rows. When the bins run out, neighbours merge.

    A label that comes by id counts at the row that was served last before it came.
    """

    def __init__(self, first_row: int) -> None:
        self.first_row, self.width, self.used = first_row, 1, 0
        #: Keyed by a name, or by a pair such as ("loss", learner) or ("expert", number).
        self.sums: dict[Any, np.ndarray] = collections.defaultdict(lambda: np.zeros(BINS))
        #: For each level of confidence: the rows, their summed confidence, and those right.
        self.calibration = np.zeros((3, LEVELS))
        #: The last batches of features, each with its rows' experts.
        self.latest: collections.deque[tuple[Any, np.ndarray]] = collections.deque()
        self._kept = 0
        #: The latest rows of the series with the lowest keys, which are as good as any.
        self.points = np.zeros(0, POINT)

    def _bins(self, rows: np.ndarray) -> np.ndarray:
        offsets = np.maximum(rows - self.first_row, 0)
        while offsets[-1] >= BINS * self.width:
            self.width, self.used = 2 * self.width, (self.used + 1) // 2
            for sums in self.sums.values():
                sums[:] = np.pad(sums[::2] + sums[1::2], (0, BINS // 2))
        self.used = max(self.used, int(offsets[-1]) // self.width + 1)
        return offsets // self.width

    def add(self, rows: np.ndarray, columns: dict[Any, np.ndarray | None]) -> None:
        """Add values to the sums at these rows, given by number; None counts the rows."""
        bins = self._bins(rows)
        for key, column in columns.items():
            self.sums[key] += np.bincount(bins, column, BINS)

    def add_assessed(self, rows: np.ndarray, entries: np.ndarray) -> None:
        columns = {"assessed": None, "novel": entries["novelty"] > NOVEL}
        for kind in "expert", "concept":
            numbers = np.unique(entries[kind]).tolist()
            columns |= {(kind, n): entries[kind] == n for n in numbers if n >= 0}
        self.add(rows, columns)

    def add_confidence(self, probability: np.ndarray, is_right: np.ndarray) -> None:
        """Record what a classifier gave its predictions; 0 where it had none."""
        levels = np.minimum(probability * LEVELS, LEVELS - 1).astype(int)
        for i, weights in enumerate([probability > 0, probability, is_right]):
            self.calibration[i] += np.bincount(levels, weights, LEVELS)

    def add_points(self, columns: dict[str, np.ndarray]) -> None:
        """Record scored rows of series."""
        keys = np.union1d(self.points["series"], columns["series"])[:SERIES_KEPT]
        is_kept = columns["series"] <= keys[-1]
        new = np.rec.fromarrays([columns[name][is_kept] for name in POINT.names or ()], POINT)
        points = np.concatenate([self.points, new])
        places = [np.flatnonzero(points["series"] == key)[-POINTS_KEPT:] for key in keys]
        self.points = points.take(np.concatenate(places))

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
    def ends(self) -> np.ndarray:
        """The number of each used bin's last row."""
        return self.first_row + self.width * np.arange(1, self.used + 1)

    def rolling(self, key: Any, window: int, per: str = "scored") -> np.ndarray:
        """The mean over each bin and those before it, `window` in all; NaN for no rows."""
        total, rows = (np.convolve(self.sums[k], np.ones(window))[: self.used] for k in (key, per))
        return total / np.where(rows > 0, rows, np.nan)
