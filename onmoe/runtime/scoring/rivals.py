"""river's usual learners, run on the same rows, with each label when the model gets it."""

import datetime
import time
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from river import compose, forest, linear_model, preprocessing

from onmoe.inputs import values
from onmoe.inputs.spelling import time_in
from onmoe.runtime.scoring.arrivals import Arrived


def scaler(has_text: bool = True) -> Any:
    """Standardises numbers, and makes a flag of each string."""
    if not has_text:
        return preprocessing.StandardScaler()
    numbers = compose.SelectType(int, float) | preprocessing.StandardScaler()
    return numbers + (compose.SelectType(str) | preprocessing.OneHotEncoder(drop_zeros=True))


def text_columns(rows: list[dict]) -> list[str]:
    return sorted({name for x in rows for name, value in x.items() if isinstance(value, str)})


def adaptive_forest(classify: bool, seed: int | None, texts: Collection[str]) -> Any:
    """river's adaptive random forest at its defaults, for rows with these columns of text."""
    if classify:
        return forest.ARFClassifier(nominal_attributes=list(texts) or None, seed=seed)
    return scaler(bool(texts)) | forest.ARFRegressor(seed=seed)


def _forest(classify: bool, seed: int | None, first_rows: list[dict]) -> Any:
    # It must be told of text columns beforehand, and fails on any other.
    texts = text_columns(first_rows)
    known = compose.FuncTransformer(
        lambda x: {name: v for name, v in x.items() if type(v) is float or name in texts}
    )
    return known | adaptive_forest(classify, seed, texts)


def _linear(classify: bool, seed: int | None, first_rows: list[dict]) -> Any:
    kind = linear_model.SoftmaxRegression if classify else linear_model.LinearRegression
    return scaler() | kind()


def build(classify: bool, seed: int | None) -> dict[str, "Rival"]:
    makers = {"river ARF": _forest, "river linear": _linear}
    return {name: Rival(make, classify, seed) for name, make in makers.items()}


def plain(x: dict[Any, Any]) -> dict[str, float | str]:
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
    """One of river's learners. It has spent `seconds` on `n_rows`."""

    def __init__(self, make: Callable[..., Any], classify: bool, seed: int | None) -> None:
        self._make, self._classify, self._seed = make, classify, seed
        self._model: Any = None
        self._waiting: dict[int, dict] = {}
        self.seconds, self.n_rows = 0.0, 0

    def answer(self, rows: list[tuple[int, int, dict]], arrived: Arrived) -> np.ndarray:
        """Each entry's guess, and its probability of the second class.

        `rows` are those to predict, each with its place among the entries and its number.
        """
        began, answers = time.perf_counter(), np.zeros((2, len(arrived.counts)))
        if self._model is None and rows:
            self._model = self._make(self._classify, self._seed, [x for _, _, x in rows])
        labels, counts, learned = arrived.labels[["row", "truth"]].tolist(), arrived.counts, 0
        for place, number, x in rows:
            self._learn(labels[learned : counts[place]])
            learned, self._waiting[number] = counts[place], x
            answers[:, place] = self._predict(x)
        self._learn(labels[learned:])
        self.seconds += time.perf_counter() - began
        self.n_rows += len(rows)
        return answers

    def _learn(self, labels: list[tuple[int, float]]) -> None:
        for number, truth in labels:
            self._model.learn_one(self._waiting.pop(number), truth)

    def _predict(self, x: dict) -> tuple[float, float]:
        if not self._classify:
            return self._model.predict_one(x) or 0.0, 0.0
        shares = self._model.predict_proba_one(x)
        return (max(shares, key=shares.get), shares.get(1, 0.0)) if shares else (-1, 0.5)
