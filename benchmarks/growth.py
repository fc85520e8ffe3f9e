"""How the cost of a row grows with experts, features, classes and rows."""

from __future__ import annotations

import pickle
from argparse import Namespace
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import sparse

import onmoe
from benchmarks import command, data
from benchmarks.rivals import ONMOE
from onmoe.core.gates import routing
from onmoe.model.summary import Tree


def microseconds(model: Any, X: Any, y: np.ndarray) -> float:
    """The cost of the second half, once the model has grown."""
    half = len(y) // 2
    model.replay(X[:half], y[:half])
    rest, start = X[half:], perf_counter()
    model.replay(rest, y[half:])
    return 1e6 * (perf_counter() - start) / (len(y) - half)


def depths(tree: Tree) -> list[int]:
    return [0] if isinstance(tree, int) else [d + 1 for child in tree for d in depths(child)]


def experts(args: Namespace) -> pd.DataFrame:
    rows = []
    for stream in data.suite(args.shared, ["covertype", "elec2", "fried"]):
        for count in 4, 16, 64, 256:
            model = ONMOE.build(stream, experts=count)
            model.replay(stream.X, stream.y)
            cost = microseconds(model, stream.X, stream.y)
            routed = model.trace(stream.X[-5000:])["expert"]
            model.engine.state["routing"]["search"] = routing.FLAT
            agreement = np.mean(routed == model.trace(stream.X[-5000:])["expert"])
            found = depths(model.summary().tree)
            row = {"line": stream.name, "experts": len(found), "µs": cost}
            flat = microseconds(model, stream.X[:10_000], stream.y[:10_000])
            rows.append(row | {"flat µs": flat, "agrees": agreement, "depth": np.mean(found)})
    results = command.table("Routed experts, on a second pass over the stream", rows)
    cost = results.pivot(index="line", columns="experts", values="µs")
    command.at_most("256 experts over 16", (cost[256] / cost[16]).max(), 3)
    command.at_most("Rows routed otherwise than by a flat search", 1 - results.agrees.min(), 0.05)
    command.at_most("Mean depth over log2(n)", (results.depth / np.log2(results.experts)).max(), 2)
    return results


def _both(name: str, size: int, X: Any, y: np.ndarray) -> list[command.Row]:
    models = {"default": onmoe.MoEClassifier(seed=1), "fast": onmoe.MoEClassifier.fast(seed=1)}
    return [{"line": k, name: size, "µs": microseconds(m, X, y)} for k, m in models.items()]


def dense(_: Namespace) -> pd.DataFrame:
    rows, random = [], np.random.default_rng(0)
    for width in 10, 100, 200, 500, 1000, 2000:
        X = random.normal(size=(8000, width))
        rows += _both("dense features", width, X, X[:, :5].sum(axis=1) > random.logistic(size=8000))
    return command.table("Dense features", rows)


def words(_: Namespace) -> pd.DataFrame:
    rows, random, count = [], np.random.default_rng(0), 60_000
    for width in 1000, 10_000, 100_000:
        present = random.integers(width, size=(count, 50))
        X = sparse.csr_array((np.ones(present.size), present.ravel(), 50 * np.arange(count + 1)))
        y = random.normal(size=width)[present].sum(axis=1) > 0
        rows += _both("possible features, 50 a row", width, X.sign(), y)
    return command.table("Sparse features, all equally likely", rows)


def classes(_: Namespace) -> pd.DataFrame:
    rows, random = [], np.random.default_rng(0)
    for count in 2, 10, 20, 50, 200:
        y = random.integers(count, size=20_000)
        rows += _both("classes", count, random.normal(random.normal(size=(count, 16))[y]), y)
    return command.table("Classes, with 16 features", rows)


def length(args: Namespace) -> pd.DataFrame:
    (stream,) = data.suite(args.shared, ["elec2"])
    X, y = np.resize(stream.X.to_numpy(), (10**6, 8)), np.resize(stream.y, 10**6)
    model, rows = onmoe.MoEClassifier(seed=1), []
    for millions in range(1, 11):
        row = {"line": "elec2, repeated", "million rows": millions}
        rows.append(row | {"µs": microseconds(model, X, y), "kB": len(pickle.dumps(model)) / 1e3})
    return command.table("Rows", rows)


def main(argv: list[str] | None = None) -> None:
    args = command.parser(__doc__, "plots").parse_args(argv)
    figure = Figure(figsize=(14, 3), layout="constrained")
    sections = experts, dense, words, classes, length
    for axes, section in zip(figure.subplots(1, len(sections)), sections, strict=True):
        results = section(args)
        size = results.columns[1]
        for name, line in results.groupby("line"):
            axes.plot(line[size], line["µs"], "o-", label=name, markersize=4)
        axes.set(xlabel=size, ylabel="µs a row", ylim=(0, None))
        if section in (experts, words):
            axes.set_xscale("log")
        axes.legend(frameon=False)
    args.plots.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.plots / "growth.png", dpi=110)


if __name__ == "__main__":
    main()
