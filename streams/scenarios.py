"""Seeded drifting streams that know when they change and how well they can be predicted."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, get_args

import numpy as np
from river.datasets import base, synth

from streams.readers.base import Task

CONCEPTS = 4
LABEL_NOISE = 0.05


@dataclass(repr=False, eq=False)
class Scenario(base.Dataset):
    """A drifting stream: a river dataset of `(x, y)` pairs, also held as the arrays `X` and `y`.

    Attributes
    ----------
    ideal
        For each row, the prediction of someone who knows the concept in force.
    changes
        The rows at which a change starts.
    returns
        Those changes that bring back something seen before.
    region
        For local drift and a returning region, which rows lie in that region.
    control
        For local drift, the same rows and noise without the drift.

    """

    X: np.ndarray
    y: np.ndarray
    ideal: np.ndarray
    changes: tuple[int, ...]
    returns: tuple[int, ...] = ()
    region: np.ndarray | None = None
    control: Scenario | None = None
    features: list[str] = field(init=False)

    def __post_init__(self) -> None:
        rows, width = self.X.shape
        classes = None if self.y.dtype.kind == "f" else len(np.unique(self.y))
        task = {None: base.REG, 2: base.BINARY_CLF}.get(classes, base.MULTI_CLF)
        super().__init__(task, n_features=width, n_samples=rows, n_classes=classes)
        self.features = [f"x{i}" for i in range(width)]

    def __iter__(self) -> Iterator[tuple[dict[str, float], Any]]:
        for row, target in zip(self.X, self.y.tolist(), strict=True):
            yield dict(zip(self.features, row.tolist(), strict=True)), target

    @property
    def noise_floor(self) -> float:
        """The error of `ideal`: its RMSE, or the share of rows that it gets wrong."""
        if self.task == base.REG:
            return float(np.sqrt(np.mean((self.y - self.ideal) ** 2)))
        return float(np.mean(self.y != self.ideal))


def abrupt(task: Task, rows: int = 20_000, seed: int = 0) -> Scenario:
    """Four concepts in turn, each replacing the last at once."""
    X, answers = _concepts(task, rows, seed, synth.Agrawal, functions=(1, 2, 6, 3))
    phase, changes = _phases(rows, CONCEPTS)
    return _noisy(X, np.choose(phase, answers), seed, changes)


def gradual(task: Task, rows: int = 20_000, seed: int = 0) -> Scenario:
    """Four concepts in turn; rows of the next one become common over half a phase."""
    X, answers = _concepts(task, rows, seed)
    phase, changes = _phases(rows, CONCEPTS)
    share_of_new = _progress(rows, changes) * 2
    is_old = (_random(seed, "mixing").random(rows) > share_of_new) & (phase > 0)
    return _noisy(X, np.choose(phase - is_old, answers), seed, changes)


def incremental(task: Task, rows: int = 20_000, seed: int = 0) -> Scenario:
    """One concept that stands still for a quarter of the stream, then moves a little each row."""
    X, answers = _concepts("regression", rows, seed)
    phase, changes = _phases(rows, CONCEPTS)
    progress = _progress(rows, changes)
    old, new = np.choose(np.maximum(phase - 1, 0), answers), np.choose(phase, answers)
    ideal = old + progress * (new - old)
    if task == "classification":
        ideal = (ideal > answers.mean()).astype(int)
    return _noisy(X, ideal, seed, changes[:1])


def recurring(task: Task, rows: int = 20_000, seed: int = 0, period: int = 500) -> Scenario:
    """Four concepts that take turns of `period` rows, in a new order each round."""
    X, answers = _concepts(task, rows, seed)
    random, turns = _random(seed, "order"), list(range(CONCEPTS))
    while len(turns) * period < rows:
        order = random.permutation(CONCEPTS).tolist()
        turns += order[::-1] if order[0] == turns[-1] else order
    changes = tuple(range(period, rows, period))
    ideal = np.choose(np.repeat(turns, period)[:rows], answers)
    return _noisy(X, ideal, seed, changes, returns=changes[CONCEPTS - 1 :])


def local(task: Task, rows: int = 20_000, seed: int = 0) -> Scenario:
    """Halfway through, the concept changes where `x0 < 0.25` and nowhere else."""
    X, answers = _concepts(task, rows, seed)
    phase, changes = _phases(rows, 2)
    region = X[:, 0] < 0.25
    control = _noisy(X, answers[0], seed, ())
    ideal = np.choose(phase * region, answers)
    return _noisy(X, ideal, seed, changes, region=region, control=control)


def covariate_shift(task: Task, rows: int = 20_000, seed: int = 0) -> Scenario:
    """One concept throughout, while the inputs visit four partitions along `x0` in turn."""
    X, answers = _concepts(task, rows, seed, functions=(2,))
    phase, changes = _phases(rows, 4)
    partition = phase[np.argsort(np.argsort(X[:, 0]))]
    order = np.argsort(partition, kind="stable")
    return _noisy(X[order], answers[0, order], seed, changes)


def returning_region(
    task: Task, rows: int = 12_000, seed: int = 0, absence: int = 50_000
) -> Scenario:
    """The region `x0 < 0.25`, which has a rule of its own, goes unseen for `absence` more rows."""
    leaves = rows * 5 // 6
    back = leaves + absence
    X, answers = _concepts(task, rows + 2 * absence + 100, seed)
    region = X[:, 0] < 0.25
    elsewhere = rows + np.flatnonzero(~region[rows:])[:absence]
    order = np.r_[:leaves, elsewhere, leaves:rows]
    ideal = np.choose(region, answers)[order]
    return _noisy(X[order], ideal, seed, (leaves, back), returns=(back,), region=region[order])


def prior_shift(rows: int = 20_000, seed: int = 0) -> Scenario:
    """Four overlapping classes that keep their shapes, and take turns at being 85 % of the rows."""
    return _gaussian_classes(0.05 + 0.8 * np.eye(4), rows, seed, spread=0.5)


def new_classes(rows: int = 20_000, seed: int = 0) -> Scenario:
    """Two classes at first; two more join at each of three changes."""
    present = np.repeat(np.tri(4), 2, axis=1)
    return _gaussian_classes(present / present.sum(axis=1, keepdims=True), rows, seed, spread=1.0)


_TASKS: tuple[Task, ...] = get_args(Task)
_FOR_BOTH_TASKS: tuple[Callable[..., Scenario], ...] = (
    abrupt,
    gradual,
    incremental,
    recurring,
    local,
    covariate_shift,
    returning_region,
)

#: Every scenario by name. Each takes `rows` and `seed`.
SCENARIOS: dict[str, Callable[..., Scenario]] = {
    **{f"{s.__name__}_{task}": partial(s, task) for s in _FOR_BOTH_TASKS for task in _TASKS},
    "prior_shift_classification": prior_shift,
    "new_classes_classification": new_classes,
}


def _random(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([seed, *purpose.encode()])


def _phases(rows: int, count: int) -> tuple[np.ndarray, tuple[int, ...]]:
    """Each row's phase among `count` equal ones, and the rows where the phase changes."""
    if rows < count:
        raise ValueError(f"rows must be at least {count}, one for each phase, not {rows}")
    phase = np.arange(rows) * count // rows
    return phase, tuple((np.flatnonzero(np.diff(phase)) + 1).tolist())


def _progress(rows: int, changes: tuple[int, ...]) -> np.ndarray:
    """How far each row is through its phase, from 0 to 1."""
    return np.concatenate([np.arange(n) / n for n in np.diff([0, *changes, rows])])


def _concepts(
    task: Task,
    rows: int,
    seed: int,
    generator: Callable[..., Iterable] = partial(synth.Sine, has_noise=True),  # noqa: B008
    functions: tuple[int, ...] = (0, 1, 2, 3),
) -> tuple[np.ndarray, np.ndarray]:
    """Inputs, and each concept's noiseless answers to those same inputs."""
    if task == "classification":
        # With one seed, river's generators draw the same inputs whichever function labels them.
        runs = [list(islice(generator(f, seed=seed), rows)) for f in functions]
        X = np.array([list(x.values()) for x, _ in runs[0]], dtype=float)
        return X, np.array([[y for _, y in run] for run in runs])
    if task != "regression":
        raise ValueError(f"task must be one of {_TASKS}, not {task!r}")
    # river's Friedman generator does not tell the signal from its noise.
    X = _random(seed, "inputs").random((rows, 10))
    return X, np.array([_friedman(np.roll(X, 3 * k, axis=1)) for k in range(CONCEPTS)])


def _friedman(X: np.ndarray) -> np.ndarray:
    a, b, c, d, e = X.T[:5]
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def _noisy(
    X: np.ndarray, ideal: np.ndarray, seed: int, changes: tuple[int, ...], **known: Any
) -> Scenario:
    """Add unit Gaussian noise to a real target, or flip some of the 0/1 labels."""
    random = _random(seed, "noise")
    if ideal.dtype.kind == "f":
        y = ideal + random.normal(size=len(X))
    else:
        y = ideal ^ (random.random(len(X)) < LABEL_NOISE)
    return Scenario(X, y, ideal, changes, **known)


def _gaussian_classes(priors: np.ndarray, rows: int, seed: int, spread: float) -> Scenario:
    """Unit Gaussians around fixed centres; `priors` has the classes' shares in each phase."""
    random = _random(seed, "classes")
    phase, changes = _phases(rows, len(priors))
    centres = random.normal(scale=spread, size=(priors.shape[1], 8))
    y = random.multinomial(1, priors[phase]).argmax(axis=1)
    X = random.normal(centres[y])
    density = np.exp(-0.5 * ((X[:, None] - centres) ** 2).sum(axis=2))
    return Scenario(X, y, (priors[phase] * density).argmax(axis=1), changes)
