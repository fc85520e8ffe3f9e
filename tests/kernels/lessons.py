"""Real steps of the engine, with copies of its state from before and after each.

A test works out from the first copy what the second should hold.
"""

import copy
import functools
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

import onmoe
from onmoe.core import layout
from onmoe.core.encoding import scale

# Columns and classes. Those of "wide" fill more than one block of lanes.
TASKS = {"regression": (5, 0), "binary": (4, 2), "ternary": (3, 3), "wide": (19, 18)}
CLASSIFICATIONS = [name for name, (_, classes) in TASKS.items() if classes]
WARM_ROWS, ROWS = 900, 4000

# With these, a step learns its own row alone, and every member is awake.
QUIET = {
    "concept": {"rehearsals": 0},
    "routed": {"least_effort": 0, "most_effort": 0},
    "quiz": {"least_rate": 0, "most_rate": 0},
    "coverage": {"rate": 0},
    "pool": {"review_rows": 1 << 40},
}


class Snapshot:
    """A model's arrays as attributes, in float64. A record's fields are attributes too."""

    def __init__(self, model):
        state = model.engine.state
        self._arrays = {name: np.array(state[name]) for name in state.declared}
        self.is_classifier = model.engine.is_classifier
        seats = layout.seats_of(state.settings.head, bool(state.settings.memory))
        self.seats = {name: place for place, (name, _) in enumerate(seats)}

    def __getattr__(self, name):
        return vars(self).setdefault(name, _readable(self._arrays[name]))

    @property
    def outputs(self):
        return self.core.classes

    def opinion(self, name):
        return self.opinions[self.seats[name], : self.outputs]

    def view(self, which=0):
        return self.views[which, : self.features.dims]

    def dense_inputs(self, which=0):
        given = self.input_values[which, : self.encoded[which]["count"]]
        return np.bincount(given["row"], given["value"], len(self.gains))

    def target(self, y):
        """A label as the members see it: the number of its class, or a z-score."""
        if self.is_classifier:
            return self.class_of_label[y] - 1
        return (y - self.regression.target.center) * self.regression.target.inverse


def _readable(array):
    if array.dtype.names and not array.ndim:
        return SimpleNamespace(**{name: _readable(array[name]) for name in array.dtype.names})
    if not array.ndim:
        return array.item()
    return array.astype(float) if array.dtype.kind == "f" else array


class Lesson(NamedTuple):
    before: Snapshot  # once the row has been answered
    after: Snapshot  # once it has been learned
    number: int
    target: float
    weight: float  # relative to the stream's

    @property
    def run_weight(self):
        """The weight for members that discount long runs of one class."""
        return self.weight * self.after.runs.weight


@functools.cache
def stream(task):
    """Rows, labels and weights. The labels are noisy, so that there is always an error to learn."""
    (columns, classes), random = TASKS[task], np.random.default_rng(0)
    X = random.uniform(-1.7, 1.7, (ROWS, columns))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 1] * X[:, 2] + random.uniform(-1, 1, ROWS)
    if classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
        y[:classes] = range(classes)  # a label's code is then the label itself
    # Columns of unlike units show whether a kernel reads them scaled.
    return X * np.arange(1, columns + 1) + 10, y, random.choice([0.5, 1.0, 1.5], ROWS)


def row(task, number):
    return dict(enumerate(stream(task)[0][number].tolist()))


def tune(model, **parts):
    for part, fields in parts.items():
        for field, value in fields.items():
            model.engine.state[part][field] = value
    return model


def new(task, **parameters):
    kind = onmoe.MoEClassifier if TASKS[task][1] else onmoe.MoERegressor
    return tune(kind(**{"seed": 1, "experts": 5, "memory": 1024} | parameters), **QUIET)


def pin_units(model):
    """Make every scale so old that no row moves it."""
    state = model.engine.state
    for units in state["tracked"]["scale"], state["regression"]["target"]:
        inverse = np.where(units["inverse"] > 0, units["inverse"], np.inf)
        units["count"], units["mean"], units["variance"] = (
            scale.OLDEST,
            units["center"],
            inverse**-2,
        )


@functools.cache
def _warm(task, **parameters):
    model = new(task, **parameters)
    model.replay(*(part[:WARM_ROWS] for part in stream(task)))
    pin_units(model)
    return model


def warm(task, **parameters):
    """A model of its own for the caller, which has learned the start of the stream."""
    return copy.deepcopy(_warm(task, **parameters))


def teach(model, x, y, weight=1.0):
    number = model.n_rows
    model.predict_one(x)
    before = Snapshot(model)
    model.learn_one(x, y, weight)
    after = Snapshot(model)
    return Lesson(before, after, number, after.target(y), weight / (before.weights.unit or weight))


def lessons(task, count=25, model=None):
    """Teach a model the stream's next rows."""
    model, (_, y, weights) = warm(task) if model is None else model, stream(task)
    for number in range(model.n_rows, model.n_rows + count):
        yield teach(model, row(task, number), y[number].item(), weights[number].item())


def at_least(count, items):
    """Keeps a loop over the lessons that meet a condition from passing because none does."""
    seen = 0
    for item in items:
        seen += 1
        yield item
    assert seen >= count, f"only {seen} cases were met"


def assert_close(found, expected, tolerance=2e-4):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def assert_moved(start, found, expected):
    """Compare steps, not results: a step is small beside the weights that it changes."""
    rounding = 3e-7 * np.max(np.abs([start, expected]))
    step = np.subtract(expected, start)
    np.testing.assert_allclose(
        np.subtract(found, start), step, rtol=0, atol=3e-3 * np.max(np.abs(step)) + rounding + 1e-10
    )
