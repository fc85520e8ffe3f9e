"""The engine as a river regressor."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from river import base

from onmoe import answers, targets
from onmoe.engine import Engine
from onmoe.kernels.step import LEARN, PREDICT, REPLAY


class MoERegressor(Engine, base.Regressor):
    """An online mixture of experts for a numeric target, on raw features.

    Parameters
    ----------
    experts, hidden, concepts, memory, delay, seed
        As for `MoEClassifier`.
    confidence_level
        The share of targets that intervals should cover.

    Examples
    --------
    >>> import onmoe
    >>> model = onmoe.MoERegressor(seed=1)
    >>> for i in range(500):
    ...     model.learn_one({"rooms": i * 7 % 10}, 50_000 * (i * 7 % 10))
    >>> 150_000 < model.predict_one({"rooms": 4}) < 250_000
    True

    """

    _classify = False

    def __init__(
        self,
        experts: int = 16,
        hidden: int = 32,
        concepts: int = 8,
        memory: int = 4096,
        delay: int = 0,
        confidence_level: float = 0.95,
        seed: int | None = None,
    ) -> None:
        if not isinstance(confidence_level, numbers.Real):
            raise TypeError(f"confidence_level must be a number, not {confidence_level!r}")
        if not 0 < confidence_level < 1:
            raise ValueError(f"confidence_level must be between 0 and 1, not {confidence_level}")
        self.confidence_level: float = confidence_level
        super().__init__(experts, hidden, concepts, memory, delay, seed)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"miss_rate": 1 - float(self.confidence_level)}

    def learn_one(self, x: dict, y: Any, w: float = 1.0) -> None:
        if type(y) is not float or y - y != 0:
            y = targets.number("target", y)
        if type(w) is not float or not 0 <= w < math.inf:
            w = targets.number("weight", w, 0)
        with self._lock:
            self._step(x, LEARN, y, w)

    def predict_one(self, x: dict, with_interval: bool = False) -> Any:
        """The prediction, or a `river.conf.Interval` centred on it."""
        with self._lock:
            self._step(x, PREDICT, 0.0, 0.0)
            if not with_interval:
                return self._row.answer[0]
            prediction, margin, _ = self._row.answer
        from river.conf import Interval  # takes a quarter of a second

        return Interval(prediction - margin, prediction + margin)

    def _targets(self, y: Any, weights: np.ndarray) -> Callable[[slice], np.ndarray]:
        return targets.quantities_of(y, weights).__getitem__

    def predict_many(self, X: Any, with_interval: bool = False) -> Any:
        """A series for a frame, otherwise an array; or the columns lower, prediction, upper."""
        return self._answers(X, self._many(X, PREDICT)[0], with_interval)

    def replay(self, X: Any, y: Any, w: Any = None, with_interval: bool = False) -> Any:
        """Predict each row and learn it `delay` rows later; return the predictions.

        A row of weight 0 is only predicted, and needs no target.
        """
        return self._answers(X, self._many(X, REPLAY, y, w)[0], with_interval)

    def _answers(self, X: Any, results: np.ndarray, with_interval: bool) -> Any:
        prediction, margin = results["prediction"].copy(), results["margin"]
        if not with_interval:
            return answers.series(X, prediction)
        bounds = np.column_stack([prediction - margin, prediction, prediction + margin])
        return answers.table(X, ["lower", "prediction", "upper"], bounds)
