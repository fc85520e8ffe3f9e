"""The speed benchmark's sections on onmoe alone: files, stalls, two cores and start-up."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter, perf_counter_ns
from typing import Any
from unittest import mock

import numpy as np
from pyarrow import csv

from benchmarks import command, data, timing
from benchmarks.field import data as field
from benchmarks.field import ours
from benchmarks.rivals import ONMOE

SUITE_STREAMS = "elec2", "covertype", "bike"
FIELD_STREAMS = "card_fraud", "taxi_duration", "groceries"
LATENCY_ROWS = 50_000
ONMOE_COMMAND = str(Path(sys.executable).with_name("onmoe"))
FIRST_PREDICTION = """
import onmoe
model = onmoe.MoEClassifier()
model.learn_one({"a": 1.0}, True)
model.predict_one({"a": 1.0})
"""
# A river estimator cannot do without river.base; `import river` alone loads next to nothing.
BARE_START = """
import numba, river.base
@numba.njit(cache=True)
def double(x):
    return 2 * x
double(1.0)
"""


def command_line(args: Namespace) -> None:
    rows = []
    for stream in field.load(args.shared, FIELD_STREAMS):
        path, run = args.shared / "field" / f"{stream.name}.csv.gz", _run_command(stream)
        read = partial(csv.read_csv, path, csv.ReadOptions(use_threads=False))
        with tempfile.TemporaryDirectory() as folder:
            read().to_pandas()[:2000].to_csv(head := Path(folder, "head.csv"), index=False)
            _process_seconds(*run, str(head))  # it may have to compile
            start_up = timing.best(partial(_process_seconds, *run, str(head)), patience=5)
        whole = timing.best(partial(_process_seconds, *run, str(path)), patience=5) - start_up
        ours.replay(stream[::50])
        replay = timing.best(partial(timing.seconds, ours.replay, stream), patience=2)
        parse = timing.best(partial(timing.seconds, read))
        times = {"`onmoe run`": whole, "`replay`": replay, "Arrow's parse": parse}
        rows.append({"stream": stream.name, **times, "ratio": whole / (replay + parse)})
    results = command.table("The command line", rows)
    command.on_each("A ratio of at most 1.3", results.stream, results.ratio <= 1.3)


def latency(args: Namespace) -> None:
    rows = []
    for stream, build in _streams(args):
        prefix = stream[:LATENCY_ROWS]
        pairs = list(zip(prefix.dicts(), prefix.y.tolist(), strict=True))
        # A row's least time in three runs keeps the model's own stalls, and drops the machine's.
        runs = [_nanoseconds(build().learn_one, pairs) for _ in range(3)]
        median, tail, most = np.percentile(np.min(runs, axis=0), [50, 99.9, 100]) / 1e3
        times = {"median": median, "99.9th percentile": tail, "longest": most}
        rows.append({"stream": stream.name, **times, "ratio": tail / median})
    results = command.table("Stalls", rows)
    command.on_each("A ratio of at most 20", results.stream, results.ratio <= 20)


def two_cores(args: Namespace) -> None:
    rows = []
    for stream, build in _streams(args):
        model, half = build(), len(stream) // 2
        model.learn_many(stream.X[:half], stream.y[:half])
        X = stream.X.iloc[np.sort(np.resize(np.arange(half, len(stream)), 100_000))]
        seconds = {}
        for threads in "1", "2":
            with mock.patch.dict(os.environ, OMP_NUM_THREADS=threads):
                seconds[threads] = timing.best(partial(_elapsed, model.predict_many, X), patience=2)
        one, two = (1e6 * taken / len(X) for taken in seconds.values())
        rows.append({"stream": stream.name, "one": one, "two": two, "speed-up": one / two})
    command.mean_speed_up("On two cores", command.table("Two cores", rows)["speed-up"], 1.7)


def start_up(args: Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:

        def seconds(name: str) -> float:
            script = str(Path(folder, name))
            return _elapsed(_run, sys.executable, script, NUMBA_CACHE_DIR=folder)

        Path(folder, "ours.py").write_text(FIRST_PREDICTION)
        Path(folder, "bare.py").write_text(BARE_START)
        # They take turns, so that a slow spell of the machine hits both.
        runs = np.array([(seconds("ours.py"), seconds("bare.py")) for _ in range(6)])
    cold, (warm, bare) = runs[0, 0], np.median(runs[1:], axis=0)
    row = {"compiling": cold, "from the cache": warm, "river and one cached numba function": bare}
    command.table("Start-up", [row])
    command.at_most("Seconds from the cache", warm, 1)


def _streams(args: Namespace) -> Iterator[tuple[Any, Callable[[], Any]]]:
    """Each with what makes a new model for it."""
    for plain in data.suite(args.shared, SUITE_STREAMS):
        yield plain, partial(ONMOE.build, plain)
    for timed in field.load(args.shared, FIELD_STREAMS):
        yield timed, partial(ours.build, timed)


def _run_command(stream: field.Stream) -> list[str]:
    run = [ONMOE_COMMAND, "run", "--target", "target", "--time", "time", "--seed", "1"]
    run += ["--task", data.CLASSIFICATION if stream.binary else data.REGRESSION]
    if stream.kind == field.SERIES:
        run += ["--series", ",".join(stream.keys)]
    if stream.delay is None:
        return [*run, "--label-time", "label_time"]
    return [*run, "--delay", f"{stream.delay.total_seconds():.0f}s"]


def _nanoseconds(learn: Callable[[dict, Any], None], pairs: list[tuple[dict, Any]]) -> list[int]:
    found = []
    for x, y in pairs:
        start = perf_counter_ns()
        learn(x, y)
        found.append(perf_counter_ns() - start)
    return found


def _run(*arguments: str, **environment: str) -> None:
    environment = {**os.environ, "OMP_NUM_THREADS": "1", **environment}
    done = subprocess.run(arguments, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(arguments)} failed:\n{done.stderr}")


def _process_seconds(*arguments: str) -> float:
    """The CPU time of a command."""
    before = os.times()
    _run(*arguments)
    after = os.times()
    return (
        after.children_user + after.children_system - before.children_user - before.children_system
    )


def _elapsed(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> float:
    start = perf_counter()
    work(*arguments, **keywords)
    return perf_counter() - start


SECTIONS = command_line, latency, two_cores, start_up
