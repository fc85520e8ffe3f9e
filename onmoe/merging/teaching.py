"""The merge itself: the models teach a fresh one, and the largest of them if that may do better."""

import copy
import hashlib
import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from onmoe import passes, targets
from onmoe.engine import Engine
from onmoe.kernels import layout
from onmoe.kernels.handle import Table
from onmoe.kernels.step import LEARN
from onmoe.merging.release import released
from onmoe.merging.supply import supplied

Model = TypeVar("Model", bound=Engine)

HELD_OUT, MOST_HELD_OUT = 0.15, 4000
ROUNDS, PATIENCE, MOST_STEPS = 6, 2, 200_000
SIZES = "experts", "hidden", "concepts", "memory"


def merge(models: Iterable[Model]) -> Model:
    """One classifier or regressor from several that were trained apart.

    They may differ in features, scales, categories and classes, and are left unchanged. Their
    order does not matter. The result is an ordinary model with the largest of their sizes, and
    keeps the `notes` on which they all agree.
    """
    given = _checked(models)
    merged = type(given[0])(**_parameters(given))
    trained = [model for model in given if model.n_rows]
    if len(trained) == 1:
        merged = copy.copy(trained[0])
    elif trained:
        _educate(merged, trained)
    merged.notes = {
        name: copy.deepcopy(note)
        for name, note in given[0].notes.items()
        if all(name in model.notes and model.notes[name] == note for model in given)
    }
    return merged


def _educate(merged: Engine, models: Sequence[Engine]) -> None:
    teachers = sorted(map(_teacher, models), key=lambda t: (-t.n_rows, _digest(t)))
    rng = np.random.default_rng(list(map(_digest, teachers)))
    rows, classes = sum(teacher.n_rows for teacher in teachers), targets.Classes()
    for teacher in teachers:
        for label in teacher._classes.labels:
            classes.add(label)
    lessons, worth = supplied(teachers, classes.codes, rng)
    real_rows = int(np.count_nonzero(worth))

    students = [merged.clone({"delay": 0, "seed": int(rng.integers(2**63))})]
    if _is_worth_continuing(teachers[0], merged, real_rows):
        students.append(teachers[0])
    # Only real rows can say how far to trust each member, and they must speak for the draws too.
    chances = worth / worth.sum() * min(HELD_OUT * real_rows, MOST_HELD_OUT)
    held_out = passes.folds(lessons, 1, chances.clip(max=0.5), rng)
    rounds = min(ROUNDS, math.ceil(MOST_STEPS / len(lessons)))

    def loss_once_taught(student: Engine) -> float:
        passes.prepare(student, classes.labels, passes.FROZEN)
        losses = passes.fit([student], lessons, held_out, rng, rounds, PATIENCE)
        return min(losses, default=0)

    best = min(students, key=loss_once_taught)
    state = released(best, merged.delay, rows)
    merged.__setstate__({"_state": state, "_classes": classes, "_titles": best._titles})


def _is_worth_continuing(teacher: Engine, fresh: Engine, real_rows: int) -> bool:
    """Whether it may know more than a fresh model can learn from the real rows."""
    same_size = all(getattr(teacher, name) == getattr(fresh, name) for name in SIZES)
    return same_size and teacher.n_rows > real_rows


def check(model: Any, name: str = "The model") -> None:
    """Refuse a model that no merge can take."""
    if not isinstance(model, Engine):
        raise TypeError(
            f"{name} is a {type(model).__module__}.{type(model).__name__}; "
            "only onmoe.MoEClassifier and onmoe.MoERegressor can be merged"
        )
    if not model.experts:
        raise ValueError(
            f"{name} cannot be merged: it is fast or has experts=0, so it has no gates to say "
            "where it applies"
        )


def _checked(models: Iterable[Model]) -> list[Model]:
    if not isinstance(models, Iterable):
        raise TypeError(f"merge takes a list of models, not a {type(models).__name__}")
    if not (given := list(models)):
        raise ValueError("There are no models to merge")
    for place, model in enumerate(given, 1):
        check(model, f"Model {place} of {len(given)}")
    if len({model._classify for model in given}) > 1:
        raise ValueError("Classifiers and regressors cannot be merged with each other")
    return given


def _parameters(models: Sequence[Engine]) -> dict[str, Any]:
    parameters = {}
    for name in models[0]._get_params():
        values = {getattr(model, name) for model in models}
        if len(values) > 1 and name not in (*SIZES, "seed"):
            raise ValueError(f"Models that differ in {name} cannot be merged: {sorted(values)}")
        parameters[name] = max(values - {None}, default=None)
    return parameters


def _teacher(model: Model) -> Model:
    """A copy that has learned the rows that were waiting, and answers rows in any order."""
    teacher = copy.copy(model)
    nothing = Table(layout.BATCH)
    teacher._state.run(nothing, LEARN, 0, 0)
    core = teacher._state["core"]
    teacher._state.twin, core["delay"], core["horizon"] = None, 0, 0
    passes.prepare(teacher, teacher._classes.labels, passes.FROZEN)
    return teacher


def _digest(model: Engine) -> int:
    digest = hashlib.blake2b(repr(model._classes.labels).encode(), digest_size=16)
    for name in "core", "features", "memory", "weights":
        digest.update(model._state[name].tobytes())
    return int.from_bytes(digest.digest())
