"""Prediction intervals: coverage, and interval score beside river's jackknife around its ARF."""

from __future__ import annotations

from argparse import Namespace
from itertools import product

import numpy as np
import pandas as pd
from river import base, conf

from benchmarks import command, data, scoring
from benchmarks.data import REGRESSION, Stream
from benchmarks.rivals import FOREST, ONMOE
from benchmarks.runner import Trial
from streams import scenarios

LEVELS = 0.90, 0.95
DELAY = 48
POINTS = 2  # How far coverage may be from its level
# Before any learner knows the target's scale, a few misses would decide the interval score.
UNSCORED_ROWS = 100


class _Zero(base.Regressor):
    def learn_one(self, x: dict, y: float) -> None:
        pass

    def predict_one(self, x: dict) -> float:
        return 0.0


def jackknife(residuals: np.ndarray, level: float) -> np.ndarray:
    """Bounds on each residual. river's jackknife sees no more of its regressor than these."""
    model, bounds = conf.RegressionJackknife(_Zero(), level), []
    for residual in residuals.tolist():
        interval = model.predict_one({}, with_interval=True)
        bounds.append((interval.lower, interval.upper))
        model.learn_one({}, residual)
    return np.array(bounds).T


def onmoe_bounds(stream: Stream, level: float, delay: int = 0) -> np.ndarray:
    model = ONMOE.build(stream, Trial(delay=delay), confidence_level=level)
    return np.asarray(model.replay(stream.X, stream.y, with_interval=True), float).T[::2]


def suite(args: Namespace) -> None:
    streams = [s for s in data.suite(args.shared, args.streams) if s.task == REGRESSION]
    for level in LEVELS if streams else ():
        title = f"Intervals at {100 * level:g} %"
        results = command.table(title, [_suite_row(s, level) for s in streams])
        for column in "coverage", f"with delay {DELAY}":
            on_target = (results[column] - 100 * level).abs() <= POINTS
            command.on_each(f"Within {POINTS} points, {column}", results.stream, on_target)
        command.at_most("Mean score ratio", scoring.mean_ratio(results["score ratio"]), 0.75)


def drift(args: Namespace) -> None:
    scenario = scenarios.abrupt("regression")
    since = np.arange(len(scenario.y))[:, None] - scenario.changes
    parts = {
        f"{start:,} to {end:,}": ((start <= since) & (since < end)).any(axis=1)
        for start, end in [(0, 200), (200, 1_000), (1_000, 3_000)]
    }
    results = _by_part("Rows after an abrupt change", data.from_scenario("abrupt", scenario), parts)
    _within(POINTS, results[results.part == list(parts)[-1]])


def uneven_noise(args: Namespace) -> None:
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.random((20_000, 4)), columns=list("abcd"))
    noisy = (X.a > 0.5).to_numpy()
    y = 3 * np.sin(4 * X.b) + 2 * X.c + random.normal(scale=np.where(noisy, 2.0, 0.2))
    stream = Stream("uneven_noise", REGRESSION, X, y.to_numpy())
    _within(4, _by_part("Noise that varies tenfold", stream, {"quiet": ~noisy, "noisy": noisy}))


def _suite_row(stream: Stream, level: float) -> command.Row:
    residuals = FOREST.residuals(stream)
    ours = np.vstack([stream.y, onmoe_bounds(stream, level)])
    theirs = np.vstack([residuals, jackknife(residuals, level)])
    our_score, their_score = (
        scoring.interval_score(y, lower, upper, level)
        for y, lower, upper in (ours[:, UNSCORED_ROWS:], theirs[:, UNSCORED_ROWS:])
    )
    late = scoring.covered(stream.y, *onmoe_bounds(stream, level, DELAY))
    return {
        "stream": stream.name,
        "coverage": 100 * scoring.covered(*ours).mean(),
        f"with delay {DELAY}": 100 * late[DELAY:].mean(),
        "jackknife's coverage": 100 * scoring.covered(*theirs).mean(),
        "interval score": our_score,
        "jackknife's score": their_score,
        "score ratio": scoring.error_ratio(our_score, their_score),
    }


def _by_part(title: str, stream: Stream, parts: dict) -> pd.DataFrame:
    bounds = {level: onmoe_bounds(stream, level) for level in LEVELS}
    rows = [
        {
            "part": name,
            "level": 100 * level,
            "coverage": 100 * scoring.covered(stream.y, *bounds[level])[part].mean(),
            "median width": np.nanmedian(np.diff(bounds[level], axis=0)[0, part]),
        }
        for level, (name, part) in product(LEVELS, parts.items())
    ]
    return command.table(title, rows)


def _within(points: float, results: pd.DataFrame) -> None:
    gap = (results.coverage - results.level).abs().max()
    command.at_most(f"Points off the level ({', '.join(results.part.unique())})", gap, points)


def main(argv: list[str] | None = None) -> None:
    sections = {s.__name__: s for s in (suite, drift, uneven_noise)}
    command.run_sections(command.parser(__doc__, "streams"), sections, argv)


if __name__ == "__main__":
    main()
