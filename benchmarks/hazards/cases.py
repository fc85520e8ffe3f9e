"""Generated hazards. A case gives a number for each seed, whose mean must be in its bounds."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import average_precision_score

import onmoe
from benchmarks import drift, scoring
from benchmarks.data import CLASSIFICATION, REGRESSION
from streams import scenarios

Build = Callable[[str, int], Any]


class Case(NamedTuple):
    title: str
    measure: Callable[[Build, int], float]
    lowest: float
    highest: float
    draws: int = 3

    def mean(self, build: Build) -> float:
        return float(np.mean([self.measure(build, seed) for seed in range(self.draws)]))


def default(task: str, seed: int) -> Any:
    return (onmoe.MoEClassifier if task == CLASSIFICATION else onmoe.MoERegressor)(seed=seed)


def taught(build: Build, task: str, seed: int, X: Any, y: Any, w: Any = None) -> Any:
    model = build(task, seed)
    model.learn_many(X, y, w)
    return model


def error(task: str, predictions: Any, y: np.ndarray) -> float:
    return scoring.error(task, scoring.residuals(task, y, predictions))


def chance_of_one(model: Any, X: np.ndarray) -> np.ndarray:
    return model.predict_proba_many(X)[:, model.classes.index(1)]


def smooth(seed: int, rows: int, noise: float = 0.3) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 5))
    return X, 2 * X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] + noise * random.normal(size=rows)


def rare(seed: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """About 1.4 % of the rows are positive."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 6))
    return X, (random.random(rows) < expit(2.5 * X[:, 0] + 1.5 * X[:, 1] - 7.5)).astype(int)


def sorted_by_feature(task: str, build: Build, seed: int) -> float:
    X, y = smooth(seed, 24_000)
    y = y if task == REGRESSION else np.digitize(y - 2 * X[:, 0] + np.cos(2 * X[:, 0]), [0, 1])
    orders = X[:20_000, 0].argsort(), np.arange(20_000)
    models = [taught(build, task, seed, X[order], y[order]) for order in orders]
    found, usual = (error(task, model.predict_many(X[20_000:]), y[20_000:]) for model in models)
    return found / usual


def sorted_by_class(build: Build, seed: int) -> float:
    X, y = smooth(seed, 24_000)
    y = np.digitize(y, [-2, 0, 2])
    orders = y[:20_000].argsort(kind="stable"), np.arange(20_000)
    models = [taught(build, CLASSIFICATION, seed, X[order], y[order]) for order in orders]
    found, usual = (np.mean(model.predict_many(X[20_000:]) != y[20_000:]) for model in models)
    return found / usual


def rare_class_last(build: Build, seed: int) -> float:
    """Its misses and false alarms, over its rows. An exact rule on categories sets the class."""
    random = np.random.default_rng(seed)
    levels = random.integers(4, size=(12_000, 7))
    score = random.normal(size=(7, 4))[np.arange(7), levels].sum(axis=1)
    X, y = (
        pd.DataFrame(levels).map("level{}".format),
        np.digitize(score, np.quantile(score, [0.5, 0.98])),
    )
    order = y[:8000].argsort(kind="stable")
    model = taught(build, CLASSIFICATION, seed, X.iloc[order], y[order])
    return np.mean((model.predict_many(X[8000:]) == 2) != (y[8000:] == 2)) / 0.02


def after_a_run(build: Build, seed: int) -> float:
    X, y = rare(seed, 60_000)
    order = np.r_[:30_000, 40_000 + np.flatnonzero(y[40_000:])[:100]]
    model = taught(build, CLASSIFICATION, seed, X[order], y[order])
    return chance_of_one(model, X[30_000:40_000]).mean() / y.mean()


def nightly(build: Build, seed: int) -> float:
    X, y = rare(seed, 100_000)
    orders = np.lexsort([y[:50_000], np.arange(50_000) // 5000]), np.arange(50_000)
    models = [taught(build, CLASSIFICATION, seed, X[order], y[order]) for order in orders]
    found, usual = (
        average_precision_score(y[50_000:], chance_of_one(m, X[50_000:])) for m in models
    )
    return found / usual


def latest_concept(has_counter: bool, task: str, build: Build, seed: int) -> float:
    """Over the error of a model that has learned only the 3,000 rows since the change."""
    stream = scenarios.abrupt(task, seed=seed)  # type: ignore[arg-type]
    counted, y, errors = np.c_[stream.X, np.arange(20_000) * has_counter], stream.y, []
    for X, start in (counted, 0), (stream.X, 15_000):
        model = taught(build, task, seed, X[start:18_000], y[start:18_000])
        errors.append(error(task, model.predict_many(X[18_000:]), y[18_000:]))
    return errors[0] / errors[1]


def latest_mix(build: Build, seed: int) -> float:
    stream = scenarios.prior_shift(seed=seed)
    model = taught(build, CLASSIFICATION, seed, stream.X[:18_000], stream.y[:18_000])
    common = np.bincount(stream.y[18_000:]).argmax()
    chances = model.predict_proba_many(stream.X[18_000:])[:, model.classes.index(common)]
    return chances.mean() / np.mean(stream.y[18_000:] == common)


def _losses(task: str, build: Build, seed: int, stream: scenarios.Scenario) -> np.ndarray:
    return scoring.residuals(task, stream.y, build(task, seed).replay(stream.X, stream.y)) ** 2


def returning_region(task: str, build: Build, seed: int) -> float:
    stream = scenarios.returning_region(task, seed=seed)  # type: ignore[arg-type]
    found = drift.measure(stream, task, _losses(task, build, seed, stream))
    return found[drift.BACK] / found[drift.LEFT]


def local_drift(task: str, build: Build, seed: int) -> float:
    stream = scenarios.local(task, seed=seed)  # type: ignore[arg-type]
    losses = [_losses(task, build, seed, s) for s in (stream, stream.control) if s]
    return 1 + drift.measure(stream, task, *losses)[drift.SPILL]


def total(shape: str, build: Build, seed: int) -> float:
    random = np.random.default_rng(seed)
    X, draw = random.normal(size=(100_000, 4)), random.random(100_000)
    if shape == "flag":
        X[:, 0] = draw < 0.002
        y = 1000 * X[:, 0]
    elif shape == "claims":
        y = (draw < 0.02 * expit(X[:, 0])) * random.gamma(2, 500, 100_000)
    else:
        y = random.lognormal(X[:, 0] / 2, 1.5)
    return build(REGRESSION, seed).replay(X, y)[20_000:].sum() / y[20_000:].sum()


def flagged(build: Build, seed: int) -> float:
    X = smooth(seed, 30_000)[0]
    X[:, 0] = np.random.default_rng(seed).random(30_000) < 0.002
    return (
        taught(build, REGRESSION, seed, X, 1000 * X[:, 0]).predict_many(X[X[:, 0] > 0]).mean()
        / 1000
    )


def harm(what: str, size: float, task: str, build: Build, seed: int) -> float:
    """Of one wild target or weight, on a wrong label, to the next 500 rows."""
    X, y = smooth(seed, 3501)
    y = y if task == REGRESSION else (y > 0).astype(int)
    wild, weights = y.copy(), np.ones(len(y))
    if what == "target":
        wild[3000] = size
    else:
        wild[3000], weights[3000] = 1 - y[3000], size
    runs = build(task, seed).replay(X, wild, weights), build(task, seed).replay(X, y)
    found, usual = (error(task, predictions[3001:], y[3001:]) for predictions in runs)
    return found / usual


def weighted_chance(build: Build, seed: int) -> float:
    """1 % of the rows are positive, by chance alone, and weigh 50."""
    X, y = smooth(seed, 40_000)[0], (np.random.default_rng(seed).random(40_000) < 0.01).astype(int)
    w = 1 + 49.0 * y
    return chance_of_one(taught(build, CLASSIFICATION, seed, X, y, w), X).mean() / np.average(
        y, weights=w
    )


def weighted_mean(build: Build, seed: int) -> float:
    X, y = smooth(seed, 40_000)[0], 1.0 * (np.random.default_rng(seed).random(40_000) < 0.05)
    w = 1 + 19 * y
    return taught(build, REGRESSION, seed, X, y, w).predict_many(X).mean() / np.average(
        y, weights=w
    )


def rare_class(build: Build, seed: int) -> float:
    X, y = smooth(seed, 200_000)[0], np.zeros(200_000, int)
    y[5000::10_000] = 1
    model = build(CLASSIFICATION, seed)
    return model.replay_proba(X, y)[50_000:, 1].mean() / 1e-4


def meter(build: Build, seed: int) -> float:
    """Over the error of repeating the last reading."""
    random = np.random.default_rng(seed)
    load = random.uniform(0, 2, 10_000)
    reading = 5000 + np.cumsum(load + random.gamma(2, 0.25, 10_000))
    X, y = np.c_[reading[:-1], load[1:]], reading[1:]
    predictions = build(REGRESSION, seed).replay(X, y)
    return error(REGRESSION, predictions[1000:], y[1000:]) / error(
        REGRESSION, X[1000:, 0], y[1000:]
    )


def stuck_sensor(task: str, build: Build, seed: int) -> float:
    X, y = smooth(seed, 8000)
    y, stuck = y if task == REGRESSION else (y > 0).astype(int), X.copy()
    stuck[:2500, 0] = 7.0
    found, usual = (
        error(task, build(task, seed).replay(x, y)[5000:], y[5000:]) for x in (stuck, X)
    )
    return found / usual


def idle_column(task: str, X: Any, y: np.ndarray, build: Build, seed: int) -> float:
    levels = np.random.default_rng(seed).integers(50, size=len(y))
    wider = pd.DataFrame(X).assign(idle=[f"level {level}" for level in levels])
    found, usual = (error(task, build(task, seed).replay(x, y), y) for x in (wider, X))
    return found / usual


def idle_generated_column(build: Build, seed: int) -> float:
    X, y = smooth(seed, 8000, noise=0.05)
    return idle_column(CLASSIFICATION, X, np.digitize(y, np.arange(-4, 5)), build, seed)


def deciding_feature(build: Build, seed: int) -> float:
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(34, 30)), random.integers(2, size=34)
    X[:, seed * 7 % 30] = y + random.uniform(-0.25, 0.25, 34)
    return scoring.residuals(CLASSIFICATION, y, build(CLASSIFICATION, seed).replay(X, y)).sum()


def _both(title: str, measure: Callable[..., float], *highest: float, draws: int = 3) -> list[Case]:
    return [
        Case(f"{title}, {task}", partial(measure, task), 0, limit, draws)
        for task, limit in zip((CLASSIFICATION, REGRESSION), highest, strict=True)
    ]


CASES = [
    Case("Error when sorted by class", sorted_by_class, 0, 1.5),
    *_both("Error when sorted by a feature", sorted_by_feature, 1.5, 1.15),
    Case("Mistakes on a class of 2 % that comes last", rare_class_last, 0, 0.36, draws=10),
    Case("Probability after 100 positives in a row", after_a_run, 1 / 1.5, 1.5),
    Case("PR-AUC when each night's positives come last", nightly, 0.95, np.inf),
    *_both("Error by the latest concept", partial(latest_concept, False), 1.15, 1.15),
    *_both(
        "Error by the latest concept, with a row counter", partial(latest_concept, True), 1.6, 1.6
    ),
    Case("Probability after a change of class mix", latest_mix, 0.9, 1.1),
    *_both("Error in a region that is back", returning_region, 1.2, 1.2, draws=20),
    *_both("Error elsewhere after local drift", local_drift, 1.1, 1.1, draws=10),
    *(Case(f"Total, {s}", partial(total, s), 0.9, 1.1) for s in ("flag", "claims", "lognormal")),
    Case("Prediction for a flag on 0.2 % of rows", flagged, 0.9, 1.1),
    Case("Error after a target of 1e9", partial(harm, "target", 1e9, REGRESSION), 0, 1.1),
    *_both("Error after a weight of 1e9", partial(harm, "weight", 1e9), 1.2, 1.1, draws=10),
    *_both("Error after a weight of 1e-300", partial(harm, "weight", 1e-300), 1.1, 1.1),
    Case("Probability under weights", weighted_chance, 0.8, 1.2),
    Case("Mean under weights", weighted_mean, 0.8, 1.2),
    Case("Probability of a class of 1 in 10,000", rare_class, 1 / 1.5, 1.5),
    Case("Error on a meter", meter, 0, 1),
    *_both("Error long after a stuck sensor", stuck_sensor, 1.3, 1.3),
    Case("Error with an idle column of 50 levels", idle_generated_column, 0, 1.1),
    Case("Mistakes in 34 rows if one feature of 30 decides", deciding_feature, 0, 8, draws=10),
]
