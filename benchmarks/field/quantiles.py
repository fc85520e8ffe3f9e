"""Quantiles on the tables of series: coverage, and pinball loss beside LightGBM's."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks import command, scoring
from benchmarks.field import data, ours
from benchmarks.field.data import SERIES, Stream
from benchmarks.field.rivals import LEVELS, LIGHTGBM_QUANTILES

GAP_POINTS = 2


def quantiles(args: Namespace) -> None:
    coverage, pinball = [], []
    for stream in data.load(args.shared, args.streams, SERIES):
        mine, theirs = ours.replay_quantiles(stream, LEVELS), LIGHTGBM_QUANTILES.predictions(stream)
        coverage += _coverage_rows(stream, mine, theirs)
        pinball.append(_pinball_row(stream, mine, theirs))
    if not pinball:
        return
    gaps = command.table("Coverage by size of series", coverage)
    worst = gaps.pivot(index="stream", columns="series", values="worst gap")[gaps.series.unique()]
    theirs = gaps.groupby("stream")["LightGBM's"].max().rename("LightGBM's worst")
    losses = pd.DataFrame(pinball).set_index("stream").join([worst, theirs]).reset_index()
    command.table("Quantiles", losses)
    for part, rows in gaps.groupby("series", sort=False):
        target = f"Every level within {GAP_POINTS} points, {part}"
        command.on_each(target, rows.stream, rows["worst gap"] <= GAP_POINTS)
    target = "Pinball loss no worse than LightGBM's"
    if losses.LightGBM.isna().any():
        command.not_measured(target, "it is absent")
    else:
        target += f" (mean ratio {scoring.mean_ratio(losses.ratio):.3f})"
        command.on_each(target, losses.stream, losses.ratio <= 1)


def coverage_gaps(y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """For each level, the points by which it lies outside P(y < q) to P(y <= q), for ties' sake.

    It is positive where the quantile is too high.
    """
    below, up_to = (y[:, None] < predicted).mean(axis=0), (y[:, None] <= predicted).mean(axis=0)
    return 100 * (np.clip(LEVELS, below, up_to) - LEVELS)


def pinball_loss(y: np.ndarray, predicted: np.ndarray) -> float:
    over = y[:, None] - predicted
    return float(np.mean(over * (np.array(LEVELS) - (over < 0))))


def parts(stream: Stream) -> dict[str, np.ndarray]:
    """The scored rows of all series, and of the tenths with the lowest and highest means."""
    rows = np.arange(len(stream))[stream.scored]
    series = stream.groups(*stream.keys)[rows]
    by_size = pd.Series(stream.y[rows]).groupby(series).mean().sort_values(kind="stable").index
    if len(by_size) == 1:
        return {"all series": rows}
    tenth = max(1, len(by_size) // 10)
    return {
        "all series": rows,
        "smallest tenth": rows[np.isin(series, by_size[:tenth])],
        "largest tenth": rows[np.isin(series, by_size[-tenth:])],
    }


def _coverage_rows(
    stream: Stream, mine: np.ndarray, theirs: np.ndarray | None
) -> Iterator[command.Row]:
    for part, rows in parts(stream).items():
        y, row = stream.y[rows], {"stream": stream.name, "series": part}
        gaps = coverage_gaps(y, mine[rows])
        for level, q, gap in zip(LEVELS, mine[rows].T, gaps, strict=True):
            below, up_to = (f"{100 * np.mean(covered):.1f}" for covered in (y < q, y <= q))
            row[str(level)] = f"{below if below == up_to else f'{below} to {up_to}'} ({gap:+.1f})"
        row["worst gap"] = np.abs(gaps).max()
        row["LightGBM's"] = (
            np.nan if theirs is None else np.abs(coverage_gaps(y, theirs[rows])).max()
        )
        yield row


def _pinball_row(stream: Stream, mine: np.ndarray, theirs: np.ndarray | None) -> command.Row:
    y = stream.y[stream.scored]
    loss = pinball_loss(y, mine[stream.scored])
    rival = np.nan if theirs is None else pinball_loss(y, theirs[stream.scored])
    ratio = scoring.error_ratio(loss, rival)
    return {"stream": stream.name, "onmoe": loss, "LightGBM": rival, "ratio": ratio}
