"""The rival pipelines by name, with their predictions kept on disk."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd

from benchmarks import cache, command, data
from benchmarks.field import boosting, features, statistical, vowpal
from benchmarks.field.data import EVENTS, Stream

REFITS = 16, 64
LEVELS = 0.1, 0.5, 0.9
# Raise it when a change to a pipeline's code or package changes its predictions. Packages'
# versions are not in the key, so that an environment without one can read what another cached.
REVISION = 1


@dataclass(frozen=True)
class Rival:
    name: str
    package: str
    compute: Callable[[Stream], np.ndarray]
    settings: object = None

    @property
    def installed(self) -> bool:
        return find_spec(self.package) is not None

    def predictions(self, stream: Stream) -> np.ndarray | None:
        """None, with a note, if they are not cached and the package is not installed."""
        recipe = f"{self.name} {self.settings} {REVISION} {stream.digest}"
        # The digest stands for the rows, which the cache would otherwise have pandas hash.
        name_only = data.Stream(stream.name, stream.kind, pd.DataFrame(), np.empty(0))
        try:
            return cache.cached(name_only, recipe, partial(self.compute, stream))
        except ImportError:
            if self.installed:
                raise
            what = f"{self.name} on {stream.name}"
            command.not_measured(what, f"{self.package} is not installed")
            return None

    def loss(self, stream: Stream) -> float:
        predictions = self.predictions(stream)
        return np.nan if predictions is None else stream.loss(predictions)


def lightgbm(refits: int) -> Rival:
    compute = partial(boosting.lightgbm, refits=refits)
    return Rival(f"LightGBM {refits}", "lightgbm", compute, (boosting.LIGHTGBM, boosting.WINDOW))


def catboost(refits: int) -> Rival:
    compute = partial(boosting.catboost, refits=refits)
    return Rival(f"CatBoost {refits}", "catboost", compute, (boosting.CATBOOST, boosting.WINDOW))


def statsforecast(stream: Stream) -> Rival:
    plan = statistical.plan(stream)
    settings = plan, statistical.LEAST_HISTORY, statistical.GROWTH, statistical.STL
    return Rival(plan.method, "statsforecast", statistical.predictions, settings)


def peers(kind: str, refits: int) -> list[Rival]:
    """Those that the best peer is chosen from."""
    trees = [lightgbm(refits), catboost(refits)] if kind == EVENTS else [lightgbm(refits)]
    return [*trees, VOWPAL_WABBIT, RUNNING_MEAN]


RUNNING_MEAN = Rival("running mean", "numba", features.running_mean, features.USUAL)
VOWPAL_WABBIT = Rival("Vowpal Wabbit", "vowpalwabbit", vowpal.predictions, vowpal.OPTIONS)
LIGHTGBM_QUANTILES = Rival(
    "LightGBM's quantiles",
    "lightgbm",
    partial(boosting.lightgbm_quantiles, refits=REFITS[0], levels=LEVELS),
    (boosting.LIGHTGBM, boosting.WINDOW, REFITS[0], LEVELS),
)
