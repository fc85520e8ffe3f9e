"""`onmoe run` at work: from a job to a trained model, its scores and its files."""

import contextlib
import itertools
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

import onmoe
import streams
from onmoe.cli import outputs, predictions, results, rows, tasks, terminal
from onmoe.cli.guard import Guard
from onmoe.cli.job import Job, check_margins
from onmoe.cli.position import Position
from onmoe.cli.scores import ONMOE, Scores
from onmoe.cli.session import Model, Session, task_of
from onmoe.extras import need
from streams.stream import Batch

# A signal waits for the step under way, and river's forest takes milliseconds a row.
_STEP, _STEP_WITH_RIVALS = 20_000, 200
_MOST_COLUMNS_NOTED = 1000


class Training:
    def __init__(self, job: Job) -> None:
        self.job = job
        if job.report:
            need("matplotlib", "plot")
        self.resumed = onmoe.load(job.resume) if job.resume else None
        self.notes: dict[str, Any] = self.resumed.notes.get("run", {}) if self.resumed else {}
        if self.resumed:
            job.check_agrees_with(self.resumed, task_of(self.resumed))
        self.stream = stream = streams.read(
            job.source,
            job.target or self.notes.get("target"),
            task=task_of(self.resumed) if self.resumed else job.task,
            ignore=self.notes.get("drop", ()),
            **job.reading,
        )
        if not (stream.columns or stream.live):
            raise ValueError(f"{stream.name} has no column but the target {stream.target!r}")
        # Saving over the resumed model is the one way in which an input may be replaced.
        self.owns_file = bool(job.save and job.resume) and (
            outputs.identity(job.save or "") == outputs.identity(job.resume or "")
        )
        outputs.prepare(
            {"--save": job.save, "--predictions": job.predictions, "--report": job.report},
            [*stream.files, None if self.owns_file else job.resume],
        )
        name = job.predictions or ("-" if stream.live and not job.json else None)
        self.writer = predictions.Writer(name, job.format, stream.live) if name else None
        #: A pipe's rows so far, while its task is still a guess that they may overturn.
        self.sample: tasks.Sample | None = None
        self._next_look = 1

    def run(self) -> int:
        """Returns the exit status."""
        job, stream, writer = self.job, self.stream, self.writer
        batches = self._resume(self.resumed) if self.resumed else self._start()
        check_margins(self.session.task, job.probabilities, job.intervals)
        terminal.compile_engine()
        first_row, began = self.session.position.rows, time.perf_counter()
        guard = Guard(self._save if job.save else None, job.checkpoint)
        to_stdout = bool(writer and writer.to_stdout)
        with guard.watching():
            try:
                self._learn(batches, guard, show=not (to_stdout and sys.stdout.isatty()))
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
        if guard.signal:
            where = f"; the model is saved in {job.save}" if self.owns_file else ""
            terminal.say(f"stopped after {self.session.position.rows:,} rows{where}")
        elif not self.session.position.rows:
            raise ValueError(
                f"{stream.name} has no rows" + ", only bad ones" * bool(stream.skipped)
            )
        elif job.save and not self.owns_file:
            self._save()  # The resumed model had read all of the source already.
        result = results.collect(self.session, stream, first_row, seconds)
        results.show(result, job.json, sys.stderr if to_stdout else sys.stdout)
        if job.report:
            results.write_report(job.report, result, self.session)
        return 128 + guard.signal if guard.signal else 0

    def _learn(self, batches: Iterator[Batch], guard: Guard, show: bool) -> None:
        job = self.job
        steps = rows.cut(batches, _STEP_WITH_RIVALS if job.compare else _STEP)
        with terminal.progress(self.stream.n_rows, show) as update:
            for batch in guard.between_steps(steps):
                if self.sample:
                    with guard.step():
                        self._reconsider(self.sample, batch)
                self._check_labels(batch[1])
                with guard.step():
                    before = self.session.position.rows
                    trace = self.session.step(batch)
                    try:
                        self._write(before, batch[1], trace)
                    except BrokenPipeError:  # The reader has left, as `head` does.
                        guard.signal = getattr(signal, "SIGPIPE", 13)
                if job.save and not self.owns_file and not job.save.exists():
                    guard.save()  # From now on there is always something to resume.
                update(self.session.position.rows, results.headline(self.session.scores.of(ONMOE)))

    def _write(self, before: int, y: pa.Array, trace: np.ndarray) -> None:
        if self.writer:
            margins = self.job.probabilities or self.job.intervals
            table = {"row": range(before + 1, before + 1 + len(y)), "label": y.to_pylist()}
            self.writer.write(table | predictions.columns(self.session.model, trace, margins))

    def _begin(self, choice: tasks.Choice, model: Model | None = None) -> None:
        self.choice, job = choice, self.job
        model = model or job.new_model(choice.task)
        self.session = Session(model, job.compare, record=bool(job.report))

    def _announce(self) -> None:
        task, reason, guessed = self.choice
        hint = "; --task overrides this" if guessed else ""
        terminal.say(f"{task} of {self.stream.target!r}, because {reason}{hint}")

    def _start(self) -> Iterator[Batch]:
        job, stream = self.job, self.stream
        if stream.task:
            reason = "--task says so" if job.task else "the source says so"
            self._begin(tasks.Choice(stream.task, reason, guessed=False))
        elif job.probabilities or job.intervals:
            flag = "--probabilities" if job.probabilities else "--intervals"
            stream.task = "classification" if job.probabilities else "regression"
            self._begin(tasks.Choice(stream.task, f"{flag} is given", guessed=False))
        elif stream.live:
            self.sample = tasks.Sample()
            self._begin(self.sample.choice())
            return stream.batches()
        else:
            self._begin(tasks.Sample(_until_error(stream)).choice())
            stream.task = self.choice.task
        self._announce()
        return stream.batches()

    def _reconsider(self, sample: tasks.Sample, batch: Batch) -> None:
        """A pipe cannot wait for evidence: start on a guess, and relearn if it is overturned."""
        is_first = not sample.n_labels
        sample.add(batch)
        misfits = self._misfit(batch[1]) is not None
        if sample.n_labels >= self._next_look or sample.is_full or misfits:
            self._next_look = sample.n_labels * 3 // 2 + 1
            choice, before = sample.choice(), self.choice.task
            if any(len(y) > y.null_count and not tasks.is_numeric(y) for _, y in sample.batches):
                if before == "regression" and not is_first:
                    choice = choice if choice.task == "classification" else self.choice
                else:
                    choice = tasks.Choice("classification", "its labels are not all numbers")
            if choice.task != before:
                self._begin(choice)
                for earlier in sample.batches[:-1]:
                    self.session.step(earlier)
            if choice.task != before or (is_first and sample.n_labels):
                self.choice = choice
                self._announce()
        if sample.is_full:
            self.sample, self.stream.task = None, self.choice.task

    def _misfit(self, y: pa.Array) -> Any:
        """A label that belies a guessed task, if there is one."""
        labels = y.drop_null()
        if not (self.choice.guessed and len(labels)):
            return None
        if self.choice.task == "regression":
            return None if tasks.is_numeric(labels) else labels[0].as_py()
        if pa.types.is_floating(labels.type) and "whole" in self.choice.reason:
            return next((value for value in labels.to_pylist() if value % 1), None)
        return None

    def _check_labels(self, y: pa.Array) -> None:
        if (label := self._misfit(y)) is not None:
            raise ValueError(
                f"the first labels of {self.stream.name} suggested {self.choice.task}, but "
                f"{label!r} comes after row {self.session.position.rows:,}; pass --task"
            )

    def _resume(self, model: Model) -> Iterator[Batch]:
        job, stream, notes = self.job, self.stream, self.notes
        self._begin(tasks.Choice(task_of(model), f"{job.resume} was trained so", False), model)
        self._announce()
        batches = rows.named_as(notes.get("columns", ()), stream)
        if "position" not in notes:
            return batches
        dropped = {*notes["columns"]} & {*(job.drop or ())}
        if dropped and notes["source"] == stream.name and not (job.from_start or stream.live):
            raise ValueError(f"the model has read {stream.name} with {min(dropped)!r}; keep it")
        position, scores, is_same = Position(**notes["position"]), Scores(**notes["scores"]), False
        if not job.from_start:
            is_same, batches = position.recognise(batches)
        if self.writer and (is_same or stream.live):
            self.writer.go_on_from(notes["predictions"], keep_later_rows=not is_same)
        if not is_same:
            terminal.say(f"going on with a new source, after {model.n_rows:,} rows learned")
            self.session.scores.latest = scores.latest
            return batches
        terminal.say(f"going on after row {position.rows:,} of the same source")
        self.session.position, self.session.scores = position, scores
        return position.skip(batches, stream.name)

    def _save(self) -> None:
        assert self.job.save
        stream, notes = self.stream, self.notes
        columns = dict.fromkeys([*notes.get("columns", ()), *stream.columns])
        self.session.save(
            self.job.save,
            source=stream.name,
            target=stream.target,
            columns=list(itertools.islice(columns, _MOST_COLUMNS_NOTED)),
            drop=sorted({*notes.get("drop", ()), *(self.job.drop or ())}),
            predictions=self.writer and self.writer.mark(),
        )
        self.owns_file = True


def _until_error(stream: streams.Stream) -> Iterator[Batch]:
    """A look ahead leaves a bad row to the run itself, which learns the rows above it first."""
    with contextlib.suppress(streams.BadRow):
        yield from stream.batches()
