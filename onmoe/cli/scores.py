"""Running test-then-train scores. A class is its place in the model's `classes`."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

ONMOE, NO_CHANGE = "onmoe", "no change"


@dataclass
class Scores:
    """Holds only what JSON can, so that a checkpoint can carry it."""

    classify: bool
    scored: int = 0
    #: For each learner, the sums of its errors' sizes and of their squares.
    sums: dict[str, list[float]] = field(default_factory=dict)
    #: The labels that the no-change baseline has yet to repeat.
    latest: list[float] = field(default_factory=list)

    def no_change(self, truth: np.ndarray, delay: int) -> np.ndarray:
        """For each row, the last label that had arrived. Before any has, no class, or 0."""
        waiting = self.latest = self.latest or [-1.0 if self.classify else 0.0] * (delay + 1)
        waiting += truth.tolist()
        repeated = np.array(waiting[: len(truth)])
        del waiting[: len(truth)]
        return repeated

    def add(self, truth: np.ndarray, predictions: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Score some rows; return each learner's squared errors, or 1 for each wrong class."""
        self.scored += len(truth)
        losses = {}
        with np.errstate(over="ignore", invalid="ignore"):
            for name, predicted in predictions.items():
                error = 1.0 * (predicted != truth) if self.classify else abs(predicted - truth)
                losses[name] = error**2
                size, square = self.sums.get(name, (0, 0))
                self.sums[name] = [size + float(error.sum()), square + float(losses[name].sum())]
        return losses

    def of(self, name: str) -> dict[str, Any]:
        """A learner's measures, with None for those that are undefined."""
        size, square = self.sums.get(name, (math.nan, math.nan))
        rows = self.scored or math.nan
        if self.classify:
            baseline = self.sums.get(NO_CHANGE, [0])[0] or math.nan
            measures = {"accuracy": (rows - size) / rows, "temporal_kappa": 1 - size / baseline}
        else:
            measures = {"rmse": math.sqrt(square / rows), "mae": size / rows}
        return {key: value if math.isfinite(value) else None for key, value in measures.items()}
