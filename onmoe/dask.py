"""Training on Dask: each partition teaches a model where it lives, and only models travel."""

import contextlib
import logging
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from onmoe.estimators import Same as Model
from onmoe.estimators import check_mergeable, merge
from onmoe.extras import need

FAN_IN = 32  # the most models in one merge
# In a partition, for its members to be as good as all rows would make them
LEAST_SERIES_ROWS = 100_000
_TURN = 1 << 16  # rows that are copied at once to shuffle a partition


def fit(model: Model, frame: Any, target: Hashable) -> Model:
    """A new model that has learned a Dask data frame, on the current client if there is one.

    Each partition is learned once, in shuffled order, by a clone of `model`; rows without a label
    are left out. A table of series is first split by series, and each part is learned in time
    order. What `model` knows already is merged in, and it is left unchanged.
    """
    check_mergeable(model)
    _check_frame(frame)
    dask, series = need("dask", "dask"), list(model.engine.settings.series_columns)
    for name in (target, model.time, *series) if series else (target,):
        if name not in frame.columns:
            raise ValueError(f"The frame has no column {name!r}; it has {list(frame.columns)[:20]}")
    originals = dask.delayed(_labels_before_text(frame, target), traverse=False)
    if series:
        count = min(max(len(frame) // LEAST_SERIES_ROWS, 1), frame.npartitions)
        frame = (
            frame.shuffle(on=series, npartitions=count)
            if count > 1
            else frame.repartition(npartitions=1)
        )
    partitions = frame.to_delayed()
    learned = [
        dask.delayed(_learn)(type(model), parameters, partition, target, originals)
        for parameters, partition in zip(_clones(model, len(partitions)), partitions, strict=True)
    ]
    result = merge_in_tree([*learned, model]).compute()
    if result.n_rows == model.n_rows:
        raise ValueError(f"The frame has no row with a label in {target!r}")
    result.seed, result.notes = model.seed, merge([model]).notes
    return result


def predict(model: Any, frame: Any) -> Any:
    """A lazy Dask series of predictions. Columns that the model does not know are ignored."""
    return _mapped(model, "predict_many", frame)


def predict_proba(model: Any, frame: Any) -> Any:
    """A lazy Dask data frame of a classifier's probabilities, with a column for each class."""
    return _mapped(model, "predict_proba_many", frame)


def merge_in_tree(models: Sequence[Any]) -> Any:
    """The delayed merge of delayed models. The tree's shape depends on their number alone."""
    groups = np.array_split(np.arange(len(models)), math.ceil(len(models) / FAN_IN))
    merged = [need("dask", "dask").delayed(merge)([models[i] for i in group]) for group in groups]
    return merge_in_tree(merged) if merged[1:] else merged[0]


@contextlib.contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    """A client of so many worker processes, which listen on loopback only and serve no pages."""
    distributed = need("distributed", "dask", "dask[distributed]")
    settings: dict[str, Any] = {
        f"distributed.{role}.http.routes": [] for role in ("scheduler", "worker")
    }
    with (
        need("dask", "dask").config.set(settings),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def _check_frame(frame: Any) -> None:
    if not isinstance(frame, need("dask.dataframe", "dask", "dask[dataframe]").DataFrame):
        raise TypeError(
            f"frame must be a Dask data frame, not a {type(frame).__module__}."
            f"{type(frame).__name__}; for rows in memory, use learn_many and predict_many"
        )


def _clones(model: Model, count: int) -> list[dict[str, Any]]:
    """Parameters with seeds that are fixed now, so that a task gives the same model if rerun."""
    seed = model.engine.state.count("core", "seed") % 2**64
    return [model._get_params() | {"seed": seed + place} for place in range(count)]


def _labels_before_text(frame: Any, target: Hashable) -> dict[str, Any]:
    """Dask turns objects such as `True` into text as it loads them. Its plan has their source."""
    originals: dict[str, Any] = {}
    for step in frame.expr.walk() if frame[target].dtype == "string" else ():
        if type(step).__name__ == "FromPandas":
            whole = {"pyarrow_strings_enabled": False, "npartitions": 1, "chunksize": None}
            step = step.substitute_parameters(whole)
        elif type(step).__name__ == "ArrowStringConversion":
            step = step.frame
        else:
            continue
        source = need("dask.dataframe", "dask").get_collection_type(step._meta)(step)
        source = source.to_frame() if source.ndim == 1 else source
        if target not in source.columns:
            continue
        # By partition, since a shuffle cannot carry objects of mixed types.
        for label in source[target].dropna().map_partitions(_distinct).compute():
            if originals.setdefault(str(label), label) != label:
                raise ValueError(
                    f"Dask has made one text of the labels {originals[str(label)]!r} and "
                    f"{label!r} in {target!r}; set its dataframe.convert-string to False"
                )
    return {text: label for text, label in originals.items() if not isinstance(label, str)}


def _distinct(labels: Any) -> Any:
    return labels.drop_duplicates()


def _learn(
    kind: type[Model],
    parameters: dict[str, Any],
    rows: Any,
    target: Hashable,
    originals: dict[str, Any],
) -> Model:
    model = kind(**parameters)
    if originals:
        rows = rows.copy(deep=False)
        rows[target] = rows[target].astype(object).map(lambda text: originals.get(text, text))
    if model.series is not None:
        rows = rows[rows[target].notna()].sort_values(
            [model.time, *model.engine.settings.series_columns]
        )
        model.learn_many(rows.drop(columns=[target]), rows[target])
        return model
    # Shuffled, since a partition's order is no part of what the merged model should know.
    order = np.random.default_rng(model.seed).permutation(np.flatnonzero(rows[target].notna()))
    for start in range(0, len(order), _TURN):
        taken = rows.iloc[order[start : start + _TURN]]
        model.learn_many(taken.drop(columns=[target]), taken[target])
    return model


def _mapped(model: Any, method: str, frame: Any) -> Any:
    _check_frame(frame)
    meta = getattr(model, method)(frame._meta)
    # One task holds the model, so that it travels once to each worker.
    shipped = need("dask", "dask").delayed(model.clone(include_attributes=True), pure=False)
    return frame.map_partitions(_answer, shipped, method, meta=meta)


def _answer(rows: Any, model: Any, method: str) -> Any:
    return getattr(model, method)(rows)
