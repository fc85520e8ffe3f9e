"""The engine as a river classifier."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base

from onmoe import answers
from onmoe.core.step import ANSWER, PREDICT, REPLAY
from onmoe.estimator import Estimator
from onmoe.model.runs import Answers


class MoEClassifier(Estimator, base.Classifier):
    """An online mixture of experts for any number of classes, on raw features.

    Parameters
    ----------
    experts
        The most routed experts. Each has a Gaussian gate, and a row reaches three of them.
    hidden
        Hidden units of every expert, rounded up to a multiple of 16. With 0 they are linear.
    concepts
        The most concepts that are kept in case they return.
    memory
        Past rows kept for rehearsal and as neighbours, rounded up to a power of two.
    delay
        Rows that pass between a prediction and its label or, with `time`, a duration such as "7d".
    seed
        The same seed and rows give the same model.
    time
        The column that is the stream's clock.
    series
        The column or columns that name a series in a long table. `delay` is then the horizon.
    timeout, timeout_label
        An event that waits so long is learned with that label or, without one, dropped.
    categorical
        Columns whose values are only names, whatever they look like.

    Examples
    --------
    >>> import onmoe
    >>> model = onmoe.MoEClassifier(seed=1)
    >>> for _ in range(20):
    ...     model.learn_one({"sky": "grey", "humidity": 91}, "rain")
    ...     model.learn_one({"sky": "blue", "humidity": 40}, "dry")
    >>> model.predict_one({"sky": "grey", "humidity": 88})
    'rain'

    """

    _head = "classification"

    def __init__(
        self,
        experts: int = 16,
        hidden: int = 32,
        concepts: int = 8,
        memory: int = 4096,
        delay: Any = 0,
        seed: int | None = None,
        time: Hashable = None,
        series: Any = None,
        timeout: Any = None,
        timeout_label: Any = None,
        categorical: Any = None,
    ) -> None:
        given = locals()
        super().__init__(**{name: given[name] for name in self._get_parameter_names()})

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def classes(self) -> list[Hashable]:
        """The labels that it has been given, in that order."""
        return list(self.engine.classes.labels)

    def predict_one(self, x: dict, id: Hashable = None, **_: Any) -> Any:
        """The likeliest label, or None before any learning. With an `id`, it waits for `label`."""
        code = self.engine.predict_one(x, id)
        return self.engine.classes.labels[int(code)] if code >= 0 else None

    def predict_proba_one(self, x: dict, id: Hashable = None, **_: Any) -> dict[Any, float]:
        """A probability for each of `classes`. With an `id`, the row waits for `label`."""
        return self.engine.probabilities_one(x, id)

    def predict_many(self, X: Any, ids: Any = None) -> Any:
        """The likeliest label of each row: a series for a frame, otherwise an array."""
        return self._labels(
            X, self._run(X, ANSWER if ids is None else PREDICT, None, None, None, ids)
        )

    def predict_proba_many(self, X: Any, ids: Any = None) -> Any:
        """A frame or array of probabilities, with a column for each of `classes`."""
        mode = ANSWER if ids is None else PREDICT
        return self._probabilities(X, self._run(X, mode, None, None, None, ids, probabilities=True))

    def replay(self, X: Any, y: Any, w: Any = None, label_time: Any = None) -> Any:
        """Predict each row, and learn it after `delay` or at its `label_time`; return the labels.

        A row of weight 0 is only predicted, and needs no label.
        """
        return self._labels(X, self._run(X, REPLAY, y, w, label_time))

    def replay_proba(self, X: Any, y: Any, w: Any = None, label_time: Any = None) -> Any:
        """As `replay`, but return probabilities; all zero where there was no prediction yet."""
        return self._probabilities(X, self._run(X, REPLAY, y, w, label_time, probabilities=True))

    def _labels(self, X: Any, found: Answers) -> Any:
        return answers.labels(X, self.classes, found.results["prediction"].astype(np.intp))

    def _probabilities(self, X: Any, found: Answers) -> Any:
        return answers.table(X, self.classes[: found.probabilities.shape[1]], found.probabilities)
