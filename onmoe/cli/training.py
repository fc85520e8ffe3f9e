"""`onmoe run` at work: from a job to a trained model, its scores and its files."""

import signal
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

import onmoe
from onmoe.cli import outputs, predictions, remarks, results, resuming, rows, terminal
from onmoe.cli.guard import Guard
from onmoe.cli.guess import Guess
from onmoe.cli.job import Job, check_margins
from onmoe.cli.opening import check_columns, open_source
from onmoe.cli.scores import ONMOE
from onmoe.cli.session import Session, task_of
from onmoe.extras import need
from streams.readers.base import folded
from streams.stream import Batch

# A signal waits for the step under way, and river's forest takes milliseconds a row.
_STEP, _STEP_WITH_RIVALS = 20_000, 200


class Training:
    def __init__(self, job: Job) -> None:
        self.job = job
        if job.report:
            need("matplotlib", "plot")
        self.resumed = onmoe.load(job.resume) if job.resume else None
        if self.resumed:
            job.check_agrees_with(self.resumed, task_of(self.resumed))
        if job.source == "-":
            terminal.compile_engine()  # Opening a pipe waits for a row, which must not wait too.
        task = task_of(self.resumed) if self.resumed else job.task or job.implied_task
        stream = open_source(job.source, job.target, self.resumed, task=task, **job.reading)
        self.stream = stream
        check_columns(stream)
        #: Whether the file of --save holds this run's model, or the one that it resumed.
        self.owns_file = outputs.are_same(job.save, job.resume)
        outputs.prepare(
            {"--save": job.save, "--predictions": job.predictions, "--report": job.report},
            [*stream.files, None if self.owns_file else job.resume],
        )
        name = job.predictions or ("-" if stream.live and not job.json else None)
        self.writer = predictions.Writer(name, job.format, stream.live) if name else None
        self.guess = None if stream.task else Guess(stream)
        self._begin()
        check_margins(self.session.task, job.probabilities, job.intervals)

    def _begin(self) -> None:
        job, task = self.job, self.guess.choice.task if self.guess else self.stream.task
        self.session = Session(self.resumed or job.new_model(task), job.compare, bool(job.report))
        self._announced: bool | None = None  # Whether the task was in doubt when it was said.

    @property
    def _is_open(self) -> bool:
        """Whether a pipe, which cannot wait for an answer, has left its task in doubt for good."""
        return bool(self.guess and self.guess.choice.is_open and not self.guess.sample)

    def _announce(self) -> None:
        if self.guess:
            reason = self.guess.reason
        elif self.resumed:
            reason = "the saved model does that"
        else:
            asked = self.job.task or self.job.implied_task
            reason = "the options say so" if asked else "the source says so"
        terminal.say(f"{self.session.task} of {self.stream.target!r}, because {reason}")
        self._announced = self._is_open

    def run(self) -> int:
        """Returns the exit status."""
        job, stream, writer = self.job, self.stream, self.writer
        terminal.compile_engine()
        batches = (
            resuming.resume(job, self.session, stream, writer) if job.resume else stream.batches()
        )
        first_row, began = self.session.position.rows, time.perf_counter()
        guard = Guard(self._save if job.save else None, job.checkpoint)
        with guard.watching():
            try:
                self._learn(batches, guard)
            except Exception:
                # Keep what was learned, but do not replace another model with a failed run's.
                if self.owns_file or stream.live:
                    guard.save()
                raise
            else:
                seconds = time.perf_counter() - began
                guard.save()
            finally:
                if writer:
                    writer.close()
        if job.save and first_row and not self.owns_file:
            self._save()  # The source had nothing new.
        if guard.signal:
            where = f"; the model is saved in {job.save}" if self.owns_file else ""
            terminal.say(f"stopped after {self.session.position.rows:,} rows{where}")
        else:
            self._check_outcome()
        result = results.collect(self.session, stream, first_row, seconds)
        results.show(result, job.json, sys.stderr if writer and writer.to_stdout else sys.stdout)
        if job.report:
            results.write_report(job.report, result, self.session)
        return 128 + guard.signal if guard.signal else 0

    def _check_outcome(self) -> None:
        stream, model = self.stream, self.session.model
        if not self.session.position.rows:
            raise ValueError(f"{stream.name} has no {'good ' * bool(stream.skipped)}rows")
        if not model.n_rows:
            raise ValueError(f"{stream.name} has no label in {stream.target!r}; pass --target")
        if self.guess and self.guess.choice.is_open and not self._announced:
            self._announce()
        classes = getattr(model, "classes", [])
        if stream.is_target_guessed and len(classes) == 1:
            terminal.say(f"every label is {classes[0]!r}; --target names another column")
        seen: dict[str, Any] = {}
        for label in classes:
            if (other := seen.setdefault(folded(str(label)).rstrip("."), label)) is not label:
                terminal.say(f"{other!r} and {label!r} look alike, but are two classes")
                break

    def _learn(self, batches: Iterator[Batch], guard: Guard) -> None:
        job, writer = self.job, self.writer
        steps = rows.cut(batches, _STEP_WITH_RIVALS if job.compare else _STEP)
        watch = remarks.Watch(self.stream)
        if not self.stream.live:  # A pipe's task waits for its first label.
            self._announce()
        remarks.describe(self.stream)
        with terminal.progress(self.stream.n_rows, bool(writer and writer.to_stdout)) as update:
            for X, y in guard.between_steps(steps):
                if self.guess:
                    self._doubt(self.guess, (X, y), guard)
                if self._announced != self._is_open and y.null_count < len(y):
                    self._announce()
                watch.look_at((X, y))
                with guard.step():
                    trace = self.session.step((X, y))
                    try:
                        self._write(y, trace)
                    except BrokenPipeError:  # The reader has left, as `head` does.
                        guard.signal = signal.SIGPIPE
                if job.save and not self.owns_file and not job.save.exists():
                    guard.save()  # From now on there is always something to resume.
                update(self.session.position.rows, results.headline(self.session.scores.of(ONMOE)))

    def _doubt(self, guess: Guess, batch: Batch, guard: Guard) -> None:
        earlier = guess.reconsider(batch)
        for _, y in [*(earlier or ()), batch]:
            guess.check(y, len(getattr(self.session.model, "classes", ())))
        if earlier is not None:
            with guard.step():
                self._begin()
                for relearned in earlier:
                    self.session.step(relearned)

    def _write(self, y: pa.Array, trace: np.ndarray) -> None:
        if self.writer:
            end, margins = self.session.position.rows + 1, bool(self.job.implied_task)
            table = {"row": range(end - len(y), end), "label": y.to_pylist()}
            self.writer.write(table | predictions.columns(self.session.model, trace, margins))

    def _save(self) -> None:
        # An empty model is not worth a file, least of all another model's.
        if self.job.save and self.session.model.n_rows:
            resuming.take_notes(self.session, self.stream, self.writer)
            self.session.model.save(self.job.save)
            self.owns_file = True
