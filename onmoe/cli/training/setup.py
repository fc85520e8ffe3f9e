"""What the options of `onmoe run` come to, all checked before any row is learned."""

import dataclasses
import json
from collections.abc import Hashable, Iterator
from pathlib import Path

import onmoe
from onmoe.cli import models, terminal
from onmoe.cli.commands.run import Run
from onmoe.cli.options import Learning, Output, Reading, Task
from onmoe.cli.reading import opening, remarks, rows
from onmoe.cli.reading.guess import Guess
from onmoe.cli.writing import outputs, predictions
from onmoe.runtime.feed import Feed
from onmoe.runtime.job import Estimator, Job, notes_of, task_of
from onmoe.runtime.lines import Lines, in_time_order
from onmoe.runtime.store import Store
from streams import Stream
from streams.readers.base import find


class Setup:
    """The model that is resumed, if any, the open source, and where predictions go."""

    def __init__(
        self, run: Run, learning: Learning, reading: Reading, output: Output, store: Store | None
    ) -> None:
        self.run, self._learning, self._reading, self._output = run, learning, reading, output
        self._origin = _origin(run)
        #: Whether it is resumed from the file of --save.
        self.is_in_place = outputs.are_same(run.save, self._origin)
        self.resumed = terminal.recover(store) if store and self.is_in_place else None
        if self._origin:
            self.resumed = self.resumed or onmoe.load(self._origin)
            models.check_agrees(learning, reading.categorical, self.resumed, self._origin)
        self._task = task_of(self.resumed) if self.resumed else self._asked_task()
        if self._task and opening.is_live(run.source):  # Its first row must not wait for this.
            terminal.compile_engine(self.resumed or models.new_model(learning, self._task, ()))
        self.stream = stream = self._open()
        label_time = run.label_time or notes_of(self.resumed).get("label_time")
        self.label_time = (label_time and find(label_time, stream.columns)) or run.label_time
        self._check_columns()
        outputs.prepare(
            {"--save": run.save, "--predictions": output.predictions, "--report": run.report},
            [*stream.files, None if self.is_in_place else self._origin],
        )
        name = output.predictions or ("-" if stream.live and not run.json else None)
        self.writer = predictions.Writer(name, output.format, stream.live) if name else None
        self.guess = None if stream.task else Guess(stream, bool(learning.series))

    def _asked_task(self) -> Task | None:
        if self._learning.task or self.run.probabilities:
            return self._learning.task or "classification"
        return "regression" if self._output.intervals or self._output.quantiles else None

    @property
    def reason(self) -> str:
        """Why the task is what it is."""
        if self.guess:
            return self.guess.reason
        if self.resumed:
            return f"the saved model in {self._origin} does that"
        return "the options say so" if self._task else "the source says so"

    def _open(self) -> Stream:
        run, more = self.run, self._reading.arguments | {"task": self._task}
        time, series = self._learning.time, self._learning.series
        return opening.open_source(run.source, run.target, self.resumed, time, series, **more)

    def _check_columns(self) -> None:
        stream, learning = self.stream, self._learning
        if self.label_time and not (self.resumed.time if self.resumed else learning.time):
            raise ValueError("--label-time needs --time, the column that is the clock")
        named = [("--id", self._reading.id), ("--label-time", self.run.label_time)]
        if not self.resumed:
            named += [("--time", learning.time)]
            named += [("--series", n) for n in models.names_in(learning.series, stream.columns)]
        opening.check_present(stream, named)
        opening.check_columns(stream)

    def new_feed(self) -> Feed:
        """Into a job for the task as it now stands."""
        model = self.resumed or self._new_model()
        if self.label_time and model.engine.settings.delay_rows:
            raise ValueError("--label-time cannot go with a --delay in rows")
        self.wanted = self._output.wanted(task_of(model), self.run.probabilities)
        job = Job(model, self.wanted)
        if self.run.compare:
            job.compare()
        if self.run.report:
            job.record(every_row=True)
        terminal.compile_engine(model)
        return Feed(job, self.stream, self.label_time, self._reading.skip_bad_rows)

    def _new_model(self) -> Estimator:
        stream, learning = self.stream, self._learning
        task = self.guess.choice.task if self.guess else stream.task
        if learning.timeout_label and task == "classification" and not stream.live:
            silence = _like_the_labels(learning.timeout_label, stream)
            learning = dataclasses.replace(learning, timeout_label=json.dumps(silence))
        names = [name for name in stream.categorical if name not in (stream.id, self.label_time)]
        return models.new_model(learning, task, names, stream.columns)

    def classes_ahead(self) -> list[Hashable]:
        """A file's classes, if a table's header must name them all."""
        is_needed = self.run.probabilities and self.writer and not self.stream.live
        return rows.classes_in(self._open()) if is_needed else []

    def batches(self, model: Estimator) -> Iterator[Lines]:
        batches, clock = rows.read(self.stream, self.resumed), str(model.time)
        if not model.series or self.stream.live or rows.is_in_time_order(self._open(), clock):
            return batches
        terminal.say(f"the rows are taken in the order of {clock!r}, not in the file's")
        return in_time_order(batches, clock)


def _like_the_labels(text: str, stream: Stream) -> Hashable:
    """What --timeout-label means in this file: the class "0", 0 or False."""
    batches = (lines.y.drop_null().unique().to_pylist() for lines in rows.ahead(stream))
    labels: list[Hashable] = next(filter(None, batches), [])
    silence = models.label_in(text)
    if labels and isinstance(labels[0], str):
        silence = text.strip('"')
    elif labels and silence in (0, 1):
        silence = bool(silence) if isinstance(labels[0], bool) else int(silence)
    if len(labels) > 1 and silence not in labels:
        others = remarks.listed([*map(repr, labels)])
        terminal.say(f"--timeout-label {silence!r} is a class of its own, beside {others}")
    return silence


def _origin(run: Run) -> Path | None:
    """The model to go on from. A supervisor restarts a pipe with the command that started it."""
    if run.compare and run.resume:
        raise ValueError("--compare cannot go with --resume: river's learners are not saved")
    if run.from_start and not run.resume:
        raise ValueError("--from-start needs --resume")
    if run.fresh and outputs.are_same(run.save, run.resume):
        raise ValueError(f"--fresh would replace {run.save}, which --resume goes on from")
    is_there = run.save and run.save.exists() and run.save.stat().st_size
    if run.fresh or not (is_there and opening.is_live(run.source)):
        return run.resume
    if run.compare:
        raise ValueError(f"--compare cannot go on from {run.save}; --fresh replaces that model")
    return run.save
