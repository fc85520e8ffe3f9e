"""Small operations on the batches that `streams` yields."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from onmoe.cli import terminal
from streams import Stream
from streams.readers.base import find
from streams.stream import Batch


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
    for X, y in stream.batches():
        # Rows that come as dicts may be sparse, so only a table shows what the source lacks.
        is_table = not isinstance(X, list)
        if missing and (is_table or len(missing) == len(known)):
            names = ", ".join(missing[:10]) + ", ..." * (len(missing) > 10)
            if is_table and len(missing) == len(known):
                raise ValueError(f"{stream.name} has none of the model's columns: {names}")
            terminal.say(f"{stream.name} lacks {names}; the model takes them as missing values")
        missing = []
        if spelling and not isinstance(X, list):
            X = X.rename_columns([spelling.get(name, name) for name in X.column_names])
        elif spelling:
            X = [{spelling.get(name, name): value for name, value in x.items()} for x in X]
        yield X, y
