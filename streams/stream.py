"""A stream of rows: the choice of columns, bad rows, labels and batches, for every format."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from streams.readers import checks
from streams.readers.base import (
    EXACT_INTEGERS,
    Ambiguous,
    BadRow,
    Chunk,
    Column,
    Reader,
    Request,
    Row,
    StreamError,
    find,
    folded,
    no_such_column,
)
from streams.readers.columns import to_list, to_rows

Batch: TypeAlias = tuple[pa.Table | list[Row], pa.Array]
_ROWS_AT_ONCE = 1024


class Stream:
    """Rows in source order. Iterate for `(x, y)` pairs, or call `batches()`. Made by `read`.

    Attributes
    ----------
    name
        What was asked for, for messages.
    columns
        The features' names. For JSON Lines and LIBSVM, those of the first rows.
    target
        The label's column, or None if there is none.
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
    """

    def __init__(
        self,
        name: str,
        parts: Sequence[Callable[[], Reader]],
        request: Request,
        *,
        files: Sequence[Path] = (),
        n_rows: int | None = None,
        live: bool = False,
        skip_bad_rows: bool = False,
    ) -> None:
        self._first, self._later = parts[0](), parts[1:]
        self._request = _resolve(self._first, request)
        self._skip_bad_rows = skip_bad_rows
        self.name, self.live, self.files = name, live, tuple(files)
        self.target = self._request.target
        self.task = request.task or self._first.tasks.get(self.target)
        self.dropped = self._request.drop
        unused = {self.target, *self.dropped}
        self.columns = [column for column in self._first.columns if column not in unused]
        self.n_rows = n_rows if n_rows is not None or self._later else self._first.n_rows
        self.skipped = 0

    def __repr__(self) -> str:
        return f"Stream({self.name!r}, target={self.target!r}, task={self.task!r})"

    def __iter__(self) -> Iterator[tuple[Row, Any]]:
        for X, y in self.batches():
            for start in range(0, len(y), _ROWS_AT_ONCE):
                part, labels = X[start : start + _ROWS_AT_ONCE], y[start : start + _ROWS_AT_ONCE]
                if not isinstance(part, list):
                    columns = (column.combine_chunks() for column in part.columns)
                    part = to_rows(dict(zip(part.column_names, columns, strict=True)), len(labels))
                yield from zip(part, to_list(labels), strict=True)

    def batches(self) -> Iterator[Batch]:
        """Yield `(X, y)` in constant memory; no batch is empty.

        `X` is an Arrow table, or a list of dicts where a table would be wasteful (sparse rows)
        or lossy (a column of both numbers and text). `y` is an Arrow array with null for no
        label. Every good row above a bad one is yielded before the error is raised.
        """
        self.skipped = 0
        for reader in itertools.chain([self._first], (part() for part in self._later)):
            request = self._request
            if reader is not self._first:
                request = _resolve(reader, request, is_first=False)
            for chunk in reader.chunks(request):
                if not request.labelled:
                    chunk.labels = pa.nulls(len(chunk.lines))
                elif self.task == "regression":
                    checks.require_numeric_labels(chunk)
                checks.require_finite(chunk, self.target)
                if reader is not self._first and isinstance(chunk.features, dict):
                    chunk.features = self._renamed(chunk.features)
                yield from self._deliver(chunk, reader)

    def _renamed(self, features: dict[str, Column]) -> dict[str, Column]:
        """A later file's columns, in the first file's letter case."""
        first = {folded(name): name for name in self.columns if name not in features}
        return {first.pop(folded(name), name): column for name, column in features.items()}

    def _deliver(self, chunk: Chunk, reader: Reader) -> Iterator[Batch]:
        problems, features, labels = chunk.problems, chunk.features, chunk.labels
        fatal = (n for n, p in problems.items() if not self._skip_bad_rows or type(p) is Ambiguous)
        stop = min(fatal, default=math.inf)
        if problems:
            kept = [i for i, line in enumerate(chunk.lines) if line < stop and line not in problems]
            self.skipped += sum(line < stop for line in problems)
            labels = _take(labels, kept)
            if isinstance(features, dict):
                features = {name: _take(column, kept) for name, column in features.items()}
            else:
                features = [features[i] for i in kept]
        if len(labels):
            X, start = _frame(features, len(labels)), 0
            for y in _label_runs(labels):
                yield X if len(y) == len(labels) else X[start : start + len(y)], self._plain(y)
                start += len(y)
        if stop in problems:
            kind = StreamError if type(problems[int(stop)]) is Ambiguous else BadRow
            raise kind(f"{reader.name}, {reader.unit} {stop}: {problems[int(stop)]}")

    def _plain(self, y: pa.Array) -> pa.Array:
        """Whole numbers as integers, unless they are known to be a regression target."""
        if pa.types.is_floating(y.type) and self.task != "regression":
            with suppress(pa.ArrowInvalid):
                return y.cast(pa.int64())
        return y


def _resolve(reader: Reader, request: Request, is_first: bool = True) -> Request:
    """The request in the reader's own spelling of the names, with the default target filled in."""

    def column(name: str, required: bool) -> str:
        found = find(name, reader.columns)
        if found is None and required and not reader.may_hold(name):
            raise no_such_column(reader, name)
        return found or name

    def listed(name: str) -> list[str]:
        return [name] if find(name, reader.columns) else name.split(",")

    names = (part for name in request.drop for part in listed(name))
    drop = tuple(column(name, request.labelled and is_first) for name in names)
    drop += tuple(column(name, False) for name in request.ignore)
    target = request.target and column(request.target, request.labelled)
    if not target:
        target = reader.default_target() if request.labelled else reader.declared_target
    if target in drop and request.labelled:
        raise StreamError(f"{target!r} is the target, so it cannot be dropped; name another target")
    unused = tuple(name for name in reader.unused if name != target)
    return replace(request, target=target, drop=drop + unused)


def _take(column: Column, indices: list[int]) -> Column:
    if isinstance(column, list):
        return [column[i] for i in indices]
    return column.take(pa.array(indices, pa.int64()))


def _frame(features: dict[str, Column] | list[Row], n_rows: int) -> pa.Table | list[Row]:
    if isinstance(features, list):
        return features
    if not features or any(isinstance(column, list) for column in features.values()):
        return to_rows(features, n_rows)
    arrays: dict[str, pa.Array] = features
    return pa.table(
        {n: c.cast(pa.float64()) if c.type == pa.null() else c for n, c in arrays.items()}
    )


def _label_runs(labels: Column) -> Iterator[pa.Array]:
    """The labels, cut wherever their type changes, so that none is retyped to suit another."""
    if not isinstance(labels, list):
        yield labels
        return
    run: list[Any] = []
    run_kind = None
    for label in labels:
        if isinstance(label, np.generic):
            label = label.item()
        if type(label) is int and abs(label) < EXACT_INTEGERS:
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
