"""statsforecast's ETS or MSTL: a model for each series, forecasting from its arrived labels."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.field import features
from benchmarks.field.data import Stream
from benchmarks.field.steps import Steps

LEAST_HISTORY = 12  # Steps; with fewer, the running mean answers
GROWTH = 1.25  # Parameters are refitted once a history is this much longer; states roll between
# Smoothing at every eighth step, and interpolating between, makes STL several times cheaper.
STL = {"trend_jump": 8, "low_pass_jump": 8}


@dataclass(frozen=True)
class Plan:
    seasons: tuple[int, ...]  # In steps. One is for ETS, and two are for MSTL
    window: int  # The steps that a fit sees
    sample: int | None = None  # MSTL decomposes again for each forecast, so it gets fewer rows

    @property
    def method(self) -> str:
        return "MSTL" if len(self.seasons) > 1 else "ETS"

    def fit(self, history: np.ndarray) -> Any:
        from statsforecast.models import MSTL, AutoETS

        seasons = [season for season in self.seasons if 2 * season < len(history)] or [1]
        model = MSTL(seasons, stl_kwargs=STL) if len(seasons) > 1 else AutoETS(seasons[0])
        return model.fit(history)


def plan(stream: Stream) -> Plan:
    steps = Steps(stream)
    if stream.step == "month":
        return Plan((12,), 180)
    if stream.step == "week":
        return Plan((1,), 156)
    if stream.step == "day":
        return Plan((7, 364), 4 * 364, 2000) if len(steps) > 4 * 364 else Plan((7,), 364)
    day = pd.Timedelta(days=1) // (steps.times[1] - steps.times[0])
    if steps.horizon < day / 2:  # So near, the latest values say more than the seasons do
        return Plan((1,), 56 * day)
    return Plan((day, 7 * day), 42 * day, 96_000 // day)


def predictions(stream: Stream) -> np.ndarray:
    """For the scored rows, or for a random sample of them; NaN for the others."""
    chosen, steps, series = plan(stream), Steps(stream), stream.groups(*stream.keys)
    asked = np.arange(len(stream))[stream.scored]
    asked = np.sort(np.random.default_rng(1).permutation(asked)[: chosen.sample])
    forecasts = np.full(len(stream), np.nan)
    for one in np.unique(series[asked]):
        own, rows = series == one, asked[series[asked] == one]
        first = steps.of_row[own][0]
        values = _without_gaps(steps.of_row[own] - first, stream.y[own], chosen.seasons[0])
        origins, leads = steps.origin[rows] - first, (steps.of_row - steps.origin)[rows]
        with warnings.catch_warnings(action="ignore"):  # From the candidates that AutoETS rejects
            forecasts[rows] = _roll(chosen, values, origins, leads)
    unanswered = asked[~np.isfinite(forecasts[asked])]
    forecasts[unanswered] = features.running_mean(stream)[unanswered]
    return np.maximum(forecasts, stream.floor)


def _roll(chosen: Plan, values: np.ndarray, origins: np.ndarray, leads: np.ndarray) -> np.ndarray:
    forecasts, start, fitted_on = np.full(len(origins), np.nan), 0, 0
    for i, (end, lead) in enumerate(zip(origins + 1, leads, strict=True)):
        if end < LEAST_HISTORY:
            continue
        if end - start > GROWTH * fitted_on:
            start = max(0, end - chosen.window)
            model, fitted_on = chosen.fit(values[start:end]), end - start
        # From the fit's own start, since the initial states belong to it.
        forecasts[i] = model.forward(values[start:end], int(lead))["mean"][-1]
    return forecasts


def _without_gaps(steps: np.ndarray, y: np.ndarray, season: int) -> np.ndarray:
    """A gap repeats the season before it. Interpolating would use a label from after it."""
    values = np.full(steps[-1] + 1, np.nan)
    values[steps] = y
    for step in np.flatnonzero(np.isnan(values)):
        values[step] = values[step - season if step >= season else step - 1]
    return values
