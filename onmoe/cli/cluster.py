"""`onmoe run` on Dask: each file teaches a model on a worker, and the models are merged."""

import json
import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import onmoe.dask
import streams
from onmoe.cli import outputs, remarks, results, resuming, rows, terminal
from onmoe.cli.guess import Guess, until_bad_row
from onmoe.cli.job import Job
from onmoe.cli.opening import check_columns
from onmoe.cli.scores import ONMOE
from onmoe.cli.session import Model, Session
from onmoe.extras import need
from onmoe.report.text import printable
from streams.readers.delve_folder import is_delve
from streams.stream import Batch

_STEP = 1 << 16
_CONNECT_SECONDS = 10
_NEED_ONE_MODEL = "fast", "compare", "resume", "predictions", "probabilities", "intervals", "report"


def run(job: Job) -> None:
    _check(job)
    distributed = need("distributed", "dask", "dask[distributed]")
    stream = streams.read(job.source, job.target, task=job.task, **job.reading)
    if stream.live:
        raise ValueError(f"workers read files, and cannot share {stream.name}")
    check_columns(stream)
    outputs.prepare({"--save": job.save}, stream.files)
    guess = None if stream.task else Guess(stream)
    reason = f", because {guess.reason}" if guess else ""
    terminal.say(f"{stream.task} of {stream.target!r}{reason}")
    remarks.describe(stream)
    if first := next(until_bad_row(stream), None):
        remarks.Watch(stream).look_at(first)
    sources = [os.path.abspath(file) for file in stream.files]
    if not sources or is_delve(Path(job.source)):  # a generated stream, or one DELVE directory
        sources = [os.path.abspath(job.source) if sources else job.source]
    if len(sources) == 1:
        terminal.say("each file goes to one worker, so one file is learned no faster")

    reading = job.reading | {"drop": (), "ignore": stream.dropped}
    reading |= {"target": stream.target, "task": stream.task, "types": stream.types}
    learn = need("dask", "dask").delayed(_learn, nout=2)
    learned = [learn(job, i, source, reading, stream.columns) for i, source in enumerate(sources)]
    terminal.compile_engine()  # once, and not by every worker
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # an error is reported once, here
    with (
        distributed.Client(job.scheduler, timeout=_CONNECT_SECONDS)
        if job.scheduler
        else onmoe.dask.local_cluster(min(job.workers or 1, len(sources)))
    ) as client:
        if not client.nthreads():
            terminal.say(f"waiting for {job.scheduler} to have a worker")
        began = time.perf_counter()
        merged = onmoe.dask.merge_in_tree([model for model, _ in learned])
        try:
            model, *counts = client.compute([merged, *(c for _, c in learned)], sync=True)
        except distributed.KilledWorker:
            raise MemoryError("workers kept dying; if memory ran out, use smaller files") from None
        seconds = time.perf_counter() - began

    if not model.n_rows:
        raise ValueError(f"{stream.name} has no label in {stream.target!r}; pass --target")
    if guess and (classes := getattr(model, "classes", ())):
        guess.check(pa.array([c for c in classes if type(c) is float], "f8"), len(classes))
    if job.save:
        model.seed, model.notes["run"] = job.seed or 0, resuming.source_notes(model, stream)
        model.save(job.save)
    _show(
        job, {"source": stream.name, "target": stream.target, "task": stream.task}, counts, seconds
    )


def _check(job: Job) -> None:
    ours = "--workers" if job.workers else "--scheduler"
    for name in _NEED_ONE_MODEL:
        if getattr(job, name):
            raise ValueError(f"--{name} cannot go with {ours}, which merges a model for each file")
    if job.workers and job.scheduler:
        raise ValueError("--scheduler cannot go with --workers: its cluster has workers already")


def _learn(
    job: Job, place: int, source: str, reading: dict[str, Any], columns: list[str]
) -> tuple[Model, dict[str, Any]]:
    """One file's model, and its counts and test-then-train scores."""
    stream = streams.read(source, **reading)
    model = job.new_model(stream.task).clone({"seed": (job.seed or 0) + place})
    session, rng = Session(model, False, False), np.random.default_rng([place, abs(job.seed or 0)])
    for batch in _shuffled(list(rows.named_as(columns, stream)), rng):
        session.step(batch)
    scores = session.scores
    counts = {"rows": session.position.rows, "scored": scores.scored, "skipped": stream.skipped}
    return model, counts | scores.of(ONMOE)


def _shuffled(batches: list[Batch], rng: np.random.Generator) -> Iterator[Batch]:
    """So that the rows left in a model's memory stand for its whole file."""
    alike: dict[Any, list[Batch]] = {}
    for X, y in batches:
        alike.setdefault((getattr(X, "schema", None), y.type), []).append((X, y))
    for (schema, _), group in alike.items():
        Xs, ys = zip(*group, strict=True)
        whole: Any = pa.concat_tables(Xs) if schema else [x for X in Xs for x in X]
        y = pa.concat_arrays(ys)
        order = rng.permutation(len(y))
        for turn in np.split(order, range(_STEP, len(y), _STEP)):
            yield whole.take(turn) if schema else [whole[i] for i in turn], y.take(turn)


def _show(job: Job, result: dict[str, Any], counts: list[dict[str, Any]], seconds: float) -> None:
    result |= {name: sum(c[name] for c in counts) for name in ("rows", "scored", "skipped")}
    name, power = ("accuracy", 1) if result["task"] == "classification" else ("rmse", 2)
    total = sum(c[name] ** power * c["scored"] for c in counts if c["scored"])
    score = {name: (total / result["scored"]) ** (1 / power)}
    result |= {"files": len(counts), "before_merging": score}
    result |= {"seconds": seconds, "rows_per_second": result["rows"] / seconds}
    text = (
        f"{result['task'].capitalize()} of {result['target']!r}: {result['rows']:,} rows in "
        f"{len(counts):,} file{'s' * (len(counts) > 1)}, "
        + f"{result['skipped']:,} more skipped as bad, " * bool(result["skipped"])
        + f"at {result['rows_per_second']:,.0f} rows a second"
    )
    before = f"{results.headline(score)} for each file's own model, before merging"
    print(json.dumps(result) if job.json else f"{printable(text)}\n{before}")
