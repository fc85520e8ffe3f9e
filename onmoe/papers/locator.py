"""River rows as standardised points, for Gaussians that stay true while the scale is learned."""

import math
from collections import Counter
from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np

from onmoe.core.encoding import scale
from onmoe.inputs.values import is_missing
from onmoe.jit.compiler import entry
from onmoe.papers.densities import Densities

# Gaussians cost the square of their dimensions, so later inputs are left to the experts.
MAX_DIMS = 128
MAX_CATEGORIES = 16
_LARGEST = 1e100
_OUTLIER = 10.0  # standard deviations
# Only a wild start may restart a scale. Later, rows that lie apart are another partition's.
_EARLY_ROWS = 6 * scale.PATIENCE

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


@entry
def _observe(scales: np.ndarray, at: np.ndarray, values: np.ndarray, moves: np.ndarray) -> bool:
    """Return whether any unit has moved. `moves` gets the stretch and shift of its old points."""
    has_moved = False
    for i in range(len(at)):
        units = scales[at[i]]
        center, inverse, is_early = units.center, units.inverse, units.count < _EARLY_ROWS
        if scale.observe(units, values[i], _OUTLIER, math.inf, is_early, 0.0, 1.0) != scale.STEADY:
            scale.follow(units)
            if units.inverse:
                moves[0, at[i]] = units.inverse / inverse if inverse else 0.0
                moves[1, at[i]], has_moved = scale.standardise(units, center), True
    return has_moved


class Locator:
    """Owns the frame of some `densities`: the engine's running scale for each input.

    When the running mean or deviation has left the frame, both frame and Gaussians move, so rows
    seen long ago still lie where they should. An input that has only ever had one value, such as
    a category or a word, has no unit: it is 1 when present.
    """

    def __init__(self, densities: Densities) -> None:
        self.densities = densities
        self.columns: dict[tuple[Hashable, Any], int] = {}
        self._categories: Counter[Hashable] = Counter()
        self._scales = np.zeros(0, scale.SCALE)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _scales=np.array(state["_scales"]))  # it may come back read-only

    def point(self, inputs: Inputs) -> np.ndarray:
        """A matrix of one row, with 0 for what is absent."""
        at, values = self._known(inputs)
        center, inverse = self._scales["center"][at], self._scales["inverse"][at]
        point = np.zeros((1, len(self.columns)))
        point[0, at] = np.where(inverse > 0, (values - center) * inverse, 1.0)
        return point

    def learn(self, inputs: Inputs) -> np.ndarray:
        """Update the frame; return the row's point in it."""
        if len(self.columns) < MAX_DIMS and not inputs.keys() <= self.columns.keys():
            self._admit(inputs)
        moves = np.zeros((2, len(self.columns)))
        moves[0] = 1.0
        if _observe(self._scales, *self._known(inputs), moves):
            self.densities.move(*moves)
        # Else one wild value would flatten a Gaussian for good.
        return self.point(inputs).clip(-_OUTLIER, _OUTLIER)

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
                self._scales = np.append(self._scales, np.zeros(1, scale.SCALE))
        if len(self.columns) > before:
            self.densities.move(np.ones(len(self.columns)), np.zeros(len(self.columns)))

    def _known(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        keys = [key for key in inputs if key in self.columns]
        at = np.array([self.columns[key] for key in keys], int)
        return at, np.array([inputs[key] for key in keys], float)
