"""The rivals' feature store: calendar parts, and histories and lags as they stood at each row."""

from __future__ import annotations

from datetime import timedelta

import numba
import numpy as np
import pandas as pd

from benchmarks.field.data import EVENTS, Stream

Columns = dict[str, np.ndarray]

LAG_DAYS = {"hour": (1, 2, 7, 14), "day": (7, 14, 21, 28, 364), "week": (357, 364, 371)}
# A series' usual value is the first of these that it has.
USUAL = "weekday 0.3", "month 1", "level 0.3", "all 0.0005"


def plain(stream: Stream) -> pd.DataFrame:
    """The stream's own columns that vary, with each date taken apart."""
    dates, parts = stream.X.select_dtypes("datetime"), {}
    for name, at in dates.items():
        parts[f"{name} hour"] = at.dt.hour + at.dt.minute / 60
        parts[f"{name} weekday"] = at.dt.day_of_week
        parts[f"{name} day of year"] = at.dt.day_of_year
        parts[f"{name} day"] = at.dt.day
        parts[f"{name} ahead"] = (at - stream.X.time).dt.total_seconds()
    X = stream.X.drop(columns=dates.columns).assign(**parts)
    return X.loc[:, X.nunique(dropna=False) > 1]


def text_columns(X: pd.DataFrame) -> list[str]:
    return [name for name, dtype in X.dtypes.items() if dtype.kind not in "biufM"]


def overall(stream: Stream) -> Columns:
    return _means(stream, "all", stream.groups(), 0.05, 0.005, 0.0005)


def by_key(stream: Stream) -> Columns:
    return _of_ids(stream) if stream.kind == EVENTS else _of_series(stream) | _lags(stream)


def usual(histories: Columns) -> np.ndarray:
    best, *others = (histories[name] for name in USUAL if name in histories)
    for other in others:
        best = np.where(np.isnan(best), other, best)
    return np.nan_to_num(best)


def running_mean(stream: Stream) -> np.ndarray:
    """Of all arrived labels; in a series, of its own in that season."""
    return usual(overall(stream) | ({} if stream.kind == EVENTS else _of_series(stream)))


def _of_ids(stream: Stream) -> Columns:
    seconds = stream.X.time.to_numpy("datetime64[s]").astype(float)
    pair = [stream.keys] if len(stream.keys) == 2 else []
    columns: Columns = {}
    for by in [[key] for key in stream.keys] + pair:
        name, groups = " and ".join(by), stream.groups(*by)
        columns |= _means(stream, name, groups, 1, 0.1, 0.003)
        activity = _activity(groups, seconds, stream.arrival_order, stream.n_arrived)
        columns |= {f"{name} {n}": activity[i] for i, n in enumerate(["labels", "rows", "idle"])}
    for key in stream.keys if "amount" in stream.X else ():
        amounts = stream.X.groupby(key, sort=False).amount
        mean_so_far = amounts.cumsum() / (amounts.cumcount() + 1)
        columns[f"amount for {key}"] = (stream.X.amount / mean_so_far).to_numpy()
    return columns


def _of_series(stream: Stream) -> Columns:
    at, series = stream.X.time.dt, stream.groups(*stream.keys)

    def within_series(name: str, season: pd.Series, *rates: float) -> Columns:
        groups = pd.factorize(series * (season.max() + 1) + season.to_numpy())[0]
        return _means(stream, name, groups, *rates)

    columns = _means(stream, "level", series, 1, 0.3, 0.1, 0.03, 0.005)
    minute = 60 * at.hour + at.minute
    if stream.step in ("hour", "day"):
        columns |= within_series("weekday", 7 * minute + at.day_of_week, 1, 0.3, 0.08)
    if stream.step == "hour":
        columns |= within_series("time of day", minute, 1, 0.3, 0.08)
    if stream.step == "month":
        columns |= within_series("month", at.month, 1, 0.3)
    return columns


def _lags(stream: Stream) -> Columns:
    series, times = stream.groups(*stream.keys), stream.X.time.to_numpy("datetime64[s]")
    # One integer for a series and a time, so that a lag is a subtraction and a look-up.
    stamps = pd.Index(times.astype(np.int64) + (series << 40))
    y = np.append(stream.y, np.nan)  # What a missing row's -1 points to
    return {
        f"lag {days}": y[stamps.get_indexer(stamps - 86_400 * days)]
        for days in LAG_DAYS.get(stream.step, ())
        if timedelta(days) >= stream.delay
    }


def _means(stream: Stream, name: str, groups: np.ndarray, *rates: float) -> Columns:
    y, order = stream.y.astype(float), stream.arrival_order
    means = _fading_means(groups, y, 1 - np.array(rates, float), order, stream.n_arrived)
    return {f"{name} {rate}": mean for rate, mean in zip(rates, means, strict=True)}


@numba.njit
def _fading_means(
    groups: np.ndarray, y: np.ndarray, decays: np.ndarray, order: np.ndarray, n_arrived: np.ndarray
) -> np.ndarray:
    """For each decay and row, the weighted mean of its group's arrived labels, or NaN."""
    means = np.full((len(decays), len(y)), np.nan)
    for d, decay in enumerate(decays):
        total, weight, used = np.zeros(groups.max() + 1), np.zeros(groups.max() + 1), 0
        for row, group in enumerate(groups):
            while used < n_arrived[row]:
                labelled = groups[order[used]]
                total[labelled] = decay * total[labelled] + y[order[used]]
                weight[labelled] = decay * weight[labelled] + 1
                used += 1
            if weight[group]:
                means[d, row] = total[group] / weight[group]
    return means


@numba.njit
def _activity(
    groups: np.ndarray, seconds: np.ndarray, order: np.ndarray, n_arrived: np.ndarray
) -> np.ndarray:
    """For each row's group: its arrived labels, its earlier rows, and the time since the last."""
    size, used = groups.max() + 1, 0
    labels, rows, last_seen = np.zeros(size), np.zeros(size), np.full(size, np.nan)
    activity = np.empty((3, len(groups)))
    for row, group in enumerate(groups):
        while used < n_arrived[row]:
            labels[groups[order[used]]] += 1
            used += 1
        activity[:, row] = labels[group], rows[group], seconds[row] - last_seen[group]
        rows[group] += 1
        last_seen[group] = seconds[row]
    return activity
