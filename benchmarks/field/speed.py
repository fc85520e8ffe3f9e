"""CPU time on the field beside the rivals, as ratios within one run. Nothing here is cached."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from copy import deepcopy
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import command, timing
from benchmarks.field import boosting, data, ours, rivals, vowpal
from benchmarks.field.data import EVENTS, Stream

WARM_UP_ROWS, SINGLE_ROWS = 2000, 1000
Job = Callable[[], object]


def speed(args: Namespace) -> None:
    streams = list(data.load(args.shared, args.streams))
    prefixes = [stream[: args.rows] for stream in streams]
    events = [prefix for prefix in prefixes if prefix.kind == EVENTS]
    trees = rivals.lightgbm(rivals.REFITS[0])
    _compare("Backtests", trees, streams, _replays, 8, least=3)
    _compare("Live events", rivals.VOWPAL_WABBIT, events, _loops, 2)
    _compare("One prediction", trees, prefixes, _single_rows, 5)


def microseconds(prepare: Callable[[Stream], Job], stream: Stream) -> float:
    """A row's share of a job's CPU time: the best of up to three runs, if they are short."""
    # The warm-up spans the stream, since a short prefix may end before any label arrives.
    prepare(stream[:: 1 + len(stream) // WARM_UP_ROWS])()
    with threadpool_limits(1):
        # Each run gets a copy, so that none finds the labels already sorted.
        return 1e6 * timing.best(lambda: timing.seconds(prepare(stream[:])), 1) / len(stream)


def _compare(
    what: str,
    rival: rivals.Rival,
    streams: list[Stream],
    costs: Callable[[Stream], tuple[float, float]],
    times: float,
    least: float | None = None,
) -> None:
    if not rival.installed:
        command.not_measured(what, f"{rival.package} is not installed")
    elif streams:
        rows = [
            {"stream": stream.name, "onmoe": mine, rival.name: theirs, "speed-up": theirs / mine}
            for stream, (mine, theirs) in zip(streams, map(costs, streams), strict=True)
        ]
        results = command.table(what, rows)
        command.mean_speed_up(what, results["speed-up"], times)
        if least:
            command.on_each(f"{least} times as fast", results.stream, results["speed-up"] >= least)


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
        predict(dicts[0])  # A copy builds its indexes at its first row.
        return lambda: [predict(x) for x in dicts]

    def theirs(rows: Stream) -> Job:
        return lambda: [trees.predict(x, num_threads=1) for x in ready[: len(rows)]]

    return microseconds(mine, stream[start:]), microseconds(theirs, stream[start:])
