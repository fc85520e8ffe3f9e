"""The report's chart of a few series: what was forecast for them, and what is."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from onmoe.inputs import values
from onmoe.model import forecasting
from onmoe.report.charts import OWN, RIVALS, WIDTH
from onmoe.report.text import printable
from onmoe.runtime import answers
from onmoe.runtime.job import Job
from onmoe.runtime.scoring.entries import series_key
from onmoe.runtime.scoring.scores import ONMOE

_SHOWN, _LEAST_STEPS, _MOST_STEPS, _MOST_ROWS = 4, 12, 48, 500_000
_FARTHEST_ZONE = 15 * 3600


def forecasts(job: Job, points: np.ndarray) -> Axes:
    """`points` are the history's."""
    engine = job.engine
    places = {series_key(names): place for place, names in enumerate(engine.names.series)}
    steps = min(max(job.clock.horizon, _LEAST_STEPS), _MOST_STEPS, _MOST_ROWS // len(places) + 1)
    keys, found = forecasting.forecast(engine, steps, job.wanted.levels(engine))
    future = keys[engine.settings.time], found.results["prediction"], *answers.interval(found)
    chosen = _chosen(points[np.isin(points["series"], list(places))])
    columns = min(len(chosen), 2) or 1
    rows = -(-len(chosen) // columns) or 1
    figure = Figure(figsize=(WIDTH, 0.9 + 2.0 * rows), layout="constrained")
    for number, past in enumerate(chosen, 1):
        place, axes = places[past["series"][0]], figure.add_subplot(rows, columns, number)
        own = (column[place * steps : (place + 1) * steps] for column in future)
        _draw(axes, past[-steps * (12 // columns) :], job.clock.step, *own)
        names = (
            "" if name is None else values.as_name(name) for name in engine.names.series[place]
        )
        axes.set_title(printable(", ".join(names), 60), loc="left", fontsize=9)
    axes = figure.axes[0] if chosen else figure.add_subplot()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=3)
    return axes


def _chosen(points: np.ndarray) -> list[np.ndarray]:
    """Of the series that went on longest, some from the largest to the smallest."""
    each = [points[points["series"] == key] for key in np.unique(points["series"])]
    each = sorted(each, key=lambda own: -own["time"][-1])[: 3 * _SHOWN]
    each.sort(key=lambda own: -abs(own["truth"]).mean())
    return [
        each[i] for i in np.unique(np.linspace(0, len(each) - 1, _SHOWN * bool(each), dtype=int))
    ]


def _draw(axes: Axes, past: np.ndarray, step: float, future: np.ndarray, *forecast: Any) -> None:
    past = past[past["time"].argsort(kind="stable")]
    times = past["time"]
    if future.dtype.kind == "M":
        # The clock keeps UTC, and a forecast the time of the series' own zone.
        zone = future[0].astype("M8[s]").astype(float) - step - times[-1]
        times = (times + zone * (abs(zone) < _FARTHEST_ZONE and step < 28 * 86_400)) * 1e3
        times, locator = times.astype("M8[ms]"), dates.AutoDateLocator(minticks=3, maxticks=8)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    backtest = past[ONMOE], past["lower"], past["upper"]
    for x, (mean, lower, upper), shade, label in [
        (times, backtest, OWN, "forecast at the time"),
        (future, forecast, RIVALS[0], "forecast now"),
    ]:
        axes.fill_between(x, lower, upper, color=shade, alpha=0.18, linewidth=0)
        axes.plot(x, mean, color=shade, linewidth=1.3, label=label)
    axes.plot(
        times, past["truth"], ".-", color="#1c2128", linewidth=0.5, markersize=3, label="actual"
    )
    axes.grid(axis="y")
