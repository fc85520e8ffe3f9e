"""Small operations on the batches that `streams` yields."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from onmoe.cli import remarks, terminal
from onmoe.inputs.sparse import SparseRow
from streams import Stream
from streams.readers.base import find
from streams.stream import Batch

MOST_COLUMNS = 1000  # In the notes of a model.


def dicts(X: pa.Table | list[dict]) -> list[dict[str, Any]]:
    rows = X if isinstance(X, list) else X.to_pylist()
    return [{name: value for name, value in x.items() if value is not None} for x in rows]


def cut(batches: Iterable[Batch], most: int) -> Iterator[Batch]:
    for X, y in batches:
        for start in range(0, len(y), most):
            yield X[start : start + most], y[start : start + most]


def named_as(known: Sequence[str], stream: Stream) -> Iterator[Batch]:
    """The stream's batches, with its columns spelled as a saved model knows them."""
    present, exact = set(stream.columns), set(known)
    absent = [name for name in known if name not in present]
    strangers = [name for name in stream.columns if name not in exact]
    spelling = {found: name for name in absent if (found := find(name, strangers))}
    missing = [name for name in absent if name not in spelling.values()]
    done, watches_rows = 0, 0 < len(known) < MOST_COLUMNS
    for X, y in stream.batches():
        # Rows that come as dicts may be sparse, so only a table shows what the source lacks.
        if not isinstance(X, list):
            names = ", ".join(missing[:10]) + ", ..." * (len(missing) > 10)
            if missing and len(missing) == len(known):
                raise ValueError(f"{stream.name} has none of the model's columns: {names}")
            if missing:
                terminal.say(f"{stream.name} lacks {names}; the model takes them as missing values")
            missing, X = [], X.rename_columns([spelling.get(n, n) for n in X.column_names])
        else:
            if spelling:
                X = [type(x)({spelling.get(name, name): v for name, v in x.items()}) for x in X]
            for row, x in enumerate(X if watches_rows else (), done + 1):
                if type(x) is not SparseRow and exact.isdisjoint(x):
                    lack = f"row {row:,} of {stream.name} has none of the model's columns"
                    terminal.say(f"{lack} ({remarks.listed(known)}); later ones are not reported")
                    watches_rows = False
                    break
        done += len(y)
        yield X, y
