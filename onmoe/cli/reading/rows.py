"""A stream's batches as a job takes them: numbered, under the model's names, and in order."""

import contextlib
import dataclasses
import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from onmoe.cli import terminal
from onmoe.cli.reading import remarks
from onmoe.core.core import MAX_CLASSES
from onmoe.inputs.sparse import SparseRow
from onmoe.runtime.job import Estimator, notes_of
from onmoe.runtime.lines import Lines, times_of
from streams import BadRow, Stream
from streams.readers.base import find
from streams.stream import Batch

MOST_COLUMNS = 1000  # In the notes of a model.


def read(stream: Stream, model: Estimator | None = None) -> Iterator[Lines]:
    """A file's last line comes by itself if it has no line end."""
    known = notes_of(model).get("columns") or (model.columns if model else ())
    done, last = 0, None
    for X, y in named_as([*map(str, known)][:MOST_COLUMNS], stream):
        if last:  # It only ended one of several files.
            yield dataclasses.replace(last, is_open=False)
        numbers = np.arange(done + 1, (done := done + len(y)) + 1)
        lines = Lines(X, y, numbers, stream.is_open and not stream.live)
        lines, last = (lines[:-1], lines[-1:]) if lines.is_open else (lines, None)
        yield from [lines] * bool(lines)
    yield from [last] if last else ()


def named_as(known: Sequence[str], stream: Stream) -> Iterator[Batch]:
    """The stream's batches, with its columns spelled as a saved model knows them."""
    present, exact = set(stream.columns), set(known)
    absent = [name for name in known if name not in present]
    strangers = [name for name in stream.columns if name not in exact]
    spelling = {found: name for name in absent if (found := find(name, strangers))}
    missing = [name for name in absent if name not in spelling.values()]
    missing *= stream.columns != [stream.id]  # A table of labels alone.
    done, watches_rows = 0, 0 < len(known) < MOST_COLUMNS
    for X, y in stream.batches():
        # Rows that come as dicts may be sparse, so only a table shows what the source lacks.
        if not isinstance(X, list):
            names = remarks.listed(missing)
            if missing and len(missing) == len(known):
                raise ValueError(f"{stream.name} has none of the model's columns: {names}")
            if missing:
                terminal.say(f"{stream.name} lacks {names}; the model takes them as missing values")
            missing, X = [], X.rename_columns([spelling.get(n, n) for n in X.column_names])
        else:
            if spelling:
                X = [type(x)({spelling.get(name, name): v for name, v in x.items()}) for x in X]
            for row, x in enumerate(X if watches_rows else (), done + 1):
                if type(x) is not SparseRow and exact.isdisjoint(x) and [*x] != [stream.id]:
                    lack = f"row {row:,} of {stream.name} has none of the model's columns"
                    terminal.say(f"{lack} ({remarks.listed(known)}); later ones are not reported")
                    watches_rows = False
                    break
        done += len(y)
        yield X, y


def ahead(stream: Stream) -> Iterator[Lines]:
    """Reading ahead leaves a bad row to the run itself, which learns the rows above it first."""
    with contextlib.suppress(BadRow):
        yield from read(stream)


def classes_in(stream: Stream) -> list[Hashable]:
    """A file's labels, in the order that they first come."""
    classes: dict[Hashable, None] = {}
    for lines in ahead(stream):
        classes |= dict.fromkeys(lines.y.drop_null().unique().to_pylist())
        if len(classes) > MAX_CLASSES:
            return []
    return list(classes)


def is_in_time_order(stream: Stream, column: str) -> bool:
    latest, column = -math.inf, find(column, stream.columns) or column
    for lines in ahead(stream):
        times = np.r_[latest, times_of(lines, column)]
        if (times < np.fmax.accumulate(times)).any():
            return False
        latest = np.nanmax(times)
    return True
