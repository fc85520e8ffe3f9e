"""`onmoe run` on Dask: each file teaches a model on a worker, and the models are merged."""

import contextlib
import json
import logging
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import onmoe.dask
import streams
from onmoe.cli import models, terminal
from onmoe.cli.commands.run import Run
from onmoe.cli.options import Learning, Output, Reading
from onmoe.cli.reading import opening, remarks, rows
from onmoe.cli.reading.guess import Guess
from onmoe.cli.training import resuming
from onmoe.cli.writing import outputs
from onmoe.extras import need
from onmoe.report import results
from onmoe.report.text import printable
from onmoe.runtime.answers import Wanted
from onmoe.runtime.feed import Feed
from onmoe.runtime.job import Estimator, Job
from onmoe.runtime.lines import Lines, cut, rearranged
from onmoe.runtime.scoring.scores import ONMOE
from onmoe.runtime.store import Store
from streams.readers.delve_folder import is_delve

_STEP = 1 << 16
_CONNECT_SECONDS = 10
_NEED_ONE_MODEL = (
    *("fast", "compare", "resume", "report", "id"),
    *("predictions", "probabilities", "intervals", "quantiles"),
)


def run(own: Run, learning: Learning, reading: Reading, output: Output) -> None:
    _check(own, vars(own) | vars(learning) | vars(reading) | vars(output))
    stream = streams.read(own.source, own.target, task=learning.task, **reading.arguments)
    if stream.live:
        raise ValueError(f"workers read files, and cannot share {stream.name}")
    opening.check_columns(stream)
    outputs.prepare({"--save": own.save}, stream.files)
    guess = None if stream.task else Guess(stream)
    blank = models.new_model(learning, stream.task, stream.categorical)
    reason = f", because {guess.reason}" if guess else ""
    terminal.say(f"{stream.task} of {stream.target!r}{reason}")
    remarks.describe(stream, blank)
    if first := next(rows.ahead(stream), None):
        remarks.Watch(stream, blank).look_at(first)
    sources = [os.path.abspath(file) for file in stream.files]
    if not sources or is_delve(Path(own.source)):  # a generated stream, or one DELVE directory
        sources = [os.path.abspath(own.source) if sources else own.source]
    if len(sources) == 1:
        terminal.say("each file goes to one worker, so one file is learned no faster")

    how = reading.arguments | {"drop": (), "ignore": stream.dropped}
    how |= {"target": stream.target, "task": stream.task, "types": stream.types}
    learn = need("dask", "dask", "dask[distributed]").delayed(_learn, nout=2)
    learned = [learn(blank, i, source, how, stream.columns) for i, source in enumerate(sources)]
    terminal.compile_engine(blank)  # once, and not by every worker
    with Store(own.save) if own.save else contextlib.nullcontext() as store:
        model, counts, seconds = _compute(own, learned)
        if not model.n_rows:
            raise ValueError(f"{stream.name} has no label in {stream.target!r}; pass --target")
        if guess and (classes := getattr(model, "classes", ())):
            guess.check(pa.array([c for c in classes if type(c) is float], "f8"), len(classes))
        if store:
            model.seed, model.notes["run"] = blank.seed, resuming.source_notes(model, stream, None)
            store.save(Job(model, Wanted()))
    subject = {"source": stream.name, "target": stream.target, "task": stream.task}
    _show(own, subject, counts, seconds)


def _check(own: Run, given: dict[str, Any]) -> None:
    ours = "--workers" if own.workers else "--scheduler"
    for name in _NEED_ONE_MODEL:
        if given[name]:
            raise ValueError(f"--{name} cannot go with {ours}, which merges a model for each file")
    if given["series"]:
        raise ValueError(
            f"--series cannot go with {ours}, which splits the rows by file while a series must "
            "stay whole; onmoe.dask.fit splits them by series"
        )
    if given["time"] or given["label_time"]:
        raise ValueError(
            f"--time cannot go with {ours}: such a model's histories depend on all rows in their "
            "order, so it cannot be merged from parts"
        )
    if own.workers and own.scheduler:
        raise ValueError("--scheduler cannot go with --workers: its cluster has workers already")


def _compute(own: Run, learned: list) -> tuple[Estimator, list[dict[str, Any]], float]:
    """The merged model, each file's counts, and the seconds that it all took."""
    distributed = need("distributed", "dask", "dask[distributed]")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # an error is reported once, here
    with (
        distributed.Client(own.scheduler, timeout=_CONNECT_SECONDS)
        if own.scheduler
        else onmoe.dask.local_cluster(min(own.workers or 1, len(learned)))
    ) as client:
        if not client.nthreads():
            terminal.say(f"waiting for {own.scheduler} to have a worker")
        began = time.perf_counter()
        merged = onmoe.dask.merge_in_tree([model for model, _ in learned])
        try:
            model, *counts = client.compute([merged, *(c for _, c in learned)], sync=True)
        except distributed.KilledWorker:
            raise MemoryError("workers kept dying; if memory ran out, use smaller files") from None
        return model, counts, time.perf_counter() - began


def _learn(
    blank: Estimator, place: int, source: str, reading: dict[str, Any], columns: list[str]
) -> tuple[Estimator, dict[str, Any]]:
    """One file's model, and its counts and test-then-train scores."""
    stream, seed = streams.read(source, **reading), blank.seed or 0
    job = Job(blank.clone({"seed": seed + place}), Wanted())
    feed = Feed(job, stream, None, reading["skip_bad_rows"])
    batches, n_rows = [], 0
    for X, y in rows.named_as(columns, stream):
        batches.append(Lines(X, y, np.arange(n_rows + 1, (n_rows := n_rows + len(y)) + 1)))
    # Shuffled, so that the rows left in its memory stand for the whole file.
    order = np.random.default_rng([place, abs(seed)]).permutation(n_rows)
    for lines in cut(rearranged(batches, order, keeps_order=False), _STEP):
        if refusal := feed.take(lines).refusal:
            raise refusal
    scores = job.scores
    counts = {
        "rows": scores.rows,
        "scored": scores.scored,
        "skipped": stream.skipped + feed.skipped,
    }
    return job.model, counts | scores.of(ONMOE)


def _show(own: Run, result: dict[str, Any], counts: list[dict[str, Any]], seconds: float) -> None:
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
    print(json.dumps(result) if own.json else f"{printable(text)}\n{before}")
