"""From the options of `onmoe run` to a trained model, its scores and its files."""

import contextlib
import dataclasses
import functools
import json
import os
import sys
import time
from collections.abc import Hashable, Iterator
from pathlib import Path

import onmoe
from onmoe import atomic
from onmoe.cli import models, terminal
from onmoe.cli.commands.run import Run
from onmoe.cli.options import Learning, Output, Reading
from onmoe.cli.reading import opening, remarks, rows
from onmoe.cli.reading.guess import Guess
from onmoe.cli.training import resuming
from onmoe.cli.training.guard import Guard
from onmoe.cli.writing import outputs, predictions
from onmoe.extras import need
from onmoe.report import results
from onmoe.runtime import answers
from onmoe.runtime.feed import Feed, Served
from onmoe.runtime.job import MOST_ASSESSED, Estimator, Job, Task, notes_of, task_of
from onmoe.runtime.lines import Lines, cut, in_time_order
from onmoe.runtime.scoring.scores import ONMOE
from onmoe.runtime.store import Store
from streams.readers.base import find

# A signal waits for the step under way, and river's forest takes milliseconds a row.
_STEP, _STEP_WITH_RIVALS = 50_000, 200
_SAMPLED = 256  # The last rows of a long step go by themselves, to have their novelty assessed.


def train(run: Run, learning: Learning, reading: Reading, output: Output) -> int:
    """Returns the exit status."""
    if run.report:
        need("matplotlib", "plot")
    is_live = opening.is_live(run.source)
    outputs.prepare({"--save": run.save}, [run.source] * (not is_live))
    with Store(run.save) if run.save else contextlib.nullcontext() as store:
        # A supervisor restarts a service with the command that started it.
        if is_live and not run.fresh and run.save and run.save.exists() and run.save.stat().st_size:
            run.resume = run.save
        if run.resume and (run.compare or run.fresh):
            name, why = ("--fresh", "") if run.fresh else ("--compare", ": river's are not saved")
            how = (
                f"going on from {run.save}, which --fresh would replace" if is_live else "--resume"
            )
            raise ValueError(f"{name} cannot go with {'--resume' if run.fresh else how}{why}")
        if run.from_start and not run.resume:
            raise ValueError("--from-start needs --resume")
        return Training(run, learning, reading, output, store).run()


class Training:
    def __init__(
        self, run: Run, learning: Learning, reading: Reading, output: Output, store: Store | None
    ) -> None:
        self.options, self.learning, self.output, self.store = run, learning, output, store
        #: Whether the file of --save holds this run's model, or the one that it resumed.
        self.owns_file = outputs.are_same(run.save, run.resume)
        self.resumed = self._load(run.resume, reading) if run.resume else None
        task = task_of(self.resumed) if self.resumed else self._asked_task
        if task and opening.is_live(run.source):  # Its first row must not wait for this.
            terminal.compile_engine(self.resumed or models.new_model(learning, task, ()))
        self._open = functools.partial(
            opening.open_source,
            run.source,
            run.target,
            self.resumed,
            learning.time,
            task=task,
            **reading.arguments,
        )
        self.stream = stream = self._open()
        label_time = run.label_time or notes_of(self.resumed).get("label_time")
        self.label_time = label_time and find(label_time, stream.columns)
        if run.label_time or stream.live:  # A pipe's first line need not have every column.
            self.label_time = self.label_time or label_time
        self._check_columns(reading)
        outputs.prepare(
            {"--save": run.save, "--predictions": output.predictions, "--report": run.report},
            [*stream.files, None if self.owns_file else run.resume],
        )
        name = output.predictions or ("-" if stream.live and not run.json else None)
        self.writer = predictions.Writer(name, output.format, stream.live) if name else None
        self.guess = None if stream.task else Guess(stream, bool(learning.series))
        self._skips, self._is_sealed = reading.skip_bad_rows, False
        self._classes: list[Hashable] = []
        self._begin()

    def _load(self, path: Path, reading: Reading) -> Estimator:
        model = terminal.recover(self.store) if self.store and self.owns_file else None
        model = model or onmoe.load(path)
        models.check_agrees(self.learning, reading.categorical, model, path)
        return model

    @property
    def _asked_task(self) -> Task | None:
        is_regression = self.output.intervals or self.output.quantiles
        implied: Task | None = "regression" if is_regression else None
        return self.learning.task or ("classification" if self.options.probabilities else implied)

    def _check_columns(self, reading: Reading) -> None:
        stream, learning = self.stream, self.learning
        if self.label_time and not (self.resumed.time if self.resumed else learning.time):
            raise ValueError("--label-time needs --time, the column that is the clock")
        named = [("--id", reading.id), ("--label-time", self.options.label_time)]
        if not self.resumed:
            named += [("--time", learning.time)]
            named += [("--series", n) for n in models.names_in(learning.series, stream.columns)]
        opening.check_present(stream, named)
        opening.check_columns(stream)

    def _begin(self) -> None:
        run, stream = self.options, self.stream
        task = self.guess.choice.task if self.guess else stream.task
        model = self.resumed or self._new_model(task)
        if self.label_time and model.engine.settings.delay_rows:
            raise ValueError("--label-time cannot go with a --delay in rows")
        self.wanted = self.output.wanted(task_of(model), run.probabilities)
        self.job = Job(model, self.wanted)
        self.feed = Feed(self.job, stream, self.label_time, self._skips)
        if run.compare:
            self.job.compare()
        terminal.compile_engine(model)
        self._announced: bool | None = None  # Whether the task was in doubt when it was said.

    def _new_model(self, task: Task | None) -> Estimator:
        stream, learning = self.stream, self.learning
        if learning.timeout_label and task == "classification" and not stream.live:
            labels = (lines.y.drop_null() for lines in rows.ahead(stream))
            if isinstance(next((y[0].as_py() for y in labels if len(y)), None), str):
                text = json.dumps(learning.timeout_label.strip('"'))  # The class "0", and not 0.
                learning = dataclasses.replace(learning, timeout_label=text)
        categorical = [
            name for name in stream.categorical if name not in (stream.id, self.label_time)
        ]
        return models.new_model(learning, task, categorical, stream.columns)

    @property
    def _is_in_doubt(self) -> bool:
        """Whether a pipe, which cannot wait for an answer, has left its task in doubt for good."""
        return bool(self.guess and self.guess.choice.is_open and not self.guess.sample)

    def _announce(self) -> None:
        if self.guess:
            reason = self.guess.reason
        elif self.resumed:
            reason = f"the saved model in {self.options.resume} does that"
        else:
            reason = "the options say so" if self._asked_task else "the source says so"
        terminal.say(f"{self.job.task} of {self.stream.target!r}, because {reason}")
        self._announced = self._is_in_doubt

    def _batches(self) -> Iterator[Lines]:
        stream, model = self.stream, self.job.model
        batches, clock = rows.read(stream, self.resumed), str(model.time)
        if self.wanted.probabilities and self.writer and not stream.live:
            self._classes = rows.classes_in(self._open())  # A table's header must name them all.
        if model.series and not stream.live and not rows.is_in_time_order(self._open(), clock):
            terminal.say(f"the rows are taken in the order of {clock!r}, not in the file's")
            batches = in_time_order(batches, clock)
        if self.resumed:
            return resuming.resume(self.options, self.feed, stream, batches, self.writer)
        return batches

    def run(self) -> int:
        run, stream, writer = self.options, self.stream, self.writer
        began, batches = time.perf_counter(), self._batches()
        first_row, guard = (
            self.job.scores.rows,
            Guard(self._save if run.save else None, run.checkpoint),
        )
        if run.report:
            self.job.record(every_row=True)
        with guard.watching():
            try:
                self._learn(batches, guard)
            except Exception:
                # Keep what was learned, but do not replace another model with a failed run's.
                if self.owns_file or stream.live or not (run.save and run.save.exists()):
                    guard.save()
                raise
            else:
                seconds = time.perf_counter() - began
                guard.save()
            finally:
                if writer:
                    writer.close()
        if first_row and not self.owns_file:
            self._save()  # The source had nothing new.
        if guard.signal:
            where = f"; the model is saved in {run.save}" if self.owns_file else ""
            terminal.say(f"stopped after {self.job.scores.rows:,} rows{where}")
        else:
            self._check_outcome()
        self._show(first_row, seconds)
        return 128 + guard.signal if guard.signal else 0

    def _learn(self, batches: Iterator[Lines], guard: Guard) -> None:
        run, stream, writer = self.options, self.stream, self.writer
        watch = remarks.Watch(stream, self.job.model)
        if not stream.live:  # A pipe's task waits for its first label.
            self._announce()
        remarks.describe(stream, self.job.model, self.label_time)
        with terminal.progress(stream.n_rows, bool(writer and writer.to_stdout)) as update:
            for lines in guard.between_steps(self._steps(batches)):
                if self.guess:
                    self._doubt(self.guess, lines, guard)
                if self._announced != self._is_in_doubt and lines.y.null_count < len(lines):
                    self._announce()
                watch.look_at(lines)
                if lines.is_open and run.save and self._looks_cut(lines):
                    guard.save()
                    self._is_sealed = True
                    terminal.say("the last line may be half written, so it is left for --resume")
                self._step(lines, guard)
                if run.save and not self.owns_file and not run.save.exists():
                    guard.save()  # From now on there is always something to resume.
                update(self.feed.position.rows, lambda: results.headline(self.job.scores.of(ONMOE)))
        watch.pass_on_remarks()

    def _steps(self, batches: Iterator[Lines]) -> Iterator[Lines]:
        for lines in cut(batches, _STEP_WITH_RIVALS if self.options.compare else _STEP):
            is_long = len(lines) > MOST_ASSESSED
            yield from (lines[:-_SAMPLED], lines[-_SAMPLED:]) if is_long else [lines]

    def _looks_cut(self, last: Lines) -> bool:
        """Whether a line that has no end lacks its label, or has only the start of one."""
        label, classes = last.y[0].as_py(), getattr(self.job.model, "classes", ())
        if label is None or label in classes:
            return label is None
        return any(str(known).startswith(str(label)) for known in classes)

    def _doubt(self, guess: Guess, lines: Lines, guard: Guard) -> None:
        earlier = guess.reconsider(lines)
        for some in *(earlier or ()), lines:
            guess.check(some.y, len(getattr(self.job.model, "classes", ())))
        if earlier is not None:
            with guard.step():
                self._begin()
                if self.options.report:
                    self.job.record(every_row=True)
                for relearned in earlier:
                    self.feed.take(relearned)

    def _step(self, lines: Lines, guard: Guard) -> None:
        writer = self.writer
        with guard.step():
            served = self.feed.take(lines)
            if writer and writer.is_file:  # A checkpoint must find it as far as the model.
                self._write(writer, lines, served)
        if writer and not writer.is_file:
            guard.deliver(lambda: self._write(writer, lines, served))
        for cause in served.skipped[
            : max(remarks.MOST_SKIPS - self.feed.skipped + len(served.skipped), 0)
        ]:
            terminal.say(cause)
        if served.refusal:
            raise served.refusal

    def _write(self, writer: predictions.Writer, lines: Lines, served: Served) -> None:
        if not served.places:
            return
        lines = lines if len(served.places) == len(lines) else lines.take(served.places)
        found, model = answers.joined(served.parts), self.job.model
        table = predictions.keys(lines, self.stream, model) | {"label": lines.y.to_pylist()}
        columns = self.wanted.columns(model.engine, found, self._classes)
        table["prediction"] = columns["prediction"]
        if self.wanted.probabilities:
            table["probability"] = found.results["probability"].tolist()
        writer.write(table | columns)

    def _save(self) -> None:
        model = self.job.model
        # An empty model is not worth a file, least of all another model's.
        if self.store and (model.n_rows or model.n_pending) and not self._is_sealed:
            notes = resuming.source_notes(model, self.stream, self.label_time)
            notes["position"] = vars(self.feed.position)
            notes["predictions"] = self.writer and self.writer.mark()
            model.notes["run"] = notes
            self.store.save(self.job)
            self.owns_file = True

    def _check_outcome(self) -> None:
        stream, model, position = self.stream, self.job.model, self.feed.position
        skipped = stream.skipped + self.feed.skipped
        if position.rows + position.is_open <= self.feed.skipped:
            raise ValueError(f"{stream.name} has no {'good ' * bool(skipped)}rows")
        if not (model.n_rows or model.n_pending or model.n_expired):
            raise ValueError(f"{stream.name} has no label in {stream.target!r}; pass --target")
        if self.guess and self.guess.choice.is_open and not self._announced:
            self._announce()
        remarks.on_classes(stream, getattr(model, "classes", []))
        for name, error in self.job.scorer.failures.items():
            terminal.say(f"{name} failed on these rows and is left out: {error!r}")

    def _show(self, first_row: int, seconds: float) -> None:
        run, stream, feed = self.options, self.stream, self.feed
        result = {"source": stream.name, "target": stream.target} | results.of(self.job)
        read = self.job.scores.rows - first_row
        result |= {"skipped": stream.skipped + feed.skipped, "resumed_at": first_row}
        result |= {"repeated": feed.repeated, "unmatched": feed.unmatched}
        result |= {"seconds": seconds, "rows_per_second": read / seconds}
        if "rivals" in result and self.job.seconds:
            result["learner_rows_per_second"] = read / self.job.seconds
        file = sys.stderr if self.writer and self.writer.to_stdout else sys.stdout
        terminal.show(result, file) if not run.json else print(
            json.dumps(result, default=str), file=file
        )
        if run.report:
            from onmoe.report import page

            with atomic.replacing(run.report) as report:
                report.write(page.render(os.path.basename(stream.name), result, self.job))
            terminal.say(f"the report is in {run.report}")
