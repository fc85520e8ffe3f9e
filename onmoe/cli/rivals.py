"""river's usual learners, run on the same rows with the same delay."""

import collections
import datetime
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from river import compose, forest, linear_model, preprocessing

from onmoe.inputs import values
from onmoe.inputs.spelling import time_in


def _encoder() -> Any:
    scaled = compose.SelectType(float) | preprocessing.StandardScaler()
    return scaled + (compose.SelectType(str) | preprocessing.OneHotEncoder(drop_zeros=True))


def _forest(classify: bool, seed: int | None, first_rows: list[dict]) -> Any:
    if not classify:
        return _encoder() | forest.ARFRegressor(seed=seed)
    # It must be told of text columns beforehand, and fails on any other.
    texts = {name for x in first_rows for name, value in x.items() if type(value) is str}
    known = compose.FuncTransformer(
        lambda x: {name: v for name, v in x.items() if type(v) is float or name in texts}
    )
    return known | forest.ARFClassifier(nominal_attributes=sorted(texts) or None, seed=seed)


def _linear(classify: bool, seed: int | None, first_rows: list[dict]) -> Any:
    kind = linear_model.SoftmaxRegression if classify else linear_model.LinearRegression
    return _encoder() | kind()


def build(classify: bool, seed: int | None, delay: int) -> dict[str, "Rival"]:
    makers = {"river ARF": _forest, "river linear": _linear}
    nothing = -1 if classify else 0
    return {n: Rival(partial(make, classify, seed), nothing, delay) for n, make in makers.items()}


def plain(x: dict[str, Any]) -> dict[str, float | str]:
    """A row as river takes it: each key is always a number or always text, and never a date."""
    row: dict[str, float | str] = {}
    for name, given in x.items():
        value = (isinstance(given, str) and time_in(given)) or given
        if isinstance(value, datetime.date | datetime.time):
            row |= values.titled({name: value})
        elif isinstance(value, int | float):
            row[name] = float(value)
        else:
            row[f"{name}="] = str(value)
    return row


class Rival:
    def __init__(self, make: Callable[[list[dict]], Any], nothing: float, delay: int) -> None:
        """`nothing` is scored where the learner has no prediction yet."""
        self._make, self._nothing, self._delay = make, nothing, delay
        self._model: Any = None
        self._waiting: collections.deque[tuple[dict, float]] = collections.deque()

    def replay(self, rows: list[dict], truth: np.ndarray) -> np.ndarray:
        if self._model is None:
            self._model = self._make(rows)
        predictions = []
        for x, y in zip(rows, truth.tolist(), strict=True):
            prediction = self._model.predict_one(x)
            predictions.append(self._nothing if prediction is None else prediction)
            self._waiting.append((x, y))
            if len(self._waiting) > self._delay:
                self._model.learn_one(*self._waiting.popleft())
        return np.array(predictions, float)
