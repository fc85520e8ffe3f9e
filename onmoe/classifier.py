"""The engine as a river classifier."""

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from river import base

from onmoe import answers, targets
from onmoe.engine import Engine
from onmoe.kernels.step import LEARN, PREDICT, REPLAY


class MoEClassifier(Engine, base.Classifier):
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
        Rows that pass between a prediction and its label.
    seed
        The same seed and rows give the same model.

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

    _classify = True

    def __init__(
        self,
        experts: int = 16,
        hidden: int = 32,
        concepts: int = 8,
        memory: int = 4096,
        delay: int = 0,
        seed: int | None = None,
    ) -> None:
        super().__init__(experts, hidden, concepts, memory, delay, seed)

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def classes(self) -> list[Hashable]:
        """The labels seen, in their order of arrival."""
        return list(self._classes.labels)

    def learn_one(self, x: dict, y: Any, w: float = 1.0) -> None:
        if type(w) is not float or not 0 <= w < math.inf:
            w = targets.number("weight", w, 0)
        with self._lock:
            try:
                code = self._classes.codes[y]
            except (KeyError, TypeError):
                self._learn_new_class(x, targets.label(y), w)
            else:
                self._step(x, LEARN, code, w)

    def _learn_new_class(self, x: dict, label: Hashable, w: float) -> None:
        try:
            self._step(x, LEARN, self._classes.add(label) if w else 0, w)
        finally:
            self._settle_classes()

    def predict_one(self, x: dict, **_: Any) -> Any:
        with self._lock:
            self._step(x, PREDICT, 0.0, 0.0)
            code = self._row.answer[0]
            return self._classes.labels[int(code)] if code >= 0 else None

    def predict_proba_one(self, x: dict, **_: Any) -> dict[Any, float]:
        with self._lock:
            self._step(x, PREDICT, 0.0, 0.0)
            known = self._classes.labels if self._row.answer[0] >= 0 else ()
            return dict(zip(known, self._row.probabilities, strict=False))

    def _targets(self, y: Any, weights: np.ndarray) -> Callable[[slice], np.ndarray]:
        labels, places = targets.labels_of(y, weights)
        self._classes.check_room(labels)

        def encode(turn: slice) -> np.ndarray:
            known = self._classes.codes
            if not all(label in known for label in labels):
                distinct, first = np.unique(places[turn][weights[turn] > 0], return_index=True)
                for place in distinct[first.argsort()]:
                    self._classes.add(labels[place])
            return np.array([known.get(label, 0) for label in labels] or [0], float)[places[turn]]

        return encode

    def predict_many(self, X: Any) -> Any:
        """The likeliest label of each row: a series for a frame, otherwise an array."""
        return self._labels(X, self._many(X, PREDICT)[0])

    def predict_proba_many(self, X: Any) -> Any:
        """A frame or array of probabilities, with a column for each of `classes`."""
        return self._probabilities(X, self._many(X, PREDICT, probabilities=True)[1])

    def replay(self, X: Any, y: Any, w: Any = None) -> Any:
        """Predict each row and learn it `delay` rows later; return the predictions.

        A row of weight 0 is only predicted, and needs no label.
        """
        return self._labels(X, self._many(X, REPLAY, y, w)[0])

    def replay_proba(self, X: Any, y: Any, w: Any = None) -> Any:
        """As `replay`, but return probabilities; all zero where there was no prediction yet."""
        return self._probabilities(X, self._many(X, REPLAY, y, w, probabilities=True)[1])

    def _labels(self, X: Any, results: np.ndarray) -> Any:
        return answers.labels(X, self.classes, results["prediction"].astype(np.intp))

    def _probabilities(self, X: Any, probabilities: np.ndarray) -> Any:
        return answers.table(X, self.classes[: probabilities.shape[1]], probabilities)
