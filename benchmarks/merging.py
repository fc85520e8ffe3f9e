"""Merged models against one model and averaged predictions: python -m benchmarks.merging SHARED"""

import argparse
import math
import pickle
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil

import onmoe
import onmoe.dask
from benchmarks import command, data, papers_local
from benchmarks.field import data as field
from benchmarks.field import ours
from streams import partition

Table = tuple[np.ndarray, np.ndarray]
COVERTYPE_CUTS = 0, 5, 9  # elevation, and the distances to a road and to a fire point
COVERTYPE_TEST_ROWS = 20_000
SERIES_TABLES = "beijing_pm25", "groceries", "pjm_load"  # Long enough to be split


def trained(X: np.ndarray, y: np.ndarray, seed: int) -> Any:
    """Whole labels are classes."""
    model = (onmoe.MoEClassifier if y.dtype.kind == "i" else onmoe.MoERegressor)(seed=seed)
    model.learn_many(X, y)
    return model


def apart(X: np.ndarray, y: np.ndarray, owners: np.ndarray, seed: int) -> list[Any]:
    return [trained(X[owners == k], y[owners == k], 100 * seed + k) for k in np.unique(owners)]


def averaged(models: Sequence[Any], X: np.ndarray) -> np.ndarray:
    if isinstance(models[0], onmoe.MoERegressor):
        return np.mean([model.predict_many(X) for model in models], axis=0)
    votes = np.zeros((len(X), 1 + max(max(model.classes) for model in models)))
    for model in models:
        votes[:, model.classes] += model.predict_proba_many(X)
    return votes.argmax(axis=1)


def compare(
    table: Table, owners: np.ndarray, seeds: int, test_rows: int = 0, shuffle: bool = True
) -> command.Row:
    """Accuracy in % or RMSE on held-out rows, by default half; each model makes one pass."""
    (X, y), scores = table, []
    for seed in range(seeds):
        order = np.random.default_rng(seed).permutation(len(y))
        test, train = np.split(order, [test_rows or len(y) // 2])
        train = train if shuffle else np.sort(train)
        models = apart(X[train], y[train], owners[train], seed)
        predictions = {
            "one model": trained(X[train], y[train], seed).predict_many(X[test]),
            "averaged": averaged(models, X[test]),
            "merged": onmoe.merge(models).predict_many(X[test]),
        }
        scores.append({name: _score(found, y[test]) for name, found in predictions.items()})
    return pd.DataFrame(scores).mean().to_dict()


def _score(predicted: np.ndarray, true: np.ndarray) -> float:
    if true.dtype.kind == "i":
        return 100 * np.mean(predicted == true)
    return math.sqrt(np.mean((predicted - true) ** 2))


def _sets(shared: Path) -> Iterator[tuple[str, Table]]:
    for name in papers_local.FILES:
        yield name, papers_local.read(shared, name)
    for stream in data.suite(shared, ["california", "kin8nm"]):
        yield stream.name, (pd.get_dummies(stream.X).to_numpy(float), stream.y)


def _covertype(shared: Path) -> pd.DataFrame:
    return pd.read_csv(shared / "originals" / "drift" / "covertype_full.csv.gz")


def _arrays(frame: pd.DataFrame) -> Table:
    return frame.drop(columns="target").to_numpy(float), frame.target.to_numpy()


def accuracy(args: argparse.Namespace) -> None:
    unlike, alike = [], []
    for name, (X, y) in _sets(args.shared):
        cut = partition.equal_width if y.dtype.kind == "i" else partition.equal_depth
        row = {"data": name, "score": "accuracy" if y.dtype.kind == "i" else "RMSE"}
        unlike.append(row | compare((X, y), cut(X), args.seeds))
        alike.append(row | compare((X, y), partition.random(X, seed=0), args.seeds))

    results = command.table("Eight heterogeneous partitions", unlike)
    classes, numbers = results[results.score == "accuracy"], results[results.score == "RMSE"]
    close = classes.merged >= classes["one model"] - 1
    command.on_each("Within 1 point of one model", classes.data, close)
    clear = classes.merged > classes.averaged + 1
    command.on_each("Over 1 point above averaged predictions", classes.data, clear)
    close = numbers.merged <= 1.05 * numbers["one model"]
    command.on_each("Within 5 % of one model's RMSE", numbers.data, close)
    results = command.table("Eight random partitions", alike)
    gain = (results.merged - results.averaged) * np.where(results.score == "RMSE", -1, 1)
    command.on_each("No worse than averaged predictions", results.data, gain >= 0)


def large(args: argparse.Namespace) -> None:
    """Partitions many times the size of a model's memory."""
    X, y = table = _arrays(_covertype(args.shared))
    regions = partition.equal_depth(X, COVERTYPE_CUTS)
    cases = {
        "8 regions": (regions, True),
        "8 random": (partition.random(X, seed=0), True),
        "2 random": (partition.random(X, 2, seed=0), True),
        "8 regions, learned in source order": (regions, False),
    }
    rows = [
        {"partitions": name} | compare(table, owners, 1, COVERTYPE_TEST_ROWS, shuffle)
        for name, (owners, shuffle) in cases.items()
    ]
    results = command.table(f"Accuracy on all {len(y):,} rows of covertype", rows)
    is_level = results.merged >= results.averaged
    command.on_each("No worse than averaged predictions", results.partitions, is_level)


def series(args: argparse.Namespace) -> None:
    """Dask's model of a table that it splits by series, in a backtest of the last rows."""
    rows = []
    for stream in field.load(args.shared, SERIES_TABLES):
        is_past = (stream.X.time <= stream.X.time.quantile(0.975)).to_numpy()
        past, future = stream[np.flatnonzero(is_past)], stream[np.flatnonzero(~is_past)]
        frame = dd.from_pandas(past.X.assign(target=past.y), npartitions=4)
        errors = []
        for seed in range(1, 1 + args.seeds):
            new = ours.build(past).clone({"seed": seed})
            with dask.config.set(scheduler="synchronous"):
                models = ours.trained(past, new.clone()), onmoe.dask.fit(new, frame, "target")
            errors.append([_score(ours.replay(future, m), future.y.astype(float)) for m in models])
        one, split = np.mean(errors, axis=0)
        rows.append({"table": stream.name, "one model": one, "Dask": split, "ratio": split / one})
    results = command.table("RMSE of tables that are split by series", rows)
    command.on_each("Within 2 % of one model's", results.table, results.ratio <= 1.02)


def _timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - began, result


def cost(args: argparse.Namespace) -> None:
    X, y = papers_local.read(args.shared, "letter")
    bands = np.lexsort(X.T).argsort() * 64 // len(X)
    single, models = trained(X, y, 0), apart(X, y, bands, 0)
    seconds, merged = _timed(onmoe.merge, models)
    rows = [
        {
            "model": name,
            "µs a row": 1e6 * min(_timed(model.predict_many, X)[0] for _ in range(5)) / len(y),
            "kB": len(pickle.dumps(model)) / 1000,
        }
        for name, model in {"single": single, f"merged from {len(models)}": merged}.items()
    ]
    times = command.table(f"Predicting letter; the merge took {seconds:.1f} s", rows)["µs a row"]
    command.at_most("Time to predict, merged over single", times[1] / times[0], 3)


def _peak_megabytes() -> float:
    """Of this process alone: `getrusage` would report its parent's peak too."""
    status = Path("/proc/self/status")
    if not status.exists():
        return psutil.Process().memory_info().rss / 1e6
    return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1000


def workers(args: argparse.Namespace) -> None:
    """Copies of covertype, each in two Parquet files."""
    whole, rows = _covertype(args.shared)[: args.rows], []
    with tempfile.TemporaryDirectory() as folder:
        for place in range(2 * args.copies):
            whole[place % 2 :: 2].to_parquet(f"{folder}/{place}.parquet", index=False)
        frame, blank = dd.read_parquet(folder), onmoe.MoEClassifier(seed=0)
        for count in 1, 2:
            with onmoe.dask.local_cluster(count) as client:
                client.run(trained, np.eye(2), np.arange(2), 0)  # loads the compiled engine
                idle = max(client.run(_peak_megabytes).values())
                seconds, model = _timed(onmoe.dask.fit, blank, frame, "target")
                peak = max(client.run(_peak_megabytes).values())
                rows.append(
                    {"workers": count, "seconds": seconds, "idle MB": idle, "peak MB": peak}
                )
                if count == 2:
                    costs = _costs(client, frame)
    size = whole.memory_usage().sum() / 2e6
    title = f"{model.n_rows:,} rows in {frame.npartitions} partitions of {size:.0f} MB"
    seconds = command.table(title, rows).seconds
    gain = seconds[0] / seconds[1]
    command.verdict("Two workers at least 1.7x faster than one", gain >= 1.7, f"{gain:.2f}x")
    _estimate(costs, len(whole) // 2)


def _costs(client: Any, frame: Any) -> dict[str, float]:
    """Seconds to read and learn a partition, to send a model, and for the widest merge."""
    train, model = _timed(
        onmoe.dask.fit, onmoe.MoEClassifier(seed=0), frame.partitions[0], "target"
    )
    send = min(_timed(lambda: client.scatter(model, hash=False))[0] for _ in range(5))
    return {
        "train": train,
        "send": send,
        "merge": _timed(onmoe.merge, [model] * onmoe.dask.FAN_IN)[0],
    }


def _estimate(costs: dict[str, float], partition_rows: int, count: int = 1000) -> None:
    """Each level of the tree waits for one worker to receive its models in turn and merge them."""
    fan_in, rows = onmoe.dask.FAN_IN, []
    command.table("Measured seconds", [costs])
    for each in 1, 10, 100:
        partitions, seconds = each * count, each * costs["train"]
        models, alone = partitions, partitions * costs["train"]
        while models > 1:
            models = math.ceil(models / fan_in)
            seconds += math.ceil(models / count) * (fan_in * costs["send"] + costs["merge"])
            alone += models * costs["merge"]
        size = {"partitions": partitions, "million rows": partitions * partition_rows / 1e6}
        rows.append(size | {"seconds": seconds, "times one worker's speed": alone / seconds})
    command.table(f"An estimate, not a measurement: {count:,} workers", rows)


def main(argv: list[str] | None = None) -> None:
    parser = command.parser(__doc__, "seeds")
    parser.add_argument("--copies", type=int, default=10, help="of covertype, for `workers`")
    parser.add_argument("--rows", type=int, help="of each copy; by default all")
    sections = {s.__name__: s for s in (accuracy, large, series, cost, workers)}
    command.run_sections(parser, sections, argv)


if __name__ == "__main__":
    main()
