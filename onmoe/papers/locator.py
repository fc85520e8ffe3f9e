"""River rows as standardised points, for Gaussians that stay true while the scale is learned."""

import math
from collections import Counter
from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np

from onmoe.inputs.values import is_missing
from onmoe.papers.densities import Densities

# Gaussians cost the square of their dimensions, so later inputs are left to the experts.
MAX_DIMS = 128
MAX_CATEGORIES = 16
_LARGEST = 1e100
_TINY_STEPS = 12
_OUTLIER = 10.0  # standard deviations

# By feature and category (None for a number), the value (1 for a category).
Inputs = dict[tuple[Hashable, Any], float]


def parse(x: dict) -> Inputs:
    """A row's inputs, less the missing ones. Raises for a bad value, before anything learns it."""
    inputs: Inputs = {}
    for name, value in x.items():
        if isinstance(value, float | int | np.bool_ | Real):
            if math.isinf(number := float(value)):
                raise ValueError(f"Feature {name!r} is infinite")
            if not math.isnan(number):
                inputs[name, None] = max(min(number, _LARGEST), -_LARGEST)
        elif not isinstance(value, Hashable):
            raise TypeError(f"Feature {name!r} is a {type(value).__name__}, not a number or text")
        elif not is_missing(value):
            inputs[name, str(value)] = 1.0
    return inputs


def _fresh(value: float) -> list[float]:
    return [0, value, 0, value, 0, value, 0]


class Locator:
    """Owns the frame of some `densities`: a centre and a unit for each input.

    When the running mean or deviation has left the frame, both frame and Gaussians move, so rows
    seen long ago still lie where they should. An input that has only ever had one value, such as
    a category or a word, has no unit: it is 1 when present.
    """

    def __init__(self, densities: Densities) -> None:
        self.densities = densities
        self.columns: dict[tuple[Hashable, Any], int] = {}
        self._categories: Counter[Hashable] = Counter()
        self._stats = np.zeros((7, 0))  # count, mean, variance, centre, unit, last value, run

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _stats=np.array(state["_stats"]))  # it may come back read-only

    def point(self, inputs: Inputs) -> np.ndarray:
        """A matrix of one row, with 0 for what is absent."""
        at, values = self._known(inputs)
        centre, unit = self._stats[3:5, at]
        point = np.zeros((1, len(self.columns)))
        point[0, at] = np.divide(values - centre, unit, out=np.ones(len(at)), where=unit > 0)
        return point

    def learn(self, inputs: Inputs) -> np.ndarray:
        """Update the frame; return the row's point in it."""
        if len(self.columns) < MAX_DIMS and not inputs.keys() <= self.columns.keys():
            self._admit(inputs)
        at, values = self._known(inputs)
        self._forget_wild_starts(at, values)
        count, mean, variance, centre, unit = self._stats[:5, at]
        reach = np.where(unit > 0, _OUTLIER * unit, np.inf)
        gap, rate = (values - mean).clip(-reach, reach), 1 / (count + 1)
        mean, variance = mean + rate * gap, (1 - rate) * (variance + rate * gap * gap)
        self._stats[:3, at] = count + 1, mean, variance
        deviation = np.sqrt(variance)
        deviation[deviation < 1e-14 * abs(mean)] = 0.0  # rounding alone
        stale = (deviation > 0) & (abs(mean - centre) + abs(deviation - unit) > 0.25 * unit)
        if stale.any():
            stretch, shift = np.ones(len(self.columns)), np.zeros(len(self.columns))
            stretch[at[stale]] = unit[stale] / deviation[stale]
            shift[at[stale]] = (centre - mean)[stale] / deviation[stale]
            self.densities.move(stretch, shift)
            self._stats[3:5, at[stale]] = mean[stale], deviation[stale]
        # Else one wild value would flatten a Gaussian for good.
        return self.point(inputs).clip(-_OUTLIER, _OUTLIER)

    def _forget_wild_starts(self, at: np.ndarray, values: np.ndarray) -> None:
        """A wild value that came before there was a unit to clip it by makes later steps tiny."""
        count, _, _, _, unit, last, run = self._stats[:, at]
        step = abs(values - last)
        run = np.where(step < unit / 50, run + (step > 0), 0)
        self._stats[5:, at] = values, run
        for i in np.flatnonzero((run >= _TINY_STEPS) & (count < 3 * _TINY_STEPS)):
            self._stats[:, at[i]] = _fresh(values[i])

    def _admit(self, inputs: Inputs) -> None:
        before = len(self.columns)
        # Sorted, so that the order of a row's keys changes nothing.
        for key in sorted(inputs.keys() - self.columns.keys(), key=repr):
            name, category = key
            if len(self.columns) < MAX_DIMS and (
                category is None or self._categories[name] < MAX_CATEGORIES
            ):
                self._categories[name] += category is not None
                self.columns[key] = len(self.columns)
                self._stats = np.column_stack([self._stats, _fresh(inputs[key])])
        if len(self.columns) > before:
            self.densities.move(np.ones(len(self.columns)), np.zeros(len(self.columns)))

    def _known(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        keys = [key for key in inputs if key in self.columns]
        at = np.array([self.columns[key] for key in keys], int)
        return at, np.array([inputs[key] for key in keys], float)
