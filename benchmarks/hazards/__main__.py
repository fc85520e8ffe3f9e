"""What misleading orders, targets and weights cost: python -m benchmarks.hazards SHARED"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import command, data
from benchmarks.data import CLASSIFICATION, REGRESSION, Stream
from benchmarks.hazards import cases
from benchmarks.hazards.cases import Build

MOST_TESTED = 20_000
SORTED_BY = {
    "pendigits": ["target", 0],
    "letter": ["target", 0],
    "adult": ["target", "age"],
    "krk": ["target"],
    "nursery": ["target", 0],
    "california": [0, 6],
    "kin8nm": [2],
    "power_plant": [0],
}


def orders(shared: Path) -> Iterator[tuple[Stream, str, np.ndarray]]:
    """Tables, each with something to sort it by."""
    for stream in data.suite(shared, SORTED_BY):
        table = pd.DataFrame(stream.X).assign(target=stream.y)
        for column in SORTED_BY[stream.name]:
            name = table.columns[column] if isinstance(column, int) else column
            yield stream, name, table[name].to_numpy()
    table = pd.read_csv(shared / "originals" / "drift" / "covertype_full.csv.gz")
    whole = Stream("covertype", CLASSIFICATION, table, table.pop("target").to_numpy())
    yield whole, "source order", np.arange(len(table))


def held_out_errors(stream: Stream, keys: np.ndarray, build: Build, seed: int) -> command.Row:
    """After sorted training through each route, and after shuffled training."""
    X, y, task = pd.DataFrame(stream.X), stream.y, stream.task
    rows = np.random.default_rng(seed).permutation(len(y))
    test, train = np.split(rows, [min(len(y) // 5, MOST_TESTED)])
    order = train[keys[train].argsort(kind="stable")]
    learned, replayed = cases.taught(build, task, seed, X.iloc[order], y[order]), build(task, seed)
    replayed.replay(X.iloc[order], y[order])
    shuffled = cases.taught(build, task, seed, X.iloc[train], y[train])
    predictions = {
        "shuffled": shuffled.predict_many(X.iloc[test]),
        "learn_many, predict_many": learned.predict_many(X.iloc[test]),
        "replay, predict_one": list(map(replayed.predict_one, X.iloc[test].to_dict("records"))),
    }
    return {name: cases.error(task, found, y[test]) for name, found in predictions.items()}


def sorted_tables(args: argparse.Namespace, build: Build = cases.default) -> None:
    rows = []
    for stream, name, keys in orders(args.shared):
        errors = [held_out_errors(stream, keys, build, seed) for seed in range(args.seeds)]
        mean = pd.DataFrame(errors).mean()
        row = {"table": f"{stream.name} by {name}", "task": stream.task, **mean}
        rows.append(row | {"ratio": mean.iloc[1:].max() / mean["shuffled"]})
    results = command.table("Error in % or RMSE on held-out rows", rows)
    limits = results.task.map({CLASSIFICATION: 1.5, REGRESSION: 1.15})
    target = "At most 1.5 times the error of shuffled training, or 1.15 times its RMSE"
    command.on_each(target, results.table, results.ratio <= limits)


def real(args: argparse.Namespace, build: Build = cases.default) -> None:
    adult, letter = data.suite(args.shared, ["adult", "letter"])
    X = pd.DataFrame(adult.X)
    gains = X.pop("capital-gain").to_numpy(float)
    miss = abs(build(REGRESSION, 0).replay(X, gains).sum() / gains.sum() - 1)
    command.at_most("Error of the total of adult's capital-gain", miss, 0.1)
    cost = cases.idle_column(CLASSIFICATION, letter.X, letter.y, build, 0)
    command.at_most("Error on letter with an idle column, over that without", cost, 1.1)


def generated(_: argparse.Namespace, build: Build = cases.default) -> None:
    rows = [
        {"case": case.title, "measured": case.mean(build), "from": case.lowest, "to": case.highest}
        for case in cases.CASES
    ]
    results = command.table("Over the same without the hazard, or over the truth", rows)
    is_within = results.measured.between(results["from"], results["to"])
    command.on_each("Within its bounds", results.case, is_within)


def main(argv: list[str] | None = None) -> None:
    sections = {"sorted": sorted_tables, "real": real, "generated": generated}
    command.run_sections(command.parser(__doc__, "seeds"), sections, argv)


if __name__ == "__main__":
    main()
