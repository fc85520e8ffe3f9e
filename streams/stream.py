"""A stream of rows: the choice of columns, bad rows, labels and batches, for every format."""

import difflib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from onmoe.inputs.spelling import EXACT, number_in
from streams.cells.dates import Dates
from streams.errors import BadRow, StreamError, brief
from streams.readers.arrays import to_list
from streams.readers.base import Chunk, Kind, Reader, Request, Row, find, folded
from streams.schema import Labels, Schema

Batch: TypeAlias = tuple[pa.Table | list[Row], pa.Array]
_ROWS_AT_ONCE, _MOST_REMARKS = 1024, 10


class Stream:
    """Rows in source order. Iterate for `(x, y)` pairs, or call `batches()`. Made by `read`.

    Attributes
    ----------
    name
        What was asked for, for messages.
    columns
        The features' names. For JSON Lines and LIBSVM, those of the first rows.
    categorical
        The features that the caller or the format says are categories.
    target
        The label's column, or None if there is none.
    id
        The column that names each event, if the caller gave one.
    is_target_guessed
        Whether the target is the last column only because nothing named another.
    dropped
        The columns that are left out, in the source's own spelling.
    task
        "classification" or "regression" if the caller, format or catalogue says so, else None.
    n_rows
        The number of rows, if it is known without reading them.
    files
        Every file that is read.
    live
        Whether rows come from a pipe, which can be read only once.
    skipped
        The bad rows that the latest pass has skipped so far, on request.
    is_open
        Whether the latest batch ends in a table's last line, and that has no line end.
    missing
        The values that the caller says are missing.
    remarks
        What has been passed over or joined so far, such as a title, a pipe's bad row or the
        lines of one cell.
    """

    def __init__(
        self,
        name: str,
        parts: Sequence[Callable[[], Reader]],
        request: Request,
        dates: Dates,
        *,
        files: Sequence[Path] = (),
        n_rows: int | None = None,
        live: bool = False,
    ) -> None:
        self._first = first = parts[0]()
        self._later, self._request = parts[1:], _resolve(first, request)
        self.name, self.live, self.files = name, live, tuple(files)
        self.remarks = [f"in {first.name}, {remark}" for remark in first.remarks]
        self.target, self.dropped = self._request.target, self._request.drop
        self.id, self.is_open = self._request.id, False
        self.task = request.task or first.tasks.get(self.target)
        self.is_target_guessed = not (request.target or first.named_target())
        unused = {self.target, *self.dropped}
        self.columns = [column for column in first.names if column not in unused]
        self.categorical = [column for column in self._request.categorical if column not in unused]
        self.n_rows = n_rows if n_rows is not None or self._later else first.n_rows
        self.missing, self.skipped = request.missing, 0
        self._schema = Schema(self._request, dates, self.task, first)

    def __repr__(self) -> str:
        return f"Stream({self.name!r}, target={self.target!r}, task={self.task!r})"

    @property
    def types(self) -> dict[str, Kind]:
        """How each feature is read: as "number", "text" or "time", once it has had a value."""
        return {name: kind for name in self.columns if (kind := self._schema[name].kind)}

    def __iter__(self) -> Iterator[tuple[Row, Any]]:
        for X, y in self.batches():
            for start in range(0, len(y), _ROWS_AT_ONCE):
                part, labels = X[start : start + _ROWS_AT_ONCE], y[start : start + _ROWS_AT_ONCE]
                rows = part if isinstance(part, list) else self._schema.rows(part)
                yield from zip(rows, to_list(labels), strict=True)

    def batches(self) -> Iterator[Batch]:
        """Yield `(X, y)` in constant memory; no batch is empty.

        `X` is an Arrow table, or a list of dicts where a table would be wasteful. `y` is an Arrow
        array with null for no label. Every good row above a bad one is yielded before the error
        is raised.
        """
        self.skipped = 0
        for reader in itertools.chain([self._first], (part() for part in self._later)):
            request = self._request
            if reader is not self._first:
                request = _resolve(reader, request, is_first=False)
            differing = self._differing(reader)
            for chunk in reader.chunks(request):
                # Rows that come as dicts need not hold every column.
                self._remark(reader, reader.remarks + differing * isinstance(chunk.values, dict))
                chunk.problems |= reader.unreadable
                reader.unreadable.clear()
                X, labels = self._schema.read(chunk, reader, request)
                if self.task == "regression":
                    labels = _quantities(labels, chunk)
                yield from self._deliver(X, labels, chunk, reader)

    def _differing(self, reader: Reader) -> list[str]:
        """A remark on the features that only one of this file and the first has."""
        own, first = ({folded(name): name for name in r.names} for r in (reader, self._first))
        odd = (own.keys() ^ first.keys()) - {folded(n) for n in (self.target or "", *self.dropped)}
        names = [name for key, name in (first | own).items() if key in odd]
        return [f"the columns differ from those of {self._first.name}: {brief(names)}"] * bool(odd)

    def _remark(self, reader: Reader, remarks: Iterable[str]) -> None:
        placed = (f"in {reader.name}, {remark}" for remark in remarks)
        self.remarks = [*dict.fromkeys([*self.remarks, *placed])][:_MOST_REMARKS]

    def _deliver(self, X: Any, labels: Labels, chunk: Chunk, reader: Reader) -> Iterator[Batch]:
        problems, skips = chunk.problems, self._request.skip_bad_rows
        if skips and self.live:  # A service goes on, but its user must see why rows are missing.
            causes = ((n, getattr(p, "cause", p)) for n, p in sorted(problems.items()))
            self._remark(reader, (f"line {n} is skipped: {cause}" for n, cause in causes))
            stop = math.inf
        else:
            fatal = (n for n, p in problems.items() if not skips or isinstance(p, StreamError))
            stop = min(fatal, default=math.inf)
        is_open = chunk.is_open and stop == math.inf and chunk.lines[-1] not in problems
        if problems:
            kept = [i for i, line in enumerate(chunk.lines) if line < stop and line not in problems]
            self.skipped += sum(line < stop for line in problems)
            X, labels = _take(X, kept), _take(labels, kept)
        start = 0
        for y in _label_runs(labels) if len(labels) else ():
            if pa.types.is_floating(y.type) and self.task != "regression":
                with suppress(pa.ArrowInvalid):
                    y = y.cast(pa.int64())
            self.is_open = is_open and start + len(y) == len(labels)
            yield X if len(y) == len(labels) else X[start : start + len(y)], y
            start += len(y)
        if stop in problems:
            place, problem = f"{reader.name}, {reader.unit} {stop}", problems[int(stop)]
            if isinstance(problem, StreamError):
                raise StreamError(f"{place}: {problem.cause}", problem.option)
            raise BadRow(f"{place}: {problem}", "skip_bad_rows")


def _resolve(reader: Reader, request: Request, is_first: bool = True) -> Request:
    """The request in the reader's own spelling of the names, with the default target filled in."""

    def column(name: str, required: bool) -> str:
        found = find(name, reader.names)
        if found is None and required and not reader.may_hold(name):
            raise reader.no_such_column(name)
        return found or name

    def listed(names: Sequence[str]) -> tuple[str, ...]:
        parts = ([name] if find(name, reader.names) else name.split(",") for name in names)
        return tuple(column(n, request.labelled and is_first) for part in parts for n in part)

    drop = listed(request.drop) + tuple(column(name, False) for name in request.ignore)
    id = request.id and column(request.id, False)
    # Events may all lack their labels, so then only a likely slip is refused.
    is_needed = not id or difflib.get_close_matches(request.target or "", reader.names, cutoff=0.8)
    target = request.target and column(request.target, request.labelled and bool(is_needed))
    if not target and request.labelled:
        target = reader.named_target() or reader.last_column()
    target = target or reader.declared_target
    if target in drop and request.labelled:
        raise StreamError(f"{target!r} is the target, so it cannot be dropped; name another target")
    given = listed(request.categorical)
    wanted = {folded(name) for name in (target, id, *request.types, *given) if name}
    drop += tuple(name for name in reader.unused if folded(name) not in wanted)
    categorical = tuple(dict.fromkeys((*given, *reader.categorical)))
    return replace(request, target=target, drop=drop, categorical=categorical, id=id)


def _take(items: Any, indices: list[int]) -> Any:
    if isinstance(items, list):
        return [items[i] for i in indices]
    return items.take(pa.array(indices, pa.int64()))


def _quantities(labels: Labels, chunk: Chunk) -> pa.Array:
    if not isinstance(labels, list) and pa.types.is_floating(labels.type):
        return labels
    numbers = []
    given = labels if isinstance(labels, list) else to_list(labels)
    for line, label in zip(chunk.lines, given, strict=True):
        number = number_in(label) if isinstance(label, str) else label
        numbers.append(float(number) if isinstance(number, Real) else None)
        if numbers[-1] is None and label is not None:
            problem = ValueError(f"regression needs a number as the target, not {brief(label)}")
            chunk.problems.setdefault(line, problem)
    return pa.array(numbers, pa.float64())


def _label_runs(labels: Labels) -> Iterator[pa.Array]:
    """The labels, cut wherever their type changes, so that none is retyped to suit another."""
    if not isinstance(labels, list):
        yield labels
        return
    run: list[Any] = []
    run_kind = None
    for label in labels:
        if isinstance(label, np.generic):
            label = label.item()
        if type(label) is int and abs(label) < EXACT:
            label = float(label)
        elif type(label) is int and abs(label) >= 2**63:
            label = str(label)
        if label is not None and type(label) is not run_kind:
            if run_kind:
                yield pa.array(run)
                run = []
            run_kind = type(label)
        run.append(label)
    yield pa.array(run)
