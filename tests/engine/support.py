"""Streams and measures that the engine's tests share."""

import pickle

import numpy as np

import onmoe
from onmoe.core import layout
from onmoe.core.events import packing, served, waiting
from onmoe.model import state


def stream(kind, rows=3000, width=4, seed=0, noise=0.3):
    """A smooth nonlinear target of the first three columns, or its sign."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width))
    y = 2 * X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] + noise * random.normal(size=rows)
    return X, (y > 0).astype(int) if kind is onmoe.MoEClassifier else y


def dicts(X):
    return [dict(enumerate(row)) for row in np.asarray(X).tolist()]


def error(kind, predictions, y):
    if kind is onmoe.MoEClassifier:
        return np.mean(np.asarray(predictions) != y)
    return np.sqrt(np.mean((np.asarray(predictions) - y) ** 2))


def loop(model, rows, targets, weights=None):
    predictions = []
    for i, (x, y) in enumerate(zip(rows, targets, strict=True)):
        predictions.append(model.predict_one(x))
        model.learn_one(x, y, 1.0 if weights is None else weights[i])
    return predictions


def fingerprint(model, notes=False):
    """All that a model has learned, as bytes; with `notes`, also its notes of predictions."""
    noted = {name for part in (served, waiting, packing) for name in layout.arrays_of(part)}
    saved = model.engine.state.saved()
    arrays = [array for name, array in saved.items() if notes or name not in noted]
    return b"".join([pickle.dumps(model.engine.classes.labels), *(a.tobytes() for a in arrays)])


def is_finite(model):
    return all(map(state.is_finite, model.engine.state.saved().values()))


def trained(kind, rows=1000, **parameters):
    model = kind(seed=1, **parameters)
    model.learn_many(*stream(kind, rows))
    return model
