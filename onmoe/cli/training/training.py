"""`onmoe run` at work: learning, with its checkpoints, its notes to the user and its files."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Iterator

from onmoe import atomic
from onmoe.cli import terminal
from onmoe.cli.commands.run import Run
from onmoe.cli.options import Learning, Output, Reading
from onmoe.cli.reading import opening, remarks
from onmoe.cli.reading.guess import Guess
from onmoe.cli.training import resuming
from onmoe.cli.training.guard import Guard
from onmoe.cli.training.setup import Setup
from onmoe.cli.writing import outputs, predictions
from onmoe.extras import need
from onmoe.report import results
from onmoe.runtime import answers
from onmoe.runtime.feed import Served
from onmoe.runtime.job import MOST_ASSESSED
from onmoe.runtime.lines import Lines, cut
from onmoe.runtime.scoring.scores import NO_CHANGE, ONMOE
from onmoe.runtime.store import Store

# A signal waits for the step under way, and river's forest takes milliseconds a row.
_STEP, _STEP_WITH_RIVALS = 50_000, 200
# Now and then the last rows of a long step go by themselves, to have their novelty assessed.
_SAMPLED, _SAMPLED_EVERY = 256, 30_000
_LEAST_RUN = 10  # Rows a class; fewer may be sorted by chance.


def train(run: Run, learning: Learning, reading: Reading, output: Output) -> int:
    """Returns the exit status."""
    if run.report:
        need("matplotlib", "plot")
    outputs.prepare({"--save": run.save}, [run.source] * (not opening.is_live(run.source)))
    with Store(run.save) if run.save else contextlib.nullcontext() as store:
        return Training(Setup(run, learning, reading, output, store), store).run()


class Training:
    """A run from its first row to its result."""

    def __init__(self, setup: Setup, store: Store | None) -> None:
        self.setup, self.store, self.options = setup, store, setup.run
        self.stream, self.writer, self.guess = setup.stream, setup.writer, setup.guess
        #: Whether the file of --save holds this run's model, or the one that it resumed.
        self.owns_file = setup.is_in_place
        self._classes, self._is_sealed = setup.classes_ahead(), False
        self._begin()

    def _begin(self) -> None:
        self.feed = self.setup.new_feed()
        self.job = self.feed.job
        self._announced: bool | None = None  # Whether the task was in doubt when it was said.

    @property
    def _is_in_doubt(self) -> bool:
        """Whether a pipe, which cannot wait for an answer, has left its task in doubt for good."""
        return bool(self.guess and self.guess.choice.is_open and not self.guess.sample)

    def _announce(self) -> None:
        terminal.say(f"{self.job.task} of {self.stream.target!r}, because {self.setup.reason}")
        self._announced = self._is_in_doubt

    def run(self) -> int:
        """Returns the exit status."""
        run, stream, writer = self.options, self.stream, self.writer
        began, batches = time.perf_counter(), self.setup.batches(self.job.model)
        if self.setup.resumed:
            batches = resuming.resume(run, self.feed, stream, batches, writer)
        first_row = self.job.scores.rows
        guard = Guard(self._save if run.save else None, run.checkpoint)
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
        remarks.describe(stream, self.job.model, self.setup.label_time)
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
        unsampled = _SAMPLED_EVERY
        for lines in cut(batches, _STEP_WITH_RIVALS if self.options.compare else _STEP):
            unsampled += len(lines)
            if len(lines) > MOST_ASSESSED and unsampled > _SAMPLED_EVERY:
                yield lines[:-_SAMPLED]
                lines, unsampled = lines[-_SAMPLED:], 0
            yield lines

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
                for relearned in earlier:
                    self.feed.take(relearned)

    def _step(self, lines: Lines, guard: Guard) -> None:
        writer, unsaid = self.writer, max(remarks.MOST_SKIPS - self.feed.skipped, 0)
        with guard.step():
            served = self.feed.take(lines)
            if writer and writer.is_file:  # A checkpoint must find it as far as the model.
                self._write(writer, lines, served)
        if writer and not writer.is_file:
            guard.deliver(lambda: self._write(writer, lines, served))
        for cause in served.skipped[:unsaid]:
            terminal.say(cause)
        if served.refusal:
            raise served.refusal

    def _write(self, writer: predictions.Writer, lines: Lines, served: Served) -> None:
        if not served.places:
            return
        lines = lines if len(served.places) == len(lines) else lines.take(served.places)
        found, model = answers.joined(served.parts), self.job.model
        table = predictions.keys(lines, self.stream, model) | {"label": lines.y.to_pylist()}
        columns = self.setup.wanted.columns(model.engine, found, self._classes)
        table["prediction"] = columns["prediction"]
        if self.setup.wanted.probabilities:
            table["probability"] = found.results["probability"].tolist()
        writer.write(table | columns)

    def _save(self) -> None:
        model = self.job.model
        # An empty model is not worth a file, least of all another model's.
        if self.store and (model.n_rows or model.n_pending) and not self._is_sealed:
            notes = resuming.source_notes(model, self.stream, self.setup.label_time)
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
        remarks.on_classes(stream, classes := getattr(model, "classes", []))
        if self._is_sorted(len(classes)):
            terminal.say(
                "the rows are sorted by class, so this score is that of repeating the last label; "
                "shuffle them to see how well new rows will be predicted"
            )
        for name, error in self.job.scorer.failures.items():
            terminal.say(f"{name} failed on these rows and is left out: {error!r}")

    def _is_sorted(self, n_classes: int) -> bool:
        """Then no change is wrong only at the first row of each class."""
        scores = self.job.scores
        if n_classes < 2 or scores.scored < _LEAST_RUN * n_classes:
            return False
        return 1 < scores.errors(NO_CHANGE) <= n_classes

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
        if run.json:
            print(json.dumps(result, default=str), file=file)
        else:
            terminal.show(result, file)
        if run.report:
            from onmoe.report import page

            with atomic.replacing(run.report) as report:
                report.write(page.render(os.path.basename(stream.name), result, self.job))
            terminal.say(f"the report is in {run.report}")
