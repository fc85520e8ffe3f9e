"""CPU time on the field beside the rivals, as ratios within one run. Nothing here is cached."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from time import process_time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import command, scoring
from benchmarks.field import boosting, data, ours, rivals, vowpal
from benchmarks.field.data import EVENTS, Stream

WARM_UP_ROWS, SINGLE_ROWS = 2000, 1000
Job = Callable[[], object]


def speed(args: Namespace) -> None:
    streams = list(data.load(args.shared, args.streams))
    prefixes = [stream[: args.rows] for stream in streams]
    events = [prefix for prefix in prefixes if prefix.kind == EVENTS]
    trees, first = rivals.lightgbm(rivals.REFITS[0]), f"the first {args.rows:,} rows"
    _compare("`replay` of whole frames", trees, streams, _replays, 8, least=3)
    _compare(f"Dicts with `id=`, then `label`, on {first}", rivals.VOWPAL_WABBIT, events, _loops, 2)
    _compare(f"One `predict_one`, after learning {first}", trees, prefixes, _single_rows, 5)


def microseconds(prepare: Callable[[Stream], Job], stream: Stream) -> float:
    """A row's share of a job's CPU time: the best of up to three runs, if they are short."""
    # The warm-up spans the stream, since a short prefix may end before any label arrives.
    prepare(stream[:: 1 + len(stream) // WARM_UP_ROWS])()
    seconds: list[float] = []
    while len(seconds) < 3 and sum(seconds) < 1:
        job = prepare(stream[:])  # A copy, so that no run finds the labels already sorted
        with threadpool_limits(1):
            start = process_time()
            job()
            seconds.append(process_time() - start)
    return 1e6 * min(seconds) / len(stream)


def _compare(
    what: str,
    rival: rivals.Rival,
    streams: list[Stream],
    costs: Callable[[Stream], tuple[float, float]],
    times: float,
    least: float | None = None,
) -> None:
    if not rival.installed:
        rivals.not_measured(what, f"{rival.package} is not installed")
    elif streams:
        rows = [
            {"stream": stream.name, "onmoe": mine, rival.name: theirs, "speed-up": theirs / mine}
            for stream, (mine, theirs) in zip(streams, map(costs, streams), strict=True)
        ]
        results = command.table(f"{what}, in CPU µs a row", rows)
        mean = scoring.mean_ratio(results["speed-up"])
        command.verdict(f"{times}x faster in the mean", mean >= times, f"{mean:.2f}x")
        if least:
            command.on_each(f"{least}x faster", results.stream, results["speed-up"] >= least)


def _replays(stream: Stream) -> tuple[float, float]:
    """LightGBM's time includes its features."""
    return (
        microseconds(lambda s: partial(ours.replay, s), stream),
        microseconds(lambda s: partial(boosting.lightgbm, s, rivals.REFITS[0]), stream),
    )


def _loops(stream: Stream) -> tuple[float, float]:
    return microseconds(ours.loop, stream), microseconds(vowpal.loop, stream)


def _single_rows(stream: Stream) -> tuple[float, float]:
    """The last rows, one at a time. LightGBM's features are ready; onmoe starts from dicts."""
    start = len(stream) - min(SINGLE_ROWS, len(stream) // 5)
    model, pipeline = ours.trained(stream[:start]), boosting.LightGBM(stream)
    past, ready = np.arange(start), list(pipeline.X[start:, None])
    trees = pipeline.fit(past, pipeline.best_rounds(past))

    def mine(rows: Stream) -> Job:
        # Each run gets a copy, whose clock has not yet passed these rows.
        predict, dicts = deepcopy(model).predict_one, rows.dicts()
        return lambda: [predict(x) for x in dicts]

    def theirs(rows: Stream) -> Job:
        return lambda: [trees.predict(x, num_threads=1) for x in ready[: len(rows)]]

    return microseconds(mine, stream[start:]), microseconds(theirs, stream[start:])
