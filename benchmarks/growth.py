"""How the cost of a row and the size of a model grow with the job."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

import onmoe
from benchmarks import command, generated, timing

CHUNK_ROWS = 100_000
LEAST_ROWS = 200_000  # So that a small job is timed on a model that has grown too
COST, MEMORY, ADDED = "µs a row", "model, MB", "bytes for each one more"
Measured = tuple[Any, float]  # A model, and the seconds that a row cost it


def second_half(model: Any, X: Any, y: np.ndarray) -> Measured:
    half = len(y) // 2
    model.replay(X[:half], y[:half])
    return model, timing.seconds(model.replay, X[half:], y[half:]) / (len(y) - half)


def keys(count: int) -> Measured:
    """Three orders for each customer, on average."""
    model = onmoe.MoERegressor(time="time", delay="1m", seed=1)
    return second_half(model, *generated.orders(max(3 * count, LEAST_ROWS), count))


def series(count: int) -> Measured:
    """Six weeks of each, or more."""
    model = onmoe.MoERegressor(time="time", series="shop", delay="7d", seed=1)
    return second_half(model, *generated.sales(count, max(42, LEAST_ROWS // count)))


def waiting(count: int) -> Measured:
    """A prediction with an id, and a label. Only a random sample is labelled, once all wait."""
    model, learned, predicting = onmoe.MoERegressor(time="time", seed=1), 20_000, 0.0
    model.replay(*generated.orders(learned))
    targets = []
    for start in range(0, count, CHUNK_ROWS):
        X, y = generated.orders(min(CHUNK_ROWS, count - start), first=learned + start)
        predicting += timing.seconds(model.predict_many, X, ids=start + np.arange(len(y)))
        targets.append(y)
    ids = np.random.default_rng(0).choice(count, min(count, CHUNK_ROWS) // 2, replace=False)
    labelling = timing.seconds(model.label_many, ids, np.concatenate(targets)[ids])
    return model, predicting / count + labelling / len(ids)


def classes(count: int, rows: int = 24_000) -> Measured:
    """From 16 numbers, and a category that has 10,000 values."""
    random = np.random.default_rng(0)
    y, product = random.integers(count, size=rows), random.integers(10_000, size=rows)
    X = pd.DataFrame(random.normal(random.normal(size=(count, 16))[y]))
    return second_half(onmoe.MoEClassifier(seed=1), X.assign(product=generated.names(product)), y)


def dense(count: int, rows: int = 8000) -> Measured:
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, count))
    y = X[:, :5].sum(axis=1) > random.logistic(size=rows)
    return second_half(onmoe.MoEClassifier(seed=1), X, y)


def words(count: int, rows: int = 40_000) -> Measured:
    """Each row has 50 of them."""
    random = np.random.default_rng(0)
    present = random.integers(count, size=(rows, 50))
    X = sparse.csr_array((np.ones(present.size), present.ravel(), 50 * np.arange(rows + 1)))
    y = random.normal(size=count)[present].sum(axis=1) > 0
    return second_half(onmoe.MoEClassifier(seed=1), X.sign(), y)


def experts(count: int, rows: int = 100_000) -> Measured:
    """On 500 clusters, each of one class of ten."""
    random = np.random.default_rng(0)
    cluster = random.integers(500, size=rows)
    X = random.normal(random.normal(size=(500, 8))[cluster], 0.2)
    return second_half(onmoe.MoEClassifier(experts=count, seed=1), X, cluster % 10)


class Job(NamedTuple):
    title: str
    run: Callable[[int], Measured]
    sizes: tuple[int, ...]
    widens_rows: bool = False  # Otherwise a larger job has more rows, each with as much to do


JOBS = {
    "keys": Job("distinct IDs", keys, (100_000, 1_000_000)),
    "series": Job("daily series", series, (100, 10_000, 100_000)),
    "waiting": Job("waiting events", waiting, (1_000_000, 10_000_000)),
    "classes": Job("classes", classes, (100, 1000), widens_rows=True),
    "dense": Job("dense features", dense, (100, 1000), widens_rows=True),
    "words": Job("sparse features", words, (10_000, 100_000)),
    "experts": Job("experts allowed", experts, (16, 160), widens_rows=True),
}


def measure(job: Job, sizes: list[int]) -> pd.DataFrame:
    rows = []
    for size in sizes:
        model, seconds = job.run(size)
        megabytes = model.engine.state.bytes / 1e6
        rows.append({"job": job.title, "size": size, COST: 1e6 * seconds, MEMORY: megabytes})
    found = pd.DataFrame(rows)
    return found.assign(**{ADDED: 1e6 * found[MEMORY].diff() / found["size"].diff()})


def verdicts(results: dict[str, pd.DataFrame]) -> None:
    titles = pd.Series({name: JOBS[name].title for name in results})
    most_cost = pd.Series({name: 10 if JOBS[name].widens_rows else 2 for name in results})
    cost, memory = (
        pd.Series(
            {name: job[column].iloc[-1] / job[column].iloc[-2] for name, job in results.items()}
        )
        for column in (COST, MEMORY)
    )
    command.on_each("At most ten times the memory", titles, memory <= 10)
    target = "At most twice a row's cost, or ten times if each row has more to do"
    command.on_each(target, titles, cost <= most_cost)
    if "series" in results:
        few, many = results["series"].iloc[0], results["series"].iloc[-1]
        _bytes_for_each(many, 2000)
        target = f"A row's cost with {many['size']:,} series over that with {few['size']:,}"
        command.at_most(target, many[COST] / few[COST], 2)
    if "waiting" in results:
        _bytes_for_each(results["waiting"].iloc[-1], 300)


def _bytes_for_each(row: pd.Series, limit: int) -> None:
    target = f"The whole model's bytes for each of {row['size']:,} {row['job']}"
    command.at_most(target, 1e6 * row[MEMORY] / row["size"], limit)


def main(argv: list[str] | None = None) -> None:
    parser = command.parser(__doc__, data=False)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS, help="the jobs to run")
    parser.add_argument("--shrink", type=int, default=1, help="divides every size")
    args = parser.parse_args(argv)
    results = {
        name: measure(JOBS[name], [max(2, size // args.shrink) for size in JOBS[name].sizes])
        for name in args.only
    }
    command.table("Ten times the job", pd.concat(results.values()))
    verdicts(results)


if __name__ == "__main__":
    main()
