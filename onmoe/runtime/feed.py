"""Giving a job the lines of a source: rows, events that wait, and their labels."""

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onmoe.errors import TooManyClasses
from onmoe.inputs import values
from onmoe.model.runs import Answers
from onmoe.runtime import retries
from onmoe.runtime.job import Checked, Job, notes_of
from onmoe.runtime.lines import Lines, as_names, dicts, refusal, skip_remark, without
from onmoe.runtime.position import Position
from streams import Stream

ROW, QUERY, LABEL, REPEAT = range(4)  # What a line is.


@dataclass
class Served:
    """The places of the lines that were predicted, and their answers."""

    places: list[int] = field(default_factory=list)
    parts: list[Answers] = field(default_factory=list)
    #: Why each bad row was skipped.
    skipped: list[str] = field(default_factory=list)
    #: Why the lines from `end` on were not taken. Those before were, and may be saved.
    refusal: Exception | None = None
    end: int = 0

    def add(self, rows: range, answers: Answers) -> None:
        self.places += rows
        self.parts.append(answers)
        self.end = rows.stop


class Feed:
    """Counts what it leaves out: `skipped` bad rows, `repeated` ones and `unmatched` labels."""

    def __init__(self, job: Job, stream: Stream, label_time: str | None, skips: bool) -> None:
        self.job, self.position = job, Position()
        self._stream, self._label_time, self._skips = stream, label_time, skips
        self._unused = {stream.id, label_time, notes_of(job.model).get("label_time")}
        self.skipped = self.repeated = self.unmatched = 0
        self._settings = settings = job.engine.settings
        # A pipe's row without a label may ask about the future, so it must not move the clock.
        self._has_queries = stream.live and settings.time is not None
        # A label may come with its time, unless that is all that any row has.
        others = {*stream.columns, *job.model.columns} - {*self._unused, settings.time}
        self._no_features = {settings.time} if others else set()

    def take(self, lines: Lines) -> Served:
        """Run these lines in order, as far as the first that is refused."""
        served, X = Served(), without(lines.X, self._unused)
        ids, runs = [None] * len(lines), [(ROW, len(lines))]
        marks: list[int] = []
        has_queries = self._has_queries and lines.y.null_count
        if has_queries or (self._stream.id is not None and self._ids_matter(lines, X)):
            ids, rows = as_names(lines.column(self._stream.id)), dicts(X)
            kinds, marks = self._sort_out(ids, rows, labels := lines.y.to_pylist())
            runs = [(kind, len(list(run))) for kind, run in itertools.groupby(kinds)]
            X = rows if runs[1:] and not isinstance(X, list) else X  # A table is slow to cut up.
        features = Lines(X, lines.y, lines.numbers)
        waiting, label_times = self._waiting_ids(lines, ids), self._label_times(lines)
        for kind, length in runs:
            start, stop = served.end, served.end + length
            if kind in (ROW, QUERY):
                self._serve(features, waiting, label_times, range(start, stop), served)
                if served.refusal:
                    break
            elif kind == LABEL:
                waited = sum(map(self.job.label, ids[start:stop], labels[start:stop]))
                self.unmatched += length - waited
            else:
                self.repeated += length
            served.end = stop
        self.job.retries.add(filter(None, marks[: served.end]))
        if served.end:
            self.position.advance(lines[: served.end])
        return served

    def _ids_matter(self, lines: Lines, X: Any) -> bool:
        """They do not if a file's every line has features and a label, and no event waits."""
        self.job.scorer.settle()
        if self._stream.live or lines.y.null_count or self.job.scorer.events.slots:
            return True
        names = [] if isinstance(X, list) else set(X.column_names) - self._no_features
        return all(X[name].null_count for name in names)

    def _sort_out(self, ids: list, rows: list[dict], labels: list) -> tuple[list[int], list[int]]:
        """Each line's kind, and its fingerprint if it may come again."""
        kinds, marks, seen = [], [], set()
        waits: dict[int, bool] = {}
        for id, x, y in zip(ids, rows, labels, strict=True):
            kind, mark = QUERY if self._has_queries and y is None else ROW, 0
            if id is not None:
                key, is_bare = values.id_key(id), x.keys() <= self._no_features
                if self._stream.live and not is_bare:
                    mark = retries.fingerprint(key, {k: values.as_name(v) for k, v in x.items()})
                is_waiting = waits.get(key, key in self.job.scorer.events.slots)
                if y is not None and (is_bare or is_waiting):
                    kind, waits[key] = LABEL, False
                elif mark and (mark in seen or mark in self.job.retries):
                    kind = REPEAT
                elif y is None:
                    waits[key] = True
            seen.add(mark)
            kinds.append(kind)
            marks.append(mark)
        return kinds, marks

    def _waiting_ids(self, lines: Lines, ids: list) -> list:
        """The id under which each row without a label waits. Where silence is a label, all do."""
        if not lines.y.null_count:
            return []
        if self._settings.timeout_label is not None:
            model = self.job.model
            moment = f"\0{model.n_rows} {model.n_pending} {model.n_expired}"
            ids = [f"{moment} {place}" if id is None else id for place, id in enumerate(ids)]
        has_label = lines.y.is_valid().to_pylist()
        return [None if is_row else id for id, is_row in zip(ids, has_label, strict=True)]

    def _label_times(self, lines: Lines) -> Any:
        if not isinstance(lines.X, list) and self._label_time in lines.X.column_names:
            return lines.X[self._label_time]
        return None if self._label_time is None else lines.column(self._label_time)

    def _serve(
        self, lines: Lines, ids: list, label_times: Any, rows: range, served: Served
    ) -> None:
        """Predict some of the lines. If they are refused, halve them until a bad one is alone."""
        where, id = slice(rows.start, rows.stop), ids[rows.start] if ids else None
        is_lone_event = len(rows) == 1 and id is not None and isinstance(lines.X, list)
        if is_lone_event and (answers := self.job.serve_one(lines.X[rows.start], id)):
            return served.add(rows, answers)
        try:
            due = None if label_times is None else label_times[where]
            checked = self._check(lines[where], due, ids[where] or None)
        except TooManyClasses as error:
            served.refusal = error
        except (TypeError, ValueError) as error:
            if len(rows) > 1:
                for half in rows[: len(rows) // 2], rows[len(rows) // 2 :]:
                    if not served.refusal:
                        self._serve(lines, ids, label_times, half, served)
            elif self._skips:
                self.skipped, served.end = self.skipped + 1, rows.stop
                served.skipped.append(skip_remark(lines.numbers[rows.start], error))
            else:
                served.refusal = refusal(self._stream.name, lines.numbers[rows.start], error)
        else:
            served.add(rows, self.job.run(checked))

    def _check(self, lines: Lines, label_times: Any, ids: list | None) -> Checked:
        y = None if self._has_queries and lines.y.null_count else lines.y
        checked, clock = self.job.check(lines.X, y, label_times, ids), self.job.clock
        is_in_order = self._stream.live and self._settings.series_columns and clock.is_set
        if is_in_order and np.any(checked.times + clock.shift <= clock.now - clock.delay):
            raise ValueError(
                "it is a whole horizon behind earlier rows, so the model has seen its future, "
                "and a pipe of series must come in time order"
            )
        return checked
