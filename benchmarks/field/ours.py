"""onmoe at its defaults, told only a stream's clock, delay and series. It is never cached."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.field.data import SERIES, Stream


def build(stream: Stream) -> Any:
    # Imported late, so that the rivals can be scored without compiling the engine.
    from onmoe import MoEClassifier, MoERegressor

    settings: dict[str, Any] = {} if stream.delay is None else {"delay": stream.delay}
    if stream.kind == SERIES:
        settings["series"] = stream.keys or None
    return (MoEClassifier if stream.binary else MoERegressor)(time="time", seed=1, **settings)


def replay(stream: Stream, model: Any = None) -> np.ndarray:
    """Each row's probability of 1, or its predicted target."""
    model = build(stream) if model is None else model
    late = {"label_time": stream.label_time} if stream.delay is None else {}
    if stream.binary:
        return np.asarray(model.replay_proba(stream.X, stream.y, **late)[1], float)
    return np.asarray(model.replay(stream.X, stream.y, **late), float)


def replay_quantiles(stream: Stream, levels: Sequence[float]) -> np.ndarray:
    return np.asarray(build(stream).replay(stream.X, stream.y, quantiles=list(levels)), float)


def trained(history: Stream, model: Any = None) -> Any:
    """A new model that has learned these rows, or `model` once it has."""
    model = build(history) if model is None else model
    model.learn_many(history.X, history.y)
    return model


def forecasts(model: Any, future: Stream) -> np.ndarray:
    return np.asarray(model.predict_many(future.X), float)


def loop(stream: Stream) -> Callable[[], list]:
    """A fresh model's run over dicts and late labels, with the dicts made beforehand."""
    model, rows, y = build(stream), stream.dicts(), stream.y.tolist()
    predict = model.predict_proba_one if stream.binary else model.predict_one
    *arrivals, late = stream.arrivals()

    def run() -> list:
        answers = []
        for row, (x, arrived) in enumerate(zip(rows, arrivals, strict=True)):
            for labelled in arrived:
                model.label(labelled, y[labelled])
            answers.append(predict(x, id=row))
        for labelled in late:
            model.label(labelled, y[labelled])
        return answers

    return run
