"""The engine as a river regressor."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from river import base

from onmoe import answers
from onmoe.core.step import ANSWER, PREDICT, REPLAY
from onmoe.estimator import Estimator
from onmoe.model.runs import Answers

Levels = Sequence[float] | None


class MoERegressor(Estimator, base.Regressor):
    """An online mixture of experts for a numeric target, on raw features.

    Parameters
    ----------
    experts, hidden, concepts, memory, delay, seed,
    time, series, timeout, timeout_label, categorical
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

    _head = "regression"
    confidence_level: float

    def __init__(
        self,
        experts: int = 16,
        hidden: int = 32,
        concepts: int = 8,
        memory: int = 4096,
        delay: Any = 0,
        confidence_level: float = 0.95,
        seed: int | None = None,
        time: Hashable = None,
        series: Any = None,
        timeout: Any = None,
        timeout_label: Any = None,
        categorical: Any = None,
    ) -> None:
        given = locals()
        super().__init__(**{name: given[name] for name in self._get_parameter_names()})

    def _levels(self, with_interval: bool, quantiles: Levels) -> list[float]:
        if quantiles is None:
            miss = (1 - self.confidence_level) / 2
            return [miss, 1 - miss] * with_interval
        if with_interval:
            raise ValueError("Ask for quantiles or with_interval, not both")
        if np.ndim(quantiles) != 1 or not 0 < len(set(quantiles)) == len(quantiles):
            raise ValueError(f"quantiles must be a list of different levels, not {quantiles!r}")
        return [level.item() if isinstance(level, np.generic) else level for level in quantiles]

    def predict_one(
        self, x: dict, with_interval: bool = False, quantiles: Levels = None, id: Hashable = None
    ) -> Any:
        """The expected target, a `river.conf.Interval` around it, or a dict of quantiles by level.

        With an `id`, the row waits for `label`.
        """
        if quantiles is None and not with_interval:
            return self.engine.predict_one(x, id)
        levels = self._levels(with_interval, quantiles)
        prediction, found = self.engine.quantiles_one(x, levels, id)
        if not with_interval:
            return dict(zip(levels, found, strict=True))
        from river.conf import Interval  # takes a quarter of a second

        return Interval(min(found[0], prediction), max(found[1], prediction))

    def predict_many(
        self, X: Any, with_interval: bool = False, quantiles: Levels = None, ids: Any = None
    ) -> Any:
        """A series for a frame, otherwise an array.

        An interval has the columns lower, prediction and upper, and quantiles one for each level.
        """
        return self._answers(
            X, with_interval, quantiles, ANSWER if ids is None else PREDICT, None, None, None, ids
        )

    def replay(
        self,
        X: Any,
        y: Any,
        w: Any = None,
        with_interval: bool = False,
        quantiles: Levels = None,
        label_time: Any = None,
    ) -> Any:
        """Predict each row, and learn it after `delay` or at its `label_time`; as `predict_many`.

        A row of weight 0 is only predicted, and needs no target.
        """
        return self._answers(X, with_interval, quantiles, REPLAY, y, w, label_time)

    def forecast(self, steps: int, quantiles: Levels = None, with_interval: bool = False) -> Any:
        """A table of each series' next steps: its `series` and `time` columns, and the forecast.

        It is a pandas frame or, without pandas, an Arrow table. Other inputs are taken as usual.
        """
        from onmoe.model import forecasting

        levels = self._levels(with_interval, quantiles)
        keys, found = forecasting.forecast(self.engine, steps, levels)
        names, columns = _columns(found, with_interval, levels)
        return answers.new_table(keys | dict(zip(names, columns.T, strict=True)))

    def _answers(
        self, X: Any, with_interval: bool, quantiles: Levels, mode: int, *given: Any
    ) -> Any:
        levels = self._levels(with_interval, quantiles)
        names, columns = _columns(self._run(X, mode, *given, levels=levels), with_interval, levels)
        return answers.table(X, names, columns) if levels else answers.series(X, columns[:, 0])


def _columns(
    found: Answers, with_interval: bool, levels: list[float]
) -> tuple[list[Any], np.ndarray]:
    prediction = found.results["prediction"].copy()
    if with_interval:
        lower = np.minimum(found.quantiles[:, 0], prediction)
        upper = np.maximum(found.quantiles[:, 1], prediction)
        return ["lower", "prediction", "upper"], np.column_stack([lower, prediction, upper])
    return (levels, found.quantiles) if levels else (["prediction"], prediction[:, None])
