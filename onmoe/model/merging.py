"""One model from models that were trained apart.

The rows that they remember teach a fresh model, and the largest of them if that may do better.
Tables of series are joined instead, since what their members have learned holds for any series.
"""

import copy
import dataclasses
import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from onmoe.core import batch, pool
from onmoe.core.events import waiting
from onmoe.core.gates.gaussian import MEAN
from onmoe.core.memory import SAMPLE_RATIO
from onmoe.core.series.series import FOUND, MOST_FOUND, SHORT
from onmoe.inputs import targets
from onmoe.inputs.batches import Rows
from onmoe.model import passes, remembered, runs
from onmoe.model.model import Model
from onmoe.model.names import Names
from onmoe.model.settings import Settings
from onmoe.model.state import State

MOST_ROWS, LEAST_ROWS = 1 << 16, 64  # from all teachers together; and from each, however many
LIGHTEST = 1 / 8  # of the heaviest teacher's rows, so that a small teacher is not drowned
HELD_OUT, MOST_HELD_OUT = 0.15, 4000
ROUNDS, PATIENCE, MOST_STEPS = 6, 2, 200_000
ALIKE = 0.2  # the share by which two deviations of a feature may differ
SIZES = "experts", "hidden", "concepts", "memory"


def check(model: Model, name: str) -> None:
    """Refuse a model that no merge can take."""
    settings, state = model.settings, model.state
    if not settings.experts:
        raise ValueError(
            f"{name} cannot be merged: it is fast or has experts=0, so it has no gates to keep a "
            "sample of its rows"
        )
    if settings.time is not None and not (
        settings.series_columns and settings.head == "regression"
    ):
        raise ValueError(
            f"{name} cannot be merged: it has time= and is no regressor with series=, so its "
            "histories depend on all rows in their order"
        )
    if (state["events"]["state"] == waiting.OPEN).any():
        raise ValueError(f"{name} cannot be merged: events wait in it for their labels")


def merge(models: Sequence[Model]) -> Model:
    """Models that have passed `check`."""
    settings, trained = _settings(models), [model.copy() for model in models if model.n_rows]
    for model in trained if trained[1:] else ():
        runs.flush(model)
    trained.sort(key=lambda model: (-model.n_rows, _digest(model)))
    if not trained[1:]:
        merged = trained[0] if trained else Model(settings)
    else:
        merged = _join_series(trained) if settings.series_columns else _educate(settings, trained)
        merged.state["core"]["taken"] = sum(model.n_rows for model in trained)
        merged.reseed(settings.seed)
    merged.notes = {
        name: copy.deepcopy(note)
        for name, note in models[0].notes.items()
        if all(name in model.notes and model.notes[name] == note for model in models)
    }
    return merged


def _settings(models: Sequence[Model]) -> Settings:
    if len({model.is_classifier for model in models}) > 1:
        raise ValueError("Classifiers and regressors cannot be merged with each other")
    found: dict[str, Any] = {}
    for field in dataclasses.fields(Settings):
        values = [getattr(model.settings, field.name) for model in models]
        if field.name in (*SIZES, "seed"):
            found[field.name] = max(set(values) - {None}, default=None)
        elif different := [value for value in values if value != values[0]]:
            raise ValueError(
                f"Models that differ in {field.name} cannot be merged: "
                f"{values[0]!r} and {different[0]!r}"
            )
    return dataclasses.replace(models[0].settings, **found)


def _digest(model: Model) -> int:
    digest = hashlib.blake2b(repr(model.classes.labels).encode(), digest_size=16)
    for name in "core", "tracked", "memory_rows", "student_weights":
        digest.update(model.state[name].tobytes())
    return int.from_bytes(digest.digest())


def _names(models: Sequence[Model]) -> Names:
    return Names(
        {key: column for model in models for key, column in model.names.columns.items()},
        {key: title for model in models for key, title in model.names.titles.items()},
        [name for model in models for name in model.names.series],
    )


def _educate(settings: Settings, teachers: Sequence[Model]) -> Model:
    rng, classes = np.random.default_rng(list(map(_digest, teachers))), targets.Classes()
    for teacher in teachers:
        for label in teacher.classes.labels:
            classes.add(label)
    examples, own = _examples(teachers, classes, rng)
    strings_are_names = any(teacher.reader.strings_are_names for teacher in teachers)
    roomy = _with_room_for(len(examples), settings)
    students = [
        Model(dataclasses.replace(roomy, seed=int(rng.integers(2**63))), None, strings_are_names)
    ]
    largest = teachers[0]
    chances = np.full(len(examples), min(HELD_OUT, MOST_HELD_OUT / len(examples)))
    if largest.n_rows > len(examples) and largest.settings.fixed_sizes == settings.fixed_sizes:
        students.append(_without_histories(largest.copy()))
        chances[:own] = 0  # it knows its own rows by heart
    held_out = passes.folds(examples, 1, chances, rng)
    rounds = min(ROUNDS, math.ceil(MOST_STEPS / len(examples)))

    def loss_once_taught(student: Model) -> float:
        student.names = _names(teachers)
        passes.prepare(student, classes.labels)
        delay, student.state["clock"]["delay_rows"] = student.state.count("clock", "delay_rows"), 0
        losses = passes.fit([student], examples, held_out, rng, rounds, PATIENCE)
        student.state["clock"]["delay_rows"] = delay
        return min(losses, default=0)

    best = min(students, key=loss_once_taught)
    state = best.state
    state["core"]["shuffled"] = state["changes"]["count"] = 0
    for context in pool.NEXT, pool.LATE:  # only the order-blind pool has been fitted
        state["pools"][context, MEAN] = state["pools"][pool.RECENT, MEAN]
    _keep_metric(state, [teacher.state for teacher in teachers if teacher.n_rows > len(examples)])
    _keep_words(state, [teacher.state for teacher in teachers])
    state["regression"]["signed"] = any(
        teacher.state["regression"]["signed"] for teacher in teachers
    )
    return best


def _with_room_for(rows: int, settings: Settings) -> Settings:
    """Double the memory until its sample holds these rows."""
    memory = settings.memory
    while SAMPLE_RATIO * memory < rows:
        memory *= 2
    return dataclasses.replace(settings, memory=memory)


def _keep_metric(student: State, teachers: Sequence[State]) -> None:
    """Teachers that have had more rows know better how much each number counts between neighbours.

    That holds only where they have seen it spread as the student has.
    """
    known = [
        pair for state in teachers for pair in zip(state.viewed(), state["metric"], strict=False)
    ]
    for dim, feature in enumerate(student.viewed()):
        own = feature["scale"]["inverse"] * feature["numeric"]
        stretches = [
            stretch
            for other, stretch in known
            if other["key"] == feature["key"] and abs(other["scale"]["inverse"] - own) < ALIKE * own
        ]
        if stretches:
            student["metric"][dim] = np.mean(stretches)


def _keep_words(student: State, teachers: Sequence[State]) -> None:
    """Remembered rows have words but no new texts, so only teachers know which columns are text."""
    for candidate in student["candidates"][: student.count("keys", "candidates")]:
        for teacher in teachers:
            same = teacher["candidates"][teacher["candidates"]["key"] == candidate["key"]]
            candidate["novelty"] = same["novelty"].max(initial=candidate["novelty"])


def _without_histories(model: Model) -> Model:
    """A history that has a row's own label would give it away when the row is taught again."""
    state = model.state
    state["derived"]["count"] = state["histories"]["count"] = state["histories"]["declared"] = 0
    state["history_index"][:] = 0
    return model


def _examples(
    teachers: Sequence[Model], classes: targets.Classes, rng: np.random.Generator
) -> tuple[passes.Examples, int]:
    """The rows that the teachers remember, weighted by how many each has learned.

    Also returns how many of them, from the start, are the first teacher's.
    """
    held = [_places(teacher.state) for teacher in teachers]
    share = min(MOST_ROWS / max(sum(map(len, held)), 1), 1)
    pieces, found, weights, stands_for = [], [], [], []
    for teacher, places in zip(teachers, held, strict=True):
        state = teacher.state
        kept = rng.permutation(places)[: max(int(len(places) * share), LEAST_ROWS)]
        past = remembered.recall(state, kept)
        pieces.append(
            remembered.without_cells(past.rows, past.rows.cells["kind"] == batch.REMEMBERED)
        )
        found.append(past.records["offset"] + past.records["unit"] * past.records["target"])
        if teacher.is_classifier:
            codes = np.array([classes.codes[label] for label in teacher.classes.labels], float)
            found[-1] = codes[state["label_of_class"][found[-1].astype(int)]]
        weights.append(past.records["weight"].astype(float))
        stands_for.append(state.count("core", "learned") / max(len(kept), 1))
    scales = np.maximum(np.divide(stands_for, max(stands_for)), LIGHTEST)
    weighted = np.concatenate([w * scale for w, scale in zip(weights, scales, strict=True)])
    return passes.Examples(Rows.joined(pieces), np.concatenate(found), weighted), len(found[0])


def _places(state: State) -> np.ndarray:
    """The sample, with the latest rows that it lacks unless they are unlike the rest."""
    places = remembered.sampled(state)
    if state["coverage"]["disorder"] > 0.1:
        return places
    latest = remembered.latest(state, state.count("memory", "recent"))
    numbers = state["memory_rows"]["number"]
    return np.r_[places, latest[~np.isin(numbers[latest], numbers[places])]]


def _join_series(models: Sequence[Model]) -> Model:
    """The largest model, with the series of all."""
    states, largest = [model.state for model in models], models[0]
    counts, held = [state.count("series", "count") for state in states], largest.state["series"]
    keys = np.concatenate(
        [state["all_series"]["key"][:count] for state, count in zip(states, counts, strict=True)]
    )
    if len(np.unique(keys)) < len(keys):
        raise ValueError(
            "Models that share a series cannot be merged; split the table by series, not by time"
        )
    if len(steps := {float(state["series"]["step"]) for state in states} - {0.0}) > 1 or (
        steps and not held["step"]
    ):
        raise ValueError("Models whose series have different steps cannot be merged")
    capacities = largest.state.capacities | {
        name: max(s.capacities[name] for s in states) for name in ("slots", "lags")
    }
    joined = State(
        largest.settings,
        largest.state.saved(),
        capacities | {"series": max(len(keys) + 1, capacities["series"])},
    )
    for state, count, stop in zip(states, counts, np.cumsum(counts), strict=True):
        own = slice(stop - count, stop)
        for name in "all_series", "series_states", "series_values", "series_slots":
            source = state[name][:count]
            joined[name][own][tuple(map(slice, source.shape))] = source
        epochs = joined["all_series"]["epoch"][own]
        epochs[:] = np.where(epochs == state["series"]["epoch"], held["epoch"], -1)
        if state["series"]["periods"][FOUND] != held["periods"][FOUND]:
            joined["series_slots"][own, held["slots"][SHORT] :][:, :MOST_FOUND] = 0
        joined["regression"]["signed"] |= state["regression"]["signed"]
    joined["series"]["count"] = len(keys)
    merged = largest.around(joined)
    merged.adopt((), _names(models))
    return merged
