"""A long run with drift, bad values and ever new IDs: time, memory and error must stay level."""

from __future__ import annotations

from dataclasses import replace
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
import psutil

from benchmarks import command, data, generated, scoring
from benchmarks.data import TASKS, Stream
from benchmarks.rivals import ONMOE
from benchmarks.runner import Trial
from onmoe.model.state import is_finite
from streams import scenarios

BAD_VALUES = np.nan, 1e20, -1e200, 1e-30
BAD_SHARE = 1e-4
CHUNK_ROWS = 100_000
DELAY = 10
LEVEL = {"error": 1.02, "µs a row": 1.25, "process, MB": 1.1}  # The most that each may grow by


def chunk(task: Any, rows: int, number: int) -> Stream:
    """A concept that moves slowly, then jumps back at the next chunk. Its IDs are all new."""
    scenario, random = scenarios.incremental(task, rows, number), np.random.default_rng(number)
    bad = random.random(scenario.X.shape) < BAD_SHARE
    scenario.X[bad] = random.choice(BAD_VALUES, bad.sum())
    stream, first = data.from_scenario("soak", scenario), number * rows
    # A visitor's rows lean to one side of the target, so that their histories are worth keeping.
    side = (stream.y > stream.y.mean()) ^ (random.random(rows) < 0.2)
    visitor = first + 2 * random.integers(rows // 4, size=rows) + side
    X = pd.DataFrame(stream.X).assign(
        time=generated.seconds(rows, first), visitor=generated.names(visitor)
    )
    return replace(stream, X=X)


def refuses_infinity(model: Any, stream: Stream) -> bool:
    X = stream[-10:].dicts()
    X[5]["x0"] = np.inf
    try:
        model.learn_many(X, stream.y[-10:])
    except ValueError:
        return True
    return False


def non_finite_arrays(model: Any) -> int:
    return sum(not is_finite(array) for array in model.engine.state.saved().values())


def soak(task: str, periods: int, period_rows: int) -> pd.DataFrame:
    chunk_rows = min(CHUNK_ROWS, period_rows)
    chunks = period_rows // chunk_rows
    model, rows = ONMOE.build(chunk(task, 10, 0), Trial(delay=DELAY), time="time"), []
    for period in range(periods):
        residuals, accepted, seconds = [], 0, 0.0
        for number in range(period * chunks, (period + 1) * chunks):
            stream, start = chunk(task, chunk_rows, number), process_time()
            predictions = model.replay(stream.X, stream.y)
            seconds += process_time() - start
            residuals.append(scoring.residuals(task, stream.y, predictions))
            accepted += not refuses_infinity(model, stream)
        rows.append(
            {
                "task": task,
                "rows": (period + 1) * chunks * chunk_rows,
                "error": scoring.error(task, np.concatenate(residuals)),
                "µs a row": 1e6 * seconds / (chunks * chunk_rows),
                "model, MB": model.engine.state.bytes / 1e6,
                "process, MB": psutil.Process().memory_info().rss / 1e6,
                "faults": non_finite_arrays(model) + accepted,
            }
        )
    return pd.DataFrame(rows)


def report(runs: list[pd.DataFrame]) -> None:
    """The store of histories takes millions of rows to fill, so the middle is the yardstick."""
    middle, tasks = (len(runs[0]) - 1) // 2, pd.Series([run.task[0] for run in runs])
    shown = pd.concat(run.iloc[[0, middle, -1]] for run in runs)
    command.table("A long run", shown.drop(columns="faults"))
    is_sound = pd.Series([not run.faults.any() for run in runs])
    command.on_each("The state stays finite, and infinities are refused", tasks, is_sound)
    for column, limit in LEVEL.items():
        growth = max(run[column].iloc[-1] / run[column][middle] for run in runs)
        command.at_most(f"The last period's `{column}` over the middle one's", growth, limit)


def main(argv: list[str] | None = None) -> None:
    parser = command.parser(__doc__, data=False)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--periods", type=int, default=100)
    parser.add_argument("--period-rows", type=int, default=1_000_000)
    args = parser.parse_args(argv)
    if args.periods < 3:
        parser.error("--periods must be at least 3, to have a first, a middle and a last")
    report([soak(task, args.periods, args.period_rows) for task in args.tasks])


if __name__ == "__main__":
    main()
