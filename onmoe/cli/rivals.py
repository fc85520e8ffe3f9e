"""river's usual learners, run on the same rows with the same delay."""

import collections
import datetime
from typing import Any

import numpy as np
from river import compose, forest, linear_model, preprocessing

from onmoe import values


def build(classify: bool, seed: int | None, delay: int) -> dict[str, "Rival"]:
    def encoder() -> Any:
        scaled = compose.SelectType(float) | preprocessing.StandardScaler()
        return scaled + (compose.SelectType(str) | preprocessing.OneHotEncoder(drop_zeros=True))

    trees = (
        forest.ARFClassifier(seed=seed) if classify else encoder() | forest.ARFRegressor(seed=seed)
    )
    linear = linear_model.SoftmaxRegression() if classify else linear_model.LinearRegression()
    return {
        "river ARF": Rival(trees, classify, delay),
        "river linear": Rival(encoder() | linear, classify, delay),
    }


def plain(x: dict[str, Any]) -> dict[str, float | str]:
    """A row as river takes it: each key is always a number or always text, and never a date."""
    row: dict[str, float | str] = {}
    for name, value in x.items():
        if isinstance(value, datetime.date | datetime.time):
            row.update((part.title, part.number) for part in values.parts(name, value))
        elif isinstance(value, int | float):
            row[name] = float(value)
        else:
            row[f"{name}="] = str(value)
    return row


class Rival:
    def __init__(self, model: Any, classify: bool, delay: int) -> None:
        self._model, self._delay = model, delay
        self._nothing = -1 if classify else 0
        self._waiting: collections.deque[tuple[dict, float]] = collections.deque()

    def replay(self, rows: list[dict], truth: np.ndarray) -> np.ndarray:
        predictions = []
        for x, y in zip(rows, truth.tolist(), strict=True):
            prediction = self._model.predict_one(x)
            predictions.append(self._nothing if prediction is None else prediction)
            self._waiting.append((x, y))
            if len(self._waiting) > self._delay:
                self._model.learn_one(*self._waiting.popleft())
        return np.array(predictions, float)
