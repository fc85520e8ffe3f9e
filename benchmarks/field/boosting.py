"""LightGBM and CatBoost over the feature store, refitted on the labels that have arrived."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.field import features
from benchmarks.field.data import SERIES, Stream

WINDOW = 100_000  # The latest labels that a refit uses
LIGHTGBM = {
    "learning_rate": 0.1,
    "min_data_in_leaf": 40,
    "lambda_l2": 10,
    "feature_fraction": 0.8,
    "max_bin": 127,
    "num_threads": 1,
    "seed": 1,
    "verbose": -1,
}
CATBOOST = {
    "iterations": 200,
    "learning_rate": 0.08,
    "border_count": 64,
    "max_ctr_complexity": 1,
    "thread_count": 1,
    "verbose": 0,
    "allow_writing_files": False,
}
# A column with more values is an ID, which LightGBM sees only through its histories.
MOST_CATEGORIES = 300
REFITS_PER_TUNING = 8


def schedule(stream: Stream, refits: int) -> Iterator[tuple[np.ndarray, slice]]:
    """For each refit, the rows that it learns and the rows that it then predicts."""
    cuts = np.linspace(stream.scored.start, len(stream), refits + 1).astype(int)
    for start, stop in pairwise(cuts):
        yield stream.labelled_before(start)[-WINDOW:], slice(start, stop)


class LightGBM:
    """A stream's features as LightGBM takes them, and the models that are fitted on them."""

    def __init__(self, stream: Stream) -> None:
        X, overall, own = features.plain(stream), features.overall(stream), features.by_key(stream)
        self.stream, self.offset = stream, np.zeros(len(stream))
        if stream.kind == SERIES:
            # Trees cannot follow a level, so they learn the change from the usual value.
            self.offset = features.usual(overall | own)
            own = {name: past - self.offset for name, past in own.items()} | {"usual": self.offset}
        text = features.text_columns(X)
        codes = [pd.factorize(X.pop(name))[0] for name in text]
        codes = [column for column in codes if column.max() < MOST_CATEGORIES]
        columns = [*codes, *(X[name] for name in X), *overall.values(), *own.values()]
        self.X, self.y = np.stack(columns, axis=1, dtype=np.float32), stream.y - self.offset
        self.categorical = list(range(len(codes)))

    def backtest(self, refits: int, **objective: Any) -> np.ndarray:
        predictions = np.full(len(self.y), np.nan)
        for refit, (past, coming) in enumerate(schedule(self.stream, refits)):
            if refit % REFITS_PER_TUNING == 0:
                rounds = self.best_rounds(past, **objective)
            model = self.fit(past, rounds, **objective)
            predictions[coming] = model.predict(self.X[coming], num_threads=1)
        return predictions + self.offset

    def best_rounds(self, rows: np.ndarray, **objective: Any) -> int:
        """By early stopping on the latest 15 % of the rows."""
        from lightgbm import early_stopping, train

        earlier, later = np.split(rows, [int(0.85 * len(rows))])
        learned = self._dataset(earlier)
        held_out, stop = self._dataset(later, learned), early_stopping(30, verbose=False)
        model = train(self._settings(objective), learned, 300, [held_out], callbacks=[stop])
        return max(30, model.best_iteration)

    def fit(self, rows: np.ndarray, rounds: int, **objective: Any) -> Any:
        from lightgbm import train

        return train(self._settings(objective), self._dataset(rows), rounds)

    def _settings(self, objective: dict[str, Any]) -> dict[str, Any]:
        return LIGHTGBM | {"objective": "binary" if self.stream.binary else "l2"} | objective

    def _dataset(self, rows: np.ndarray, bins_from: Any = None) -> Any:
        from lightgbm import Dataset

        return Dataset(self.X[rows], self.y[rows], bins_from, categorical_feature=self.categorical)


def lightgbm(stream: Stream, refits: int) -> np.ndarray:
    return LightGBM(stream).backtest(refits)


def lightgbm_quantiles(stream: Stream, refits: int, levels: Sequence[float]) -> np.ndarray:
    """A model and a column for each level, with the usual repairs: no crossing, none below 0."""
    pipeline = LightGBM(stream)
    columns = [pipeline.backtest(refits, objective="quantile", alpha=level) for level in levels]
    return np.maximum(np.sort(np.column_stack(columns)), stream.floor)


def catboost(stream: Stream, refits: int) -> np.ndarray:
    from catboost import CatBoost

    X = features.plain(stream).assign(**features.overall(stream), **features.by_key(stream))
    text = features.text_columns(X)
    X = X.assign(**{name: pd.factorize(X[name])[0] for name in text})
    settings = CATBOOST | {"loss_function": "Logloss" if stream.binary else "RMSE"}
    scores = np.full(len(stream), np.nan)
    for past, coming in schedule(stream, refits):
        model = CatBoost(settings).fit(X.iloc[past], stream.y[past], cat_features=text)
        scores[coming] = model.predict(X.iloc[coming], "RawFormulaVal", thread_count=1)
    return expit(scores) if stream.binary else scores
