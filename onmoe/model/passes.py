"""Teaching models a fixed set of rows in several shuffled passes.

From the second pass on, a row is its own nearest neighbour and the nets have seen it. So the pool
is frozen while the members learn, and learns only from rows that they were not shown.
"""

import dataclasses
import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from onmoe.core import step
from onmoe.core.teaching import FROZEN, SHUFFLED
from onmoe.inputs.batches import Rows
from onmoe.model import runs
from onmoe.model.model import Model

LEAST_ROWS = 20  # with fewer, a held-out row says more about the split than about a member
LEAST_ROUND = 300  # rows learned between two looks at the validation loss
LAST_PACE = 0.25  # of the nets' steps in the last pass, which lets their weights settle
_POOL = "pools", "pool_drifts"


@dataclasses.dataclass
class Examples:
    """Rows with their weights and targets. A label is its place in the models' classes."""

    rows: Rows
    targets: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.targets)


def prepare(model: Model, labels: Sequence[Hashable]) -> None:
    """Say what the codes of labels stand for, and that rows will come in no order."""
    model.state["core"]["labels"], model.state["core"]["shuffled"] = len(labels), SHUFFLED
    model.adopt(labels, model.names)


def predict(model: Model, rows: Rows, order: np.ndarray | None = None) -> np.ndarray:
    """A column of estimates, or one of probabilities for each class."""
    job = runs.Job(
        rows,
        step.ANSWER,
        {"weights": np.zeros(len(rows))},
        order=order,
        probabilities=model.is_classifier,
    )
    found = runs.run(model, job)
    return (
        found.probabilities if model.is_classifier else found.results["prediction"][:, None].copy()
    )


def teach(
    model: Model,
    examples: Examples,
    order: np.ndarray,
    mode: int = step.LEARN,
    is_new: bool = True,
    pace: float = 1.0,
) -> None:
    """Run these rows. Rows that are new to the members teach the pool too."""
    core, inputs = model.state["core"], {"weights": examples.weights}
    core["shuffled"], core["pace"] = SHUFFLED if is_new else FROZEN, pace
    runs.run(model, runs.Job(examples.rows, mode, inputs, examples.targets.__getitem__, order))
    core["pace"] = 1.0


def folds(examples: Examples, count: int, chance: Any, rng: Any) -> list[np.ndarray]:
    """Sets that hold each row with this chance, or its own; spread evenly over the targets."""
    shuffled = rng.permutation(np.flatnonzero(examples.weights))
    ranked = shuffled[examples.targets[shuffled].argsort(kind="stable")]
    ends = np.r_[0, np.broadcast_to(chance, len(examples))[ranked].cumsum()]
    return [ranked[np.diff((ends + (j + 0.5) / count) // 1) > 0] for j in range(count)]


def fit(
    models: Sequence[Model],
    examples: Examples,
    held_out: Sequence[np.ndarray],
    rng: Any,
    max_rounds: int,
    patience: int | None = None,
    tolerance: float = 0.0,
) -> list[float]:
    """Train `prepare`d models side by side, each without its held-out rows, and last on all.

    They share one pool, which so learns from every held-out row. With a `patience`, they go back
    to their best round once that many have not lowered the loss by a share of `tolerance`.
    Returns the validation loss after each round.
    """
    everything = np.flatnonzero(examples.weights)
    passes = math.ceil(LEAST_ROUND / max(len(everything), 15))
    if len(everything) < LEAST_ROWS or not all(
        0 < len(rows) < len(everything) for rows in held_out
    ):
        max_rounds = 0
    losses: list[float] = []
    best, stalled = [], 0
    while len(losses) < max_rounds and stalled != patience:
        for (model, rows), _ in itertools.product(
            zip(models, held_out, strict=True), range(passes)
        ):
            order = rng.permutation(np.setdiff1d(everything, rows))
            teach(model, examples, order, is_new=not model.n_rows)
        for model, rows in zip(models, held_out, strict=True):
            teach(model, examples, rng.permutation(rows), step.JUDGE)
            for other, name in itertools.product(models, _POOL):
                other.state[name][:] = model.state[name]
        loss, lowest = _loss(models, examples, held_out), min(losses, default=math.inf)
        stalled = 0 if loss < lowest * (1 - tolerance) else stalled + 1
        if patience and loss < lowest:
            best = [model.state.copy() for model in models]
        losses.append(loss)
    for model, state in zip(models, best, strict=False):
        model.state = state
    for model, _ in itertools.product(models, range(passes)):
        teach(
            model,
            examples,
            rng.permutation(everything),
            is_new=False,
            pace=LAST_PACE if losses else 1.0,
        )
    return losses


def _loss(models: Sequence[Model], examples: Examples, held_out: Sequence[np.ndarray]) -> float:
    """The Brier score or the mean squared error."""
    pairs = zip(models, held_out, strict=True)
    errors = np.concatenate([predict(model, examples.rows, rows) for model, rows in pairs])
    judged = np.concatenate(held_out)
    if models[0].is_classifier:
        errors[np.arange(len(judged)), examples.targets[judged].astype(np.intp)] -= 1
    else:
        errors[:, 0] -= examples.targets[judged]
    return float(np.average(np.square(errors).sum(axis=1), weights=examples.weights[judged]))
