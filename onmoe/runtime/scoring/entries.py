"""What scoring is told: in order, an entry for each row that is served and each label by id."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from onmoe.inputs import values

#: A class is its place in the model's `classes`.
ENTRY = np.dtype(
    [
        ("clock", "f8"),
        ("key", "i8"),  # of an event's id, or 0
        ("truth", "f8"),  # NaN if the label is yet to come
        ("due", "f8"),  # when the model may use it; NaN for at once
        ("series", "i8"),
        ("prediction", "f8"),  # NaN for a label by id
        ("probability", "f8"),  # of a classifier's prediction
        ("lower", "f8"),
        ("upper", "f8"),
        ("novelty", "f8"),  # NaN unless the row was assessed, as the next two need
        ("expert", "i4"),
        ("concept", "i4"),
    ]
)
UNASSESSED = math.nan, -1, -1


def label_entry(clock: float, key: int, truth: float) -> tuple:
    return clock, key, truth, math.nan, 0, math.nan, 0.0, 0.0, 0.0, *UNASSESSED


def series_key(names: Iterable[Any]) -> int:
    """A hash of a series' values in the series columns."""
    return sum(map(_part_of_key, enumerate(names)))


def _part_of_key(placed: tuple[int, Any]) -> int:
    place, name = placed
    return int(values.category(f"{place} {'' if name is None else values.as_name(name)}"))


def series_keys(X: pa.Table | list[dict], columns: Sequence[Hashable]) -> np.ndarray:
    """`series_key` for each row."""
    keys = np.zeros(len(X), np.int64)
    for place, column in enumerate(columns):
        if column not in getattr(X, "column_names", [column]):
            names, codes = [None], np.zeros(len(X), int)
        elif isinstance(X, list):
            places: dict[Any, int] = {}
            codes = np.array([places.setdefault(x.get(column), len(places)) for x in X], int)
            names = list(places)
        else:
            encoded = X[column].combine_chunks().dictionary_encode(null_encoding="encode")
            names, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        keys += np.array([_part_of_key((place, name)) for name in names], np.int64)[codes]
    return keys
