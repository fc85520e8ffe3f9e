"""onmoe at its defaults on the suite, by every route that a river user may take."""

from __future__ import annotations

from argparse import Namespace
from functools import partial
from numbers import Number
from typing import Any

import pandas as pd
from river import compose, preprocessing

from benchmarks import command, data, scoring
from benchmarks.data import CLASSIFICATION, REGRESSION, Stream
from benchmarks.rivals import ONMOE
from benchmarks.runner import RowLoop, Runner, Trial

MEAN_RATIOS = {CLASSIFICATION: 0.60, REGRESSION: 0.72}


def pipeline(stream: Stream, trial: Trial) -> Any:
    """The scaler moves between predicting and learning, so the model never sees a row twice."""
    scaler = preprocessing.StandardScaler()
    if len(pd.DataFrame(stream[:100].X).select_dtypes(exclude=["number", "bool"]).columns):
        scaler = (compose.SelectType(Number) | scaler) + compose.SelectType(str)
    return scaler | ONMOE.build(stream, trial)


ROUTES: dict[str, Runner] = {
    "`replay`": ONMOE,
    "a river loop": ONMOE.through_dicts,
    "a pipeline with a scaler": RowLoop(pipeline, cache=False),
}


def against_best_peer(stream: Stream, peer_errors: pd.Series, seeds: int) -> command.Row:
    ours = command.over_seeds(partial(ONMOE.error, stream), seeds)
    score = partial(scoring.score, stream.task)
    kappa = scoring.temporal_kappa(ours, peer_errors["no-change"])
    return {
        "stream": stream.name,
        "task": stream.task,
        "onmoe": score(ours),
        "best peer": peer_errors.idxmin(),
        "its score": score(peer_errors.min()),
        "error ratio": scoring.error_ratio(ours, peer_errors.min()),
        "no-change": score(peer_errors["no-change"]),
        "temporal kappa": kappa if stream.task == CLASSIFICATION else None,
    }


def scores(args: Namespace) -> None:
    rows = [
        against_best_peer(stream, data.published_errors(args.shared, stream), args.seeds)
        for stream in data.suite(args.shared, args.streams)
    ]
    results = command.table("Suite scores", rows)
    command.on_each("Beats the best peer", results.stream, results["error ratio"] < 1)
    command.mean_ratios(results, MEAN_RATIOS)


def routes(args: Namespace) -> None:
    ratios = []
    for stream in data.suite(args.shared, args.streams):
        best = data.published_errors(args.shared, stream).min()
        found = {name: scoring.error_ratio(run.error(stream), best) for name, run in ROUTES.items()}
        ratios.append({"task": stream.task, **found})
    means = pd.DataFrame(ratios).groupby("task").agg(scoring.mean_ratio).T
    results = command.table("Mean error ratio by route", means.reset_index(names="route"))
    for task in means:
        limit = MEAN_RATIOS[task]
        command.on_each(f"At most {limit} in {task}", results.route, results[task] <= limit)


def main(argv: list[str] | None = None) -> None:
    sections = {"scores": scores, "routes": routes}
    command.run_sections(command.parser(__doc__, "streams", "seeds"), sections, argv)


if __name__ == "__main__":
    main()
