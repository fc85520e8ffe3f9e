"""Running many rows through a model. It is the one batch loop."""

import dataclasses
import functools
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from onmoe.core import batch, step
from onmoe.inputs import batches, targets
from onmoe.inputs.batches import Rows
from onmoe.jit.handle import Table
from onmoe.model import locks
from onmoe.model.model import Model
from onmoe.model.state import State

# Seconds for which a batch keeps the lock: while it is the only thread, and while it is not.
TURN, SHORT_TURN = 0.02, 0.001
PARALLEL_ROWS = 8192  # at least so many for each thread that predicts

Encoder = Callable[[Any], np.ndarray]


@dataclasses.dataclass
class Answers:
    """A row for each row given. `results` are `core.batch.RESULT`s."""

    results: np.ndarray
    probabilities: np.ndarray
    quantiles: np.ndarray


@dataclasses.dataclass
class Job:
    """Checked rows and what is to be done with them. `order` lists the rows to run, if not all."""

    rows: Rows
    mode: int
    inputs: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    encode: Encoder | None = None
    order: np.ndarray | None = None
    levels: Sequence[float] = ()
    probabilities: bool = False
    restores_order: bool = False


def prepare(
    model: Model,
    X: Any,
    mode: int,
    y: Any = None,
    w: Any = None,
    label_time: Any = None,
    ids: Any = None,
) -> Job:
    """Check a whole batch, so that a bad row is refused before any is learned."""
    settings, rows = model.settings, batches.read(X, model.reader)
    job = Job(rows, mode)
    if ids is not None:
        job.inputs["ids"] = targets.ids_of(ids, len(rows))
    if not mode & (step.LEARN | step.LABEL):
        job.inputs["weights"] = np.zeros(len(rows))
        return job
    needed = job.inputs["weights"] = targets.weights_of(w, len(rows))
    if label_time is not None:
        if settings.time is None or settings.delay_rows:
            raise ValueError("label_time needs time=, and cannot go with a delay in rows")
        label_times = job.inputs["label_times"] = targets.label_times_of(label_time, len(rows))
        needed = needed * ~np.isnan(label_times)
    job.encode = _encoder(model, y, needed)
    if settings.time is not None and mode & step.LEARN:
        _check_times(model, job)
    return job


def _check_times(model: Model, job: Job) -> None:
    """A table of series is run in time order, however it is sorted."""
    settings, times = model.settings, job.rows.instants(model.state.count("clock", "column"))
    needs_time = np.isnan(times) & (job.inputs["weights"] > 0)
    if not settings.series_columns:
        needs_time[1 - bool(model.state.count("clock", "rows")) :] = False
    if needs_time.any():
        raise ValueError(
            f"Row {needs_time.argmax()} has no date, time or seconds in {settings.time!r}, "
            "the time column"
        )
    if (is_early := job.inputs.get("label_times", times) < times).any():
        raise ValueError(f"The label time of row {is_early.argmax()} is before its time")
    if settings.series_columns and (np.diff(times) < 0).any():
        job.order, job.restores_order = times.argsort(kind="stable"), True


def _encoder(model: Model, y: Any, weights: np.ndarray) -> Encoder:
    """What gives some rows' targets as the kernels take them. Labels are numbered as they come."""
    if not model.is_classifier:
        return np.nan_to_num(targets.quantities_of(y, weights)).__getitem__
    labels, places = targets.labels_of(y, weights)
    model.classes.check_room(labels)

    def encode(rows: Any) -> np.ndarray:
        known = model.classes.codes
        if not all(label in known for label in labels):
            distinct, first = np.unique(places[rows][weights[rows] > 0], return_index=True)
            for place in distinct[first.argsort()]:
                model.classes.add(labels[place])
        return np.array([known.get(label, 0) for label in labels] or [0], float)[places[rows]]

    return encode


def run(model: Model, job: Job) -> Answers:
    """Run a job in short turns, between which other threads and interrupts get their chance."""
    count = len(job.rows) if job.order is None else len(job.order)
    answered = count if job.mode & (step.ANSWER | step.ASSESS | step.LABEL) else 0
    answers = Answers(
        np.zeros(answered, batch.RESULT),
        np.zeros((count * job.probabilities, len(model.classes.labels))),
        np.zeros((count, len(job.levels))),
    )
    levels = model.level_places(job.levels) if job.levels else np.zeros(0, batch.LEVEL)
    threads = min(count // PARALLEL_ROWS, _cores())
    if job.mode & ~(step.ANSWER | step.ASSESS) or threads < 2:
        _run_range(model, job, answers, levels, range(count), None)
    else:
        _run_apart(model, job, answers, levels, threads)
    if job.order is not None and job.restores_order:
        back = job.order.argsort()
        return Answers(*(a[back] if len(a) else a for a in vars(answers).values()))
    return answers


def _cores() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    available = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min(int(limit), available) if limit.isdigit() else available


def _run_apart(model: Model, job: Job, answers: Answers, levels: np.ndarray, threads: int) -> None:
    """Order-blind answers write only scratch, so each thread needs no more than its own."""
    count, stretch = len(answers.results), threads * 4 * PARALLEL_ROWS
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, count, stretch):
            with model.writing:
                with model.lock:
                    model.state.fill_indexes()
                    states = [model.state.with_own_scratch() for _ in range(threads)]
                    _widen(answers, model)
                cuts = np.linspace(start, min(start + stretch, count), threads + 1).astype(int)
                run_own = functools.partial(_run_range, model, job, answers, levels)
                list(pool.map(run_own, map(range, cuts, cuts[1:]), states))


def _widen(answers: Answers, model: Model) -> None:
    if (more := len(model.classes.labels) - answers.probabilities.shape[1]) > 0:
        answers.probabilities = np.pad(answers.probabilities, ((0, 0), (0, more)))


def _chunks(job: Job, places: range) -> Iterator[tuple[slice, Any]]:
    for start in places[:: job.rows.chunk_rows]:
        where = slice(start, min(start + job.rows.chunk_rows, places.stop))
        yield where, where if job.order is None else job.order[where]


def _name_newcomers(model: Model, rows: Rows, numbers: np.ndarray) -> None:
    model.names.update(model.state, model.reader, lambda at, name: rows.value_at(numbers[at], name))


def _run_range(
    model: Model, job: Job, answers: Answers, levels: np.ndarray, places: range, own: State | None
) -> None:
    """On the model's state under its locks, or on a thread's `own`."""
    changes = job.mode & ~(step.ANSWER | step.ASSESS)
    writing = model.writing if changes else locks.NO_LOCK
    lock = locks.NO_LOCK if own else model.lock
    pace = 256
    for where, rows in _chunks(job, places):
        arrays, steps = job.rows.chunk(rows)
        length, span = where.stop - where.start, np.array((0, 0, 0, *steps, False), batch.SPAN)
        arrays |= {name: array[rows] for name, array in job.inputs.items()}
        arrays |= {"results": answers.results[where], "quantiles": answers.quantiles[where]}
        codes = np.zeros(length)
        numbers = np.arange(where.start, where.stop) if job.order is None else rows
        table, done = Table(batch.FIELDS, span=span, levels=levels, targets=codes, **arrays), 0

        name = functools.partial(_name_newcomers, model, job.rows, numbers)
        while done < length:
            span["stop"] = stop = min(done + pace, length)
            began = time.perf_counter()
            with writing, lock:
                try:
                    if job.encode:
                        codes[done:stop] = job.encode(numbers[done:stop])
                    if job.probabilities:
                        _widen(answers, model)
                        table.lend(probabilities=answers.probabilities[where])
                    model.refuse((own or model.state).run(table, job.mode, name))
                finally:
                    if changes:
                        model.settle_classes()
            is_alone = own or threading.active_count() == 1
            rate = (stop - done) / (time.perf_counter() - began + 1e-9)
            done, pace = stop, max(1, min(int(rate * (TURN if is_alone else SHORT_TURN)), 8 * pace))
            if not is_alone and where.start + done < places.stop:
                time.sleep(1e-5)  # locks are not fair: let a waiting thread wake


def flush(model: Model) -> None:
    """Learn every label that `replay` still holds back, and every event that is yet to mature."""
    with model.writing, model.lock:
        model.state.run(Table(batch.FIELDS, span=np.zeros((), batch.SPAN)), step.FLUSH)


def learn(model: Model, X: Any, y: Any, w: Any = None) -> None:
    """Learn rows. Series wait a horizon, as in a backtest, so that the pool is judged honestly."""
    has_series = bool(model.settings.series_columns)
    run(model, prepare(model, X, step.HOLD if has_series else step.LEARN, y, w))
    if has_series:
        flush(model)
