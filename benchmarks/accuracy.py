"""Accuracy beyond the suite's scores: held-out streams, words, log loss, late labels, no labels."""

from __future__ import annotations

from argparse import Namespace
from functools import partial

import pandas as pd

from benchmarks import command, data, scoring
from benchmarks.data import CLASSIFICATION, REGRESSION, Stream
from benchmarks.rivals import FOREST, LINEAR, NO_CHANGE, ONMOE, PEERS, RIVALS
from benchmarks.runner import Runner, Trial, Unavailable
from benchmarks.suite import against_best_peer

DELAYS = 48, 1_000
DELAYED_STREAMS = "elec2", "weather", "covertype", "insects_gradual_balanced", "bike"


def held_out(args: Namespace) -> None:
    rows = []
    for stream in data.held_out(args.shared):
        if not args.streams or stream.name in args.streams:
            rows.append(_held_out_row(stream, args.seeds))
    if rows:
        results = command.table("Held-out scores", pd.DataFrame(rows).dropna(axis=1, how="all"))
        command.mean_ratios(results, {CLASSIFICATION: 0.85, REGRESSION: 0.87})
        within_noise = results["behind, in standard errors"] <= 2
        command.on_each("No loss beyond two standard errors", results.stream, within_noise)


def words(args: Namespace) -> None:
    stream = data.bag_of_words()
    ours = command.over_seeds(partial(ONMOE.error, stream), args.seeds)
    theirs = RIVALS["river-logistic"].error(stream)
    row = {"onmoe": 100 - ours, "unscaled logistic regression": 100 - theirs}
    command.table("A sparse bag of words: accuracy in %", [row])
    command.at_most("Error ratio", scoring.error_ratio(ours, theirs), 1)


def log_loss(args: Namespace) -> None:
    def measure(stream: Stream) -> command.Row:
        def ours(trial: Trial) -> float:
            return scoring.log_loss(ONMOE.likelihoods(stream, trial))

        return {
            "stream": stream.name,
            "onmoe": command.over_seeds(ours, args.seeds),
            "ARF": scoring.log_loss(FOREST.likelihoods(stream)),
            "linear": scoring.log_loss(LINEAR.likelihoods(stream)),
        }

    if rows := [measure(s) for s in _suite(args) if s.task == CLASSIFICATION]:
        title = f"Log loss, with probabilities of at least {scoring.LEAST_LIKELIHOOD:g}"
        _beats_both(command.table(title, rows))


def late_labels(args: Namespace) -> None:
    streams = [stream for stream in _suite(args) if stream.name in DELAYED_STREAMS]
    rivals: dict[str, Runner] = {"ARF": FOREST, "linear": LINEAR, "no-change": NO_CHANGE}
    for delay in DELAYS if streams else ():
        rows = [_errors(stream, rivals, args.seeds, delay=delay) for stream in streams]
        _beats_both(command.table(f"Labels {delay:,} rows late: error in % or RMSE", rows))


def no_labels(args: Namespace) -> None:
    rivals: dict[str, Runner] = {"ARF": FOREST, "no-change": NO_CHANGE}
    rows = [_errors(s, rivals, args.seeds, frozen_at=len(s) * 4 // 5) for s in _suite(args)]
    for row in rows:
        row["ratio to ARF"] = scoring.error_ratio(row["onmoe"], row["ARF"])
    if rows:
        results = command.table("The last 20 % without labels: error in % or RMSE", rows)
        command.at_most("Mean ratio to ARF", scoring.mean_ratio(results["ratio to ARF"]), 1)


def _suite(args: Namespace) -> list[Stream]:
    return [s for s in data.suite(args.shared) if not args.streams or s.name in args.streams]


def _held_out_row(stream: Stream, seeds: int) -> command.Row:
    errors, not_run = {}, []
    for name, peer in PEERS.items():
        if stream.task in peer.tasks:
            try:
                errors[name] = peer.error(stream)
            except Unavailable:
                not_run.append(name)
    row = against_best_peer(stream, pd.Series(errors), seeds)
    # The noise is that of the row-by-row difference in loss, for the first seed.
    gap = ONMOE.residuals(stream) ** 2 - PEERS[row["best peer"]].residuals(stream) ** 2
    behind = max(gap.mean() / pd.Series(gap).sem(), 0.0) if gap.any() else 0.0
    return row | {
        "behind, in standard errors": round(behind, 1),
        "peers not run": ", ".join(not_run) or None,
    }


def _errors(stream: Stream, rivals: dict[str, Runner], seeds: int, **trial: int) -> command.Row:
    return {
        "stream": stream.name,
        "onmoe": command.over_seeds(partial(ONMOE.error, stream), seeds, **trial),
        **{name: rival.error(stream, Trial(**trial)) for name, rival in rivals.items()},
    }


def _beats_both(results: pd.DataFrame) -> None:
    wins = results.onmoe < results[["ARF", "linear"]].min(axis=1)
    command.on_each("Below river's ARF and linear model", results.stream, wins)


def main(argv: list[str] | None = None) -> None:
    sections = {s.__name__: s for s in (held_out, words, log_loss, late_labels, no_labels)}
    command.run_sections(command.parser(__doc__, "streams", "seeds", "moa-python"), sections, argv)


if __name__ == "__main__":
    main()
