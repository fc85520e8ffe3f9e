"""Forecasts from a cut-off, by `learn_many` and then `predict_many`: totals, and RMSE by lead."""

from __future__ import annotations

from argparse import Namespace

import numpy as np
import pandas as pd

from benchmarks import command
from benchmarks.field import data, ours
from benchmarks.field.data import SERIES, Stream
from benchmarks.field.steps import Steps

WEEK, CUT_OFFS, TOTAL_ERROR = pd.Timedelta(days=7), 10, 0.08
MOST_ORIGINS = 1000
SHOWN_LEADS = 1, 2, 4, 8, 16, 32


def totals(args: Namespace) -> None:
    tables = list(data.load(args.shared, args.streams, SERIES))
    if weekly := [s for s in tables if s.delay >= WEEK and s.step != "month"]:
        results = command.table("Next week's total", map(_total_row, weekly))
        target = f"Next week's total within {100 * TOTAL_ERROR:g} % on average"
        command.on_each(target, results.stream, results["mean"] <= 100 * TOTAL_ERROR)
    if several_leads := [s for s in tables if Steps(s).horizon > 1]:
        results = command.table("RMSE by lead", map(_lead_row, several_leads))
        nearer_is_better = results["lead 1"] < results["at the horizon"]
        command.on_each(
            "Better one step ahead than at the horizon", results.stream, nearer_is_better
        )


def total_errors(stream: Stream) -> np.ndarray:
    """For each cut-off, the relative error of onmoe's total and of repeating last week's."""
    steps, errors = Steps(stream), []
    week = WEEK // (steps.times[1] - steps.times[0])
    for cut in np.linspace(len(steps) // 5, len(steps) - 1 - week, CUT_OFFS).astype(int):
        history, future = stream[steps.rows(-1, cut)], stream[steps.rows(cut, cut + week)]
        forecast = ours.forecasts(ours.trained(history), future).sum()
        # As a mean, since the two weeks need not have as many rows.
        repeated = stream.y[steps.rows(cut - week, cut)].mean() * len(future)
        errors.append(np.array([forecast, repeated]) / future.y.sum() - 1)
    return np.array(errors)


def rmse_by_lead(stream: Stream) -> np.ndarray:
    """From one model that moves through the last steps. Item 0 is for one step ahead."""
    steps, model, learned = Steps(stream), None, -1
    first = len(steps) - min(len(steps) // 5, MOST_ORIGINS) - steps.horizon
    forecasts = np.full((steps.horizon, len(stream)), np.nan)
    for origin in range(first, len(steps) - 1):
        if len(new := stream[steps.rows(learned, origin)]):
            model, learned = ours.trained(new, model), origin
        if len(rows := np.r_[steps.rows(origin, origin + steps.horizon)]):
            forecasts[steps.of_row[rows] - origin - 1, rows] = ours.forecasts(model, stream[rows])
    # Only these got every lead. On other rows, a lead could look better for its easier days.
    common = np.flatnonzero(steps.of_row >= first + steps.horizon)
    return np.array([stream.loss(at_lead, common) for at_lead in forecasts])


def _total_row(stream: Stream) -> command.Row:
    errors, repeated = 100 * total_errors(stream).T
    return {
        "stream": stream.name,
        "mean": np.abs(errors).mean(),
        "worst": np.abs(errors).max(),
        "bias": errors.mean(),
        "mean for last week's repeated": np.abs(repeated).mean(),
    }


def _lead_row(stream: Stream) -> command.Row:
    rmse = rmse_by_lead(stream)
    leads = {f"lead {n}": rmse[n - 1] if n <= len(rmse) else None for n in SHOWN_LEADS}
    return {"stream": stream.name, "horizon": len(rmse), **leads, "at the horizon": rmse[-1]}
