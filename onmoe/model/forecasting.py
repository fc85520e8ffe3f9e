"""The next steps of every series."""

import numbers
from collections.abc import Hashable, Sequence

import numpy as np

from onmoe.core import step
from onmoe.core.series.series import ABSENT, WEEK
from onmoe.errors import LimitError
from onmoe.inputs import batches
from onmoe.model import runs
from onmoe.model.model import Model

MOST_ROWS = 50_000_000
BY_CHANCE = 0.01  # that random gaps alone leave some step of the week without rows
MOST_EXAMINED, LEAST_WEEKS = 2000, 2  # series and weeks, to find the steps that never have rows


def forecast(
    model: Model, steps: int, levels: Sequence[float]
) -> tuple[dict[Hashable, np.ndarray], runs.Answers]:
    """The series' and the time's columns of a table, series by series, and the answers for it."""
    settings = model.settings
    if not isinstance(steps, numbers.Integral) or isinstance(steps, bool) or steps < 1:
        raise ValueError(f"steps must be a whole number of at least 1, not {steps!r}")
    if settings.time is None:
        raise ValueError("forecast needs a model with time=, and with series= if there are several")
    with model.lock:
        held, names = model.state["series"].copy(), list(model.names.series)
        series = model.state["all_series"][: len(names)].copy()
        sample = slice(0, len(names), len(names) // MOST_EXAMINED + 1)
        is_present = model.state["series_values"][sample, : held["ring"]] != ABSENT
    if not held["step"]:
        hint = (
            ""
            if settings.series_columns
            else "; if several rows share a time, name their series with series="
        )
        raise ValueError(
            f"The model has not seen rows at a regular step, so it cannot forecast{hint}"
        )
    if len(series) * steps > MOST_ROWS:
        raise LimitError(
            f"{len(series):,} series of {steps:,} steps are more than {MOST_ROWS:,} rows"
        )
    newest = np.where(series["epoch"] == held["epoch"], series["newest"].clip(0), 0)
    is_open = _open_steps(series[sample], is_present, held)
    ahead = _next_steps(series["origin"], newest, steps, is_open, held["step"])
    seconds = _times(series["origin"], ahead, held).ravel()

    places = np.arange(len(series)).repeat(steps)
    table = batches.Table(len(seconds), model.reader)
    columns = {}
    for j, name in enumerate(settings.series_columns):
        values = [own[j] for own in names]
        table.add_distinct(name, values, places)
        columns[name] = np.array(values, None if len(set(map(type, values))) == 1 else object)[
            places
        ]
    if model.reader.columns.get(model.state.count("clock", "column"), ("", "time"))[1] == "number":
        columns[settings.time] = seconds.astype(np.int64) if (seconds % 1 == 0).all() else seconds
        table.add_numbers(settings.time, seconds)
    else:
        microseconds = (seconds * 1e6).round().astype(np.int64)
        columns[settings.time] = microseconds.view("M8[us]")
        table.add_times(settings.time, microseconds, microseconds, np.zeros(len(seconds), bool))
    job = runs.Job(table, step.ANSWER, {"weights": np.zeros(len(table))}, levels=levels)
    return columns, runs.run(model, job)


def _open_steps(series: np.ndarray, is_present: np.ndarray, held: np.ndarray) -> np.ndarray:
    """For each step of the week, whether any series has had a row then, as on business days."""
    seconds, ring = float(held["step"]), int(held["ring"])
    period, is_current = WEEK / seconds, series["epoch"] == held["epoch"]
    series, is_present = series[is_current], is_present[is_current]
    if period % 1 or min(ring, series["newest"].max(initial=0)) < LEAST_WEEKS * period:
        return np.ones(1, bool)
    newest = series["newest"][:, None]
    steps = newest - (newest - np.arange(ring)) % ring
    places = (_step_of(series["origin"], seconds)[:, None] + steps) % int(period)
    places, is_present = places[steps >= 0], is_present[steps >= 0]
    is_open = np.isin(np.arange(period), places[is_present])
    gaps = 1 - is_present[is_open[places]].mean()
    return is_open | (period * gaps ** (len(places) / period) > BY_CHANCE)


def _step_of(origins: np.ndarray, seconds: float) -> np.ndarray:
    return (origins % WEEK // seconds).astype(np.int64)


def _next_steps(
    origins: np.ndarray, newest: np.ndarray, count: int, is_open: np.ndarray, seconds: float
) -> np.ndarray:
    """Each series' next so many steps that are open, counted from its origin."""
    start, opens = _step_of(origins, seconds), np.flatnonzero(is_open)
    weeks, place = np.divmod(start + newest, len(is_open))
    passed = weeks * len(opens) + opens.searchsorted(place, "right")
    weeks, rank = np.divmod(passed[:, None] + np.arange(count), len(opens))
    return weeks * len(is_open) + opens[rank] - start[:, None]


def _times(origins: np.ndarray, steps: np.ndarray, held: np.ndarray) -> np.ndarray:
    """A series that starts on a month's last day stays on last days."""
    if not held["months"]:
        return origins[:, None] + steps * held["step"]
    start, day = origins[:, None].astype(np.int64).view("M8[s]"), np.timedelta64(86_400, "s")
    first = start.astype("M8[M]")
    months, is_last = first + steps * held["months"], (start + day).astype("M8[M]") > first
    last_day = (months + 1).astype("M8[s]") - day + (start - start.astype("M8[D]"))
    same_day = months.astype("M8[s]") + (start - first)
    return np.where(is_last, last_day, np.minimum(same_day, last_day)).view(np.int64).astype(float)
