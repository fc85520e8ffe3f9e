"""The speed benchmark's sections on onmoe alone: frames, files, stalls, size and start-up."""

from __future__ import annotations

import cProfile
import os
import subprocess
import sys
import tempfile
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from time import perf_counter, perf_counter_ns

import numpy as np
import pandas as pd
import polars as pl
from pyarrow import csv

from benchmarks import command, data
from benchmarks.data import CLASSIFICATION, Stream
from benchmarks.rivals import FAST, ONMOE

ENGINES = {"default": ONMOE, "fast": FAST}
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


def frames(args: Namespace) -> None:
    rows = []
    for stream in data.suite(args.shared, ["covertype", "fried"]):
        numbers = pd.DataFrame(stream.X).astype(float)
        layouts = {
            "numpy": np.ascontiguousarray(numbers),
            "pandas": numbers,
            "polars": pl.from_pandas(numbers),
        }
        for name, engine in ENGINES.items():
            cost = {kind: engine.microseconds(replace(stream, X=X)) for kind, X in layouts.items()}
            rows.append({"stream": stream.name, "model": name, **cost})
    results = command.table("µs a row of replay on numeric data", rows)
    for kind in "pandas", "polars":
        command.at_most(f"{kind} over numpy", (results[kind] / results.numpy).max(), 1.2)


def strings(args: Namespace) -> None:
    (adult,) = data.suite(args.shared, ["adult"])
    rows = []
    for kind, X in {"pandas": adult.X, "polars": pl.from_pandas(pd.DataFrame(adult.X))}.items():
        stream = replace(adult, X=X)
        cost = FAST.microseconds(stream)
        with cProfile.Profile() as profile:
            FAST.run(stream)
        calls = sum(entry.callcount for entry in profile.getstats()) / len(stream)
        rows.append({"frame": kind, "µs a row": cost, "Python calls a row": calls})
    results = command.table("Replay of .fast() on adult, which has eight string columns", rows)
    command.at_most("Python calls a row", results["Python calls a row"].max(), 0.5)


def command_line(args: Namespace) -> None:
    path = args.shared / "originals" / "drift" / "covertype_full.csv.gz"
    start = perf_counter()
    table = csv.read_csv(path, csv.ReadOptions(use_threads=False))
    parse = perf_counter() - start
    frame = table.to_pandas()
    stream = Stream("covertype", CLASSIFICATION, frame.iloc[:, :-1], frame.target.to_numpy())
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        head = Path(folder, "head.csv")
        frame[:100].to_csv(head, index=False)
        for name, engine in ENGINES.items():
            run = [ONMOE_COMMAND, "run", "--target", "target", *["--fast"] * engine.fast]
            start_up = min(_seconds(*run, str(head)) for _ in range(2))
            whole = _seconds(*run, str(path)) - start_up
            replay = engine.microseconds(stream) * len(stream) / 1e6
            times = {"onmoe run": whole, "replay": replay, "Arrow's parse": parse}
            rows.append({"model": name, **times, "ratio": whole / (replay + parse)})
    results = command.table(f"Seconds for all {len(stream):,} covertype rows, start-up aside", rows)
    command.at_most("onmoe run over replay plus parse", results.ratio.max(), 1.2)


def latency(args: Namespace) -> None:
    rows = []
    for stream in data.suite(args.shared, ["elec2", "covertype", "bike"]):
        pairs = list(zip(stream.dicts(), stream.y.tolist(), strict=True))
        for name, engine in ENGINES.items():
            engine.build(stream).learn_one(*pairs[0])
            learn, nanoseconds = engine.build(stream).learn_one, []
            for x, y in pairs:
                start = perf_counter_ns()
                learn(x, y)
                nanoseconds.append(perf_counter_ns() - start)
            median, tail = np.percentile(nanoseconds, [50, 99.9]) / 1e3
            times = {"median": median, "99.9th percentile": tail, "ratio": tail / median}
            rows.append({"stream": stream.name, "model": name, **times})
    results = command.table("µs for learn_one", rows)
    command.at_most("The 99.9th percentile over the median", results.ratio.max(), 20)


def sizes(args: Namespace) -> None:
    (stream,) = data.suite(args.shared, ["elec2"])
    kilobytes = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, engine in ENGINES.items():
            model = engine.build(stream)
            model.learn_many(stream.X, stream.y)
            model.save(path := Path(folder, name))
            kilobytes[name] = path.stat().st_size / 1e3
    command.table("kB of the saved model after elec2", [kilobytes])
    command.at_most("Default", kilobytes["default"], 2_000)
    command.at_most("Fast", kilobytes["fast"], 100)


def start_up(args: Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:

        def seconds(name: str) -> float:
            return _seconds(sys.executable, str(Path(folder, name)), NUMBA_CACHE_DIR=folder)

        Path(folder, "ours.py").write_text(FIRST_PREDICTION)
        Path(folder, "bare.py").write_text(BARE_START)
        # They take turns, so that a slow spell of the machine hits both.
        runs = np.array([(seconds("ours.py"), seconds("bare.py")) for _ in range(7)])
    cold, (warm, bare) = runs[0, 0], np.median(runs[1:], axis=0)
    row = {"compiling": cold, "cached": warm, "river and one cached numba function": bare}
    command.table("Seconds from start to first prediction", [row])
    command.at_most("Cached over river and numba alone", warm / bare, 1.5)
    command.at_most("Seconds with compiling", cold, 30)
    imports = _run(ONMOE_COMMAND, "--help", PYTHONPROFILEIMPORTTIME="1").stderr
    command.at_most("numba modules that onmoe --help imports", imports.count(" numba"), 0)


def _run(*arguments: str, **environment: str) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "OMP_NUM_THREADS": "1", **environment}
    done = subprocess.run(arguments, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(arguments)} failed:\n{done.stderr}")
    return done


def _seconds(*arguments: str, **environment: str) -> float:
    start = perf_counter()
    _run(*arguments, **environment)
    return perf_counter() - start


SECTIONS = frames, strings, command_line, latency, sizes, start_up
