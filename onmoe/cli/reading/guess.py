"""A guessed task, and the later labels that overturn it."""

import pyarrow as pa

from onmoe.cli.reading import rows
from onmoe.cli.reading.tasks import Choice, Sample, is_numeric
from onmoe.runtime.lines import Lines
from streams import Stream

_LEAST_SURPRISING_CLASSES = 100


class Guess:
    """A file's task is settled by reading ahead. A pipe cannot wait, so its task may change."""

    def __init__(self, stream: Stream, has_series: bool = False) -> None:
        self._stream, self._has_series = stream, has_series
        first = () if stream.live else rows.ahead(stream)
        self.sample: Sample | None = Sample(lines.y for lines in first)
        self.choice = self._choose(self.sample)
        self._earlier: list[Lines] = []
        self._next_look = 1
        if not stream.live:
            self._ask_if_open(self.sample)
            self._settle()

    def _choose(self, sample: Sample) -> Choice:
        choice = sample.choice()
        if self._has_series and choice.is_open:
            return Choice("regression", f"{choice.reason} in series, as counts are")
        return choice

    @property
    def reason(self) -> str:
        advice = "they fit both tasks, so pass --task" if self.choice.is_open else None
        return f"{self.choice.reason}; {advice or '--task overrides this'}"

    def _ask_if_open(self, sample: Sample) -> None:
        stream = self._stream
        if stream.is_target_guessed and (oddity := sample.unlike_labels()):
            raise ValueError(
                f"the last column of {stream.name}, {stream.target!r}, {oddity}; "
                "name the label's column with --target"
            )
        if self.choice.is_open:
            raise ValueError(
                f"is {stream.target!r} a class or a quantity? In {stream.name} "
                f"{self.choice.reason}; pass --task classification or --task regression"
            )

    def _settle(self) -> None:
        self.sample, self._stream.task = None, self.choice.task

    def reconsider(self, lines: Lines) -> list[Lines] | None:
        """Take in a pipe's next batch. If the task changes, return the batches before it."""
        sample, before = self.sample, self.choice.task
        if sample is None:
            self._earlier = []
            return None
        sample.add(lines.y)
        self._earlier.append(lines)
        is_due = sample.n_labels >= self._next_look or sample.is_full
        if is_due or self._misfit(lines.y) is not None:
            self.choice, self._next_look = self._choose(sample), sample.n_labels * 3 // 2 + 1
        if sample.is_full or self.choice.is_certain:
            self._settle()
        return self._earlier[:-1] if self.choice.task != before else None

    def _misfit(self, y: pa.Array) -> object:
        """A label that the task does not allow, if there is one."""
        labels = y.drop_null()
        if self.choice.task == "regression":
            return labels[0].as_py() if len(labels) and not is_numeric(labels) else None
        if self.choice.codes is not None and pa.types.is_floating(labels.type):
            return next((value for value in labels.to_pylist() if value % 1), None)
        return None

    def check(self, y: pa.Array, n_classes: int) -> None:
        """Stop rather than go on with a task that these labels, or so many classes, belie."""
        found = self._misfit(y)
        surprise = None if found is None else f"one is {found!r}"
        codes = self.choice.codes
        if not self.sample and codes and n_classes > max(_LEAST_SURPRISING_CLASSES, 3 * codes):
            surprise = f"there are now {n_classes:,} different ones"
        if surprise:
            raise ValueError(
                f"the labels of {self._stream.name} suggested {self.choice.task}, but {surprise}; "
                "pass --task classification or --task regression"
            )
