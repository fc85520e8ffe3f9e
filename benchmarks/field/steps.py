"""A table of series on a regular grid of times."""

from __future__ import annotations

import numpy as np
import pandas as pd

from benchmarks.field.data import Stream


class Steps:
    def __init__(self, stream: Stream) -> None:
        times = stream.X.time
        spacing = "MS" if stream.step == "month" else times.drop_duplicates().diff().min()
        self.times = pd.date_range(times.min(), times.max(), freq=spacing)
        self.of_row = self.times.searchsorted(times, "right") - 1
        # The last step whose labels have arrived when each row is predicted, or -1.
        self.origin = self.times.searchsorted(times - stream.delay, "right") - 1
        self.horizon = int((self.of_row - self.origin).max())

    def __len__(self) -> int:
        return len(self.times)

    def rows(self, after: int, until: int) -> slice:
        """The rows of the steps after one step, up to and including another."""
        return slice(*np.searchsorted(self.of_row, [after, until], "right"))
