"""A long run with drift and bad values: the state stays finite, memory flat and accuracy level."""

from __future__ import annotations

import io
import pickle
from typing import Any

import numpy as np
import psutil

from benchmarks import command, data, scoring
from benchmarks.data import TASKS, Stream
from benchmarks.rivals import ONMOE
from streams import scenarios

BAD_VALUES = np.nan, 1e20, -1e200, 1e-30
BAD_SHARE = 1e-4
CHUNK_ROWS = 100_000


def chunk(task: Any, rows: int, seed: int) -> Stream:
    """A concept that moves slowly, then jumps back as the next chunk starts."""
    scenario = scenarios.incremental(task, rows, seed)
    random = np.random.default_rng(seed)
    bad = random.random(scenario.X.shape) < BAD_SHARE
    scenario.X[bad] = random.choice(BAD_VALUES, bad.sum())
    return data.from_scenario("soak", scenario)


def refuses_infinity(model: Any, stream: Stream) -> bool:
    X = stream[:10].dicts()
    X[5]["x0"] = np.inf
    try:
        model.learn_many(X, stream.y[:10])
    except ValueError:
        return True
    return False


def non_finite_numbers(model: Any) -> int:
    """How many there are in all the arrays that a pickle of the model would hold."""
    counts = []

    def count(array: np.ndarray) -> int:
        if array.dtype.names:
            return sum(count(array[name]) for name in array.dtype.names)
        return int((~np.isfinite(array)).sum()) if array.dtype.kind == "f" else 0

    class Visitor(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, np.ndarray):
                counts.append(count(value))
            return NotImplemented

    Visitor(io.BytesIO()).dump(model)
    if not counts:
        raise TypeError(f"A pickle of {type(model).__name__} holds no arrays to check")
    return sum(counts)


def soak(task: str, periods: int, period_rows: int) -> None:
    chunk_rows = min(CHUNK_ROWS, period_rows)
    chunks = period_rows // chunk_rows
    model, rows = ONMOE.build(chunk(task, 10, 0)), []
    for period in range(periods):
        residuals, accepted = [], 0
        for seed in range(period * chunks, (period + 1) * chunks):
            stream = chunk(task, chunk_rows, seed)
            residuals.append(scoring.residuals(task, stream.y, model.replay(stream.X, stream.y)))
            accepted += not refuses_infinity(model, stream)
        rows.append(
            {
                "rows": (period + 1) * chunks * chunk_rows,
                "error": scoring.error(task, np.concatenate(residuals)),
                "non-finite numbers": non_finite_numbers(model),
                "infinities accepted": accepted,
                "memory in MB": psutil.Process().memory_info().rss / 1e6,
            }
        )
    shown = sorted({0, 1, *range(periods - 1, 0, -max(periods // 10, 1))})
    command.table(f"Soak, {task}: error in % or RMSE in each period", [rows[i] for i in shown])
    for column in "non-finite numbers", "infinities accepted":
        command.at_most(column.capitalize(), sum(row[column] for row in rows), 0)
    for column, limit in ("error", 1.02), ("memory in MB", 1.1):
        growth = rows[-1][column] / rows[1][column]
        command.at_most(f"The last period's {column} over the second's", growth, limit)


def main(argv: list[str] | None = None) -> None:
    parser = command.parser(__doc__, data=False)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--periods", type=int, default=100)
    parser.add_argument("--period-rows", type=int, default=1_000_000)
    args = parser.parse_args(argv)
    if args.periods < 3:
        parser.error("--periods must be at least 3, since the last is compared with the second")
    for task in args.tasks:
        soak(task, args.periods, args.period_rows)


if __name__ == "__main__":
    main()
