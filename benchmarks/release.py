"""This checkout's speed on the suite beside another's, such as the last release's."""

from __future__ import annotations

import json
import os
import pickle
import subprocess
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

import pandas as pd

from benchmarks import command, data, scoring

HERE = Path(__file__).resolve().parent


def release(args: Namespace) -> None:
    if args.release is None:
        command.not_measured("No slower than the release", "it needs --release")
        return
    now, then = {}, {}
    with (
        tempfile.TemporaryDirectory() as folder,
        _worker(HERE.parent) as ours,
        _worker(args.release) as theirs,
    ):
        for stream in data.suite(args.shared, args.streams):
            path, is_classification = Path(folder, "stream"), stream.task == data.CLASSIFICATION
            path.write_bytes(pickle.dumps((is_classification, stream.X, stream.dicts(), stream.y)))
            # They take turns, so that a slow spell of the machine hits both.
            turns = [(_ask(ours, path), _ask(theirs, path)) for _ in range(2)]
            now[stream.name], then[stream.name] = (
                pd.DataFrame(costs).min() for costs in zip(*turns, strict=True)
            )
    rows = [
        {
            "route": route,
            "now": scoring.mean_ratio(mine),
            "the release": scoring.mean_ratio(old),
            **command.spread(old / mine),
        }
        for (route, mine), (_, old) in zip(
            pd.DataFrame(now).iterrows(), pd.DataFrame(then).iterrows(), strict=True
        )
    ]
    results = command.table("Against the last release", rows)
    command.on_each("No slower in the mean", results.route, results["mean speed-up"] >= 1)


def _worker(checkout: Path) -> subprocess.Popen[str]:
    if not (checkout / "onmoe").is_dir():
        raise ValueError(f"{checkout} is no checkout of onmoe")
    return subprocess.Popen(
        [sys.executable, "-P", str(HERE / "checkout_worker.py")],
        env=os.environ | {"PYTHONPATH": str(checkout.resolve())},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def _ask(worker: subprocess.Popen[str], path: Path) -> dict[str, float]:
    assert worker.stdin and worker.stdout
    print(path, file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline())
