"""A model's clock, read so that scoring keeps the same time."""

import math

import numpy as np

from onmoe.core.events.clock import RECORD
from onmoe.inputs.batches import Rows
from onmoe.model.model import Model


class Clock:
    """In seconds. Without a time column it stands still."""

    def __init__(self, engine: Model) -> None:
        self._engine, self.column = engine, engine.settings.time

    def _read(self, field: str) -> float:
        return float(self._engine.state["clock"][field])

    @property
    def now(self) -> float:
        return 0.0 if self.column is None else self._read("now")

    @property
    def is_set(self) -> bool:
        return self._read("rows") > 0

    @property
    def shift(self) -> float:
        """How far the clock is ahead of the rows' times, since they once stepped far back."""
        return self._read("shift")

    @property
    def step(self) -> float:
        """Seconds between two rows of a series; 0 if they come at no regular step."""
        return float(self._engine.state["series"]["step"])

    @property
    def horizon(self) -> int:
        """In steps."""
        return self._engine.state.count("series", "horizon")

    @property
    def delay(self) -> float:
        """How long a replayed label is held. Rows of one time never see each other's series."""
        settings, horizon = self._engine.settings, max((self.horizon - 0.5) * self.step, 1e-3)
        if settings.series_columns and not settings.delay_seconds:
            return horizon
        # The lags count months, and the calendar's may be shorter than those of a duration.
        if self._engine.state["series"]["months"]:
            return min(settings.delay_seconds, horizon)
        return settings.delay_seconds

    def times_of(self, rows: Rows) -> np.ndarray:
        """Each row's own time, or NaN."""
        return rows.instants(self._engine.state.count("clock", "column"))

    def readings(self, times: np.ndarray, before: float) -> np.ndarray:
        """What it showed at each of the rows that have just taken it from `before` to now."""
        times, now = times + self.shift, self.now
        is_belied = np.diff(times, append=now) < -RECORD * self._read("longest_gap")
        trusted = np.where((times <= now) & ~is_belied, times, -math.inf)
        return np.maximum.accumulate(np.maximum(trusted, min(before, now)))
