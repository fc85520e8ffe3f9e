"""What each call costs through each interface, on small and large inputs."""

from __future__ import annotations

import tempfile
from argparse import Namespace
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl

import onmoe
from benchmarks import command, generated, timing

LEVELS = [0.1, 0.5, 0.9]
SMALL_BATCH, MOST_CALLS = 10, 200
SERIES_COUNTS, DAYS = (10, 5000), 60


class Call(NamedTuple):
    """Each form takes a model, rows, their targets and their ids."""

    one: Callable[[Any, Any, Any, Any], object] | None
    many: Callable[[Any, Any, Any, Any], object] | None


PREDICT_WITH_ID = Call(
    lambda m, x, y, id: m.predict_one(x, id=id), lambda m, X, y, ids: m.predict_many(X, ids=ids)
)
LABEL = Call(lambda m, x, y, id: m.label(id, y), lambda m, X, y, ids: m.label_many(ids, y))
CALLS = {
    "predict": Call(lambda m, x, *_: m.predict_one(x), lambda m, X, *_: m.predict_many(X)),
    "predict with an id": PREDICT_WITH_ID,
    "label": LABEL,
    "learn": Call(lambda m, x, y, _: m.learn_one(x, y), lambda m, X, y, _: m.learn_many(X, y)),
    "replay": Call(None, lambda m, X, y, _: m.replay(X, y)),
    "three quantiles": Call(
        lambda m, x, *_: m.predict_one(x, quantiles=LEVELS),
        lambda m, X, *_: m.predict_many(X, quantiles=LEVELS),
    ),
    "novelty": Call(lambda m, x, *_: m.novelty_one(x), lambda m, X, *_: m.novelty_many(X)),
    "explanation": Call(lambda m, x, *_: m.explain_one(x), None),
}


def as_array(frame: pd.DataFrame) -> np.ndarray:
    """With the time in seconds, and the IDs as whole numbers."""
    numbers = {name: frame[name].str[1:] for name in ("customer", "depot")}
    seconds = (frame.time - pd.Timestamp(0)).dt.total_seconds()
    return np.ascontiguousarray(frame.assign(time=seconds, **numbers), float)


def as_dicts(frame: pd.DataFrame) -> list[dict]:
    return pl.from_pandas(frame).to_dicts()


def microseconds(model: Any, call: Call, batches: list[tuple], size: int) -> float | None:
    """For a row, on a copy of the model. A size of 1 stands for the call's form for one dict."""

    def each(chosen: Call, copy: Any) -> None:
        form = chosen.one if size == 1 else chosen.many
        for batch in batches:
            form(copy, *batch)

    def run() -> float:
        copy = deepcopy(model)
        if call is LABEL:
            each(PREDICT_WITH_ID, copy)
        return timing.seconds(each, call, copy)

    if (call.one if size == 1 else call.many) is None:
        return None
    return 1e6 * timing.best(run) / (size * len(batches))


def rows(args: Namespace) -> None:
    past, large = generated.orders(3 * args.rows), args.rows
    (X, y), ids, columns = generated.orders(large, first=3 * large), np.arange(large), {}
    layouts = {
        "dict": (as_dicts, [1]),
        "pandas": (pd.DataFrame, [SMALL_BATCH, large]),
        "polars": (pl.from_pandas, [SMALL_BATCH, large]),
        "array": (as_array, [SMALL_BATCH, large]),
    }
    for layout, (convert, sizes) in layouts.items():
        settings = {"time": 0, "categorical": [1, 2]} if layout == "array" else {"time": "time"}
        model, given = onmoe.MoERegressor(seed=1, **settings), convert(X)
        model.replay(convert(past[0]), past[1])
        for size in sizes:
            cuts = [slice(start, start + size) for start in range(0, large, size)][:MOST_CALLS]
            batches = [(given[cut], y[cut], ids[cut]) for cut in cuts]
            if size == 1:
                batches = list(
                    zip(given[: 10 * MOST_CALLS], y.tolist(), range(large), strict=False)
                )
            costs = [microseconds(model, call, batches, size) for call in CALLS.values()]
            columns[layout if size == 1 else f"{layout}, {size:,}"] = costs
    command.table("Calls on rows", pd.DataFrame({"call": list(CALLS), **columns}))


def models(args: Namespace) -> None:
    found = []
    for count in SERIES_COUNTS:
        model = onmoe.MoERegressor(time="time", series="shop", delay="7d", seed=1)
        model.learn_many(*generated.sales(count, DAYS))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model")
            calls = {
                "`forecast(7)`": partial(model.forecast, 7),
                "with three quantiles": partial(model.forecast, 7, LEVELS),
                "`summary`": model.summary,
                "`save`": partial(model.save, path),
                "`load`": partial(onmoe.load, path),
            }
            costs = {n: 1e3 * timing.best(partial(timing.seconds, c)) for n, c in calls.items()}
            found.append({"series": count, **costs, "file, MB": path.stat().st_size / 1e6})
    command.table("Calls on a whole model", found)


def main(argv: list[str] | None = None) -> None:
    parser = command.parser(__doc__, data=False)
    parser.add_argument("--rows", type=int, default=10_000, help="in a large batch")
    command.run_sections(parser, {"rows": rows, "models": models}, argv)


if __name__ == "__main__":
    main()
