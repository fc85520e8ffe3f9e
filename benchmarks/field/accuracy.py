"""onmoe's loss over the best peer's, on the event streams and on the tables of series."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks import command, scoring
from benchmarks.field import data, ours, rivals
from benchmarks.field.data import EVENTS, SERIES, Stream

MEAN_RATIO, WORST_RATIO = {EVENTS: 0.97, SERIES: 0.95}, 1.03
FRAUD, DAILY_ERROR = "card_fraud", 0.25


def events(args: Namespace) -> None:
    replays = _against_peers(args, EVENTS, "Events")
    for stream, predictions in replays.items():
        if stream.name == FRAUD:
            _rare_positives(stream, predictions, args.refits)


def series(args: Namespace) -> None:
    replays = _against_peers(args, SERIES, "Series")
    rows = [_against_statistical(*replay) for replay in replays.items()]
    if rows:
        ratios = command.table("Against statistical forecasts", rows).ratio
        target, mean = "Ahead of statsforecast in the mean", scoring.mean_ratio(ratios)
        if all(row["rows"] for row in rows):
            command.verdict(target, mean < 1, f"a ratio of {mean:.3f}")
        else:
            command.not_measured(target, "it is absent")


def peers(args: Namespace) -> None:
    """The peers alone, which fills their cache without running onmoe."""
    rows = [
        {"stream": stream.name, **_peer_losses(stream, args.refits)}
        for stream in data.load(args.shared, args.streams)
    ]
    command.table("The peers' log loss or RMSE", rows)


def daily_errors(stream: Stream, probabilities: np.ndarray) -> pd.Series:
    """Each scored day's mean probability over its rate of positives, minus 1."""
    rows = pd.DataFrame({"predicted": probabilities, "actual": stream.y})[stream.scored]
    days = rows.groupby(stream.X.time.dt.normalize()).mean()
    return days.predicted / days.actual - 1


def _peer_losses(stream: Stream, all_refits: Sequence[int]) -> dict[str, float]:
    named = {peer.name: peer for n in all_refits for peer in rivals.peers(stream.kind, n)}
    return {name: named[name].loss(stream) for name in sorted(named)}


def _against_peers(args: Namespace, kind: str, title: str) -> dict[Stream, np.ndarray]:
    """Print the losses and the verdicts on them, and return onmoe's predictions."""
    replays = {stream: ours.replay(stream) for stream in data.load(args.shared, args.streams, kind)}
    if not replays:
        return replays
    losses = pd.DataFrame(
        {"stream": stream.name, "onmoe": stream.loss(predicted)} | _peer_losses(stream, args.refits)
        for stream, predicted in replays.items()
    )
    theirs = {n: losses[[peer.name for peer in rivals.peers(kind, n)]] for n in args.refits}
    for refits, peer_losses in theirs.items():
        best = peer_losses.min(axis=1)
        losses[f"ratio {refits}"] = losses.onmoe.combine(best, scoring.error_ratio)
    command.table(title, losses)
    for refits, peer_losses in theirs.items():
        target, ratios = f"With {refits} refits, the", losses[f"ratio {refits}"]
        if peer_losses.isna().any(axis=None):
            command.not_measured(f"{target} ratio to the best peer", "a peer is absent")
            continue
        command.at_most(f"{target} mean ratio", scoring.mean_ratio(ratios), MEAN_RATIO[kind])
        target = f"{target} ratio at most {WORST_RATIO}"
        command.on_each(target, losses.stream, ratios <= WORST_RATIO)
    return replays


def _rare_positives(stream: Stream, predictions: np.ndarray, all_refits: Sequence[int]) -> None:
    trees = {rival.name: rival.predictions(stream) for rival in map(rivals.lightgbm, all_refits)}
    mine = _ranking_and_calibration(stream, "onmoe", np.nan_to_num(predictions))
    theirs = [_ranking_and_calibration(stream, n, p) for n, p in trees.items() if p is not None]
    command.table("Rare positives", [mine, *theirs])
    for row in theirs:
        measured = f"{mine['PR-AUC']:.4f} against {row['PR-AUC']:.4f}"
        command.verdict(f"PR-AUC above {row['model']}'s", mine["PR-AUC"] > row["PR-AUC"], measured)
    worst = abs(mine["its error, %"])
    command.at_most("The worst day's error in %", worst, 100 * DAILY_ERROR)


def _ranking_and_calibration(stream: Stream, name: str, probabilities: np.ndarray) -> command.Row:
    errors = daily_errors(stream, probabilities)
    worst = errors.abs().idxmax()
    return {
        "model": name,
        "PR-AUC": average_precision_score(stream.y[stream.scored], probabilities[stream.scored]),
        "worst day": worst.date(),
        "its error, %": 100 * errors[worst],
        f"days within {100 * DAILY_ERROR:g} %, %": 100 * np.mean(errors.abs() <= DAILY_ERROR),
    }


def _against_statistical(stream: Stream, predictions: np.ndarray) -> command.Row:
    rival = rivals.statsforecast(stream)
    forecasts, row = rival.predictions(stream), {"stream": stream.name, "method": rival.name}
    if forecasts is None:
        return row | {"rows": 0, "ratio": np.nan}
    rows = np.flatnonzero(~np.isnan(forecasts))
    mine, theirs = stream.loss(predictions, rows), stream.loss(forecasts, rows)
    ratio = scoring.error_ratio(mine, theirs)
    return row | {"rows": len(rows), "onmoe": mine, "statsforecast": theirs, "ratio": ratio}
