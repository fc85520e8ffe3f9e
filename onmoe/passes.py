"""Teaching engines a fixed set of rows in several shuffled passes.

From the second pass on, a row is its own nearest neighbour and the nets have seen it. So the pool
is frozen while the members learn, and learns only from rows that they were not shown.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from onmoe import batches, targets
from onmoe.engine import Engine
from onmoe.kernels import layout, tuning
from onmoe.kernels.handle import Table
from onmoe.kernels.step import JUDGE, LEARN, PREDICT
from onmoe.values import KEYS, Part

# The members that read the order of the rows, which says nothing once they are shuffled.
ORDER = 1 << layout.RECENT | 1 << layout.FOLLOWER | 1 << layout.NEAR
FROZEN = ORDER | 1 << layout.POOL_LEARNING
HEAVIEST = 2.0  # times the mean weight; the engine would clip a heavier row, so it is repeated
LEAST_ROWS = 20  # with fewer, a held-out row says more about the split than about a member
LEAST_ROUND = 300  # rows learned between two looks at the validation loss
LAST_PACE = 0.25  # of the nets' steps in the last pass, which lets their weights settle
_TURN = 4096  # rows between chances for an interrupt


@dataclasses.dataclass
class Lessons:
    """Rows as the kernels take them: a key for each column, and class codes for labels."""

    keys: np.ndarray
    values: Any  # a matrix in which NaN is missing, or a CSR matrix of the values present
    targets: np.ndarray
    weights: np.ndarray
    parts: Callable[[], Iterable[Part]] = tuple  # to name the features by

    @classmethod
    def of(cls, X: Any, y: np.ndarray | None = None, w: np.ndarray | None = None) -> Self:
        """From a frame or a matrix, dense or sparse, with the engine's own reading of it."""
        if sparse.issparse(X):
            keys = np.array([KEYS[j] for j in range(X.shape[1])])
            values = sparse.csr_array(X, dtype=float, copy=True)
            values.sum_duplicates()
        else:
            rows, done, pieces = batches.read(X), 0, []
            while done < len(rows):
                turn, arrays = rows.chunk(done, len(rows))
                keys, done = arrays["keys"], turn.stop
                shape, strides = (done - turn.start, len(keys)), 8 * arrays["steps"]
                pieces.append(np.lib.stride_tricks.as_strided(arrays["values"], shape, strides))
            values = np.concatenate(pieces)
        ones = np.ones(values.shape[0])
        y, w = ones if y is None else y.astype(float), ones if w is None else w
        return cls(keys, values, y, w, lambda: batches.read(X).parts())

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        taken = self.values[rows], self.targets[rows], self.weights[rows]
        return type(self)(self.keys, *taken, self.parts)

    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays of `layout.BATCH`."""
        held = {"targets": self.targets, "weights": self.weights}
        if sparse.issparse(self.values):
            matrix = self.values
            offsets = matrix.indptr.astype(np.int64)
            return held | {
                "keys": self.keys[matrix.indices],
                "values": matrix.data,
                "offsets": offsets,
            }
        steps = np.array([len(self.keys), 1])
        return held | {"keys": self.keys, "values": self.values.ravel(), "steps": steps}


def run(
    model: Engine, mode: int, lessons: Lessons, rows: np.ndarray | None = None, pace: float = 1.0
) -> np.ndarray:
    """Run these rows, or all; return the predictions as a column or as one for each class."""
    state, rows = model._state, np.arange(len(lessons)) if rows is None else rows
    width = len(model._classes.labels) if model._classify else 1
    answers = np.zeros((len(rows) if mode == PREDICT else 0, width))
    for start in range(0, len(rows), _TURN):
        turn = slice(start, start + _TURN)
        taken = lessons[rows[turn]]
        results = np.zeros(len(taken), layout.RESULT)
        batch = Table(layout.BATCH, results=results, probabilities=answers[turn], **taken.arrays())
        with model._lock:
            for name in "tracker_rates", "student_rates", "routed_rates":
                state["tuning"][name] *= pace
            state["tuning"]["youth"] = math.inf  # shuffled rows have no drift to raise an alarm
            state.run(batch, mode, 0, len(taken))
            state["tuning"][...] = tuning.for_task(model._classify)
        if mode == PREDICT and not model._classify:
            answers[turn, 0] = results["prediction"]
    return answers


def prepare(model: Engine, labels: Sequence[Hashable], without: int) -> None:
    """Say what the class codes stand for, and which parts of the engine are off."""
    model._classes = targets.Classes(labels)
    model._row.reserve_classes(len(labels))
    model._state["core"]["without"] = without
    model._state["work"]["consulted"] = False


def learn(model: Engine, lessons: Lessons, rng: Any) -> None:
    """One shuffled pass over rows that are new to the members, and so teach the pool too."""
    prepare(model, model._classes.labels, ORDER)
    run(model, LEARN, lessons, rng.permutation(len(lessons)))
    model._name(lessons.parts())


def _teach(
    model: Engine,
    mode: int,
    lessons: Lessons,
    rows: np.ndarray,
    rng: Any,
    passes: int = 1,
    pace: float = 1.0,
) -> None:
    copies = np.ceil(lessons.weights / HEAVIEST).clip(1).astype(np.intp)
    lighter = dataclasses.replace(lessons, weights=lessons.weights / copies)
    repeated = rows.repeat(copies[rows])
    order = np.concatenate([rng.permutation(repeated) for _ in range(passes)])
    run(model, mode, lighter, order, pace)


def folds(lessons: Lessons, count: int, chance: Any, rng: Any) -> list[np.ndarray]:
    """Sets that hold each row with this chance, or its own; spread evenly over the targets."""
    shuffled = rng.permutation(len(lessons))
    ranked = shuffled[lessons.targets[shuffled].argsort(kind="stable")]
    ends = np.r_[0, np.broadcast_to(chance, len(ranked))[ranked].cumsum()]
    return [ranked[np.diff((ends + (j + 0.5) / count) // 1) > 0] for j in range(count)]


def fit(
    models: Sequence[Engine],
    lessons: Lessons,
    held_out: Sequence[np.ndarray],
    rng: Any,
    max_rounds: int,
    patience: int | None = None,
    tolerance: float = 0.0,
) -> list[float]:
    """Train `prepare`d models side by side, each without its held-out rows, and last on all.

    They share one pool, which so learns from every held-out row. With a `patience`, they go back
    to their best round once that many have not lowered the loss by a share of `tolerance`.
    Weights are positive, with a mean of 1. Returns the validation loss after each round.
    """
    everything = np.arange(len(lessons))
    passes = math.ceil(LEAST_ROUND / max(len(lessons), 30))
    if len(lessons) < LEAST_ROWS or not all(0 < len(rows) < len(lessons) for rows in held_out):
        max_rounds = 0
    losses: list[float] = []
    best, stalled = [], 0
    while len(losses) < max_rounds and stalled != patience:
        for model, rows in zip(models, held_out, strict=True):
            _teach(model, LEARN, lessons, np.delete(everything, rows), rng, passes)
        _judge(models, lessons, held_out, rng)
        loss, lowest = _loss(models, lessons, held_out), min(losses, default=math.inf)
        stalled = 0 if loss < lowest * (1 - tolerance) else stalled + 1
        if patience and loss < lowest:
            best = [model._state.copy() for model in models]
        losses.append(loss)
    for model, state in zip(models, best, strict=False):
        model._state = state
    for model in models:
        _teach(model, LEARN, lessons, everything, rng, passes, LAST_PACE if losses else 1.0)
        model._name(lessons.parts())
    return losses


def _judge(
    models: Sequence[Engine], lessons: Lessons, held_out: Sequence[np.ndarray], rng: Any
) -> None:
    for model, rows in zip(models, held_out, strict=True):
        _teach(model, JUDGE, lessons, rows, rng)
        for other, name in itertools.product(models, ("pools", "pool_drifts")):
            other._state[name][:] = model._state[name]


def _loss(models: Sequence[Engine], lessons: Lessons, held_out: Sequence[np.ndarray]) -> float:
    """The Brier score or the mean squared error."""
    errors = np.concatenate(
        [run(model, PREDICT, lessons, rows) for model, rows in zip(models, held_out, strict=True)]
    )
    judged = np.concatenate(held_out)
    if models[0]._classify:
        errors[np.arange(len(judged)), lessons.targets[judged].astype(np.intp)] -= 1
    else:
        errors[:, 0] -= lessons.targets[judged]
    return float(np.average(np.square(errors).sum(axis=1), weights=lessons.weights[judged]))
