"""Checking targets and weights, and numbering a classifier's labels."""

import decimal
import math
import numbers
import sys
from collections.abc import Callable, Hashable, Iterable
from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np

from onmoe.core.core import MAX_CLASSES
from onmoe.errors import TooManyClasses
from onmoe.inputs import frames
from onmoe.inputs.values import id_key, is_missing, plain


def number(name: str, value: Any, lowest: float = -math.inf) -> float:
    is_common = type(value) in (int, np.float64, np.int64)
    if is_common and lowest <= value and -1e308 < value < 1e308:
        return float(value)
    value = plain(value)
    if is_missing(value):
        raise ValueError(f"The {name} is missing ({value!r})")
    if not isinstance(value, numbers.Real | decimal.Decimal):
        raise TypeError(f"The {name} must be a number, not {value!r}")
    if not (value == value and abs(cast(float, value)) <= sys.float_info.max):
        raise ValueError(f"The {name} is not finite ({value!r})")
    if float(value) < lowest:
        raise ValueError(f"The {name} is negative ({value!r})")
    return float(value)


def label(value: Any) -> Hashable:
    value = plain(value)
    if is_missing(value) or isinstance(value, float):
        number("target", value)
    if not isinstance(value, Hashable):
        raise TypeError(f"The target must be a label such as a string or a number, not {value!r}")
    return value


def _column(name: str, given: Any, rows: int) -> Any:
    """A narwhals series or a vector with one value a row."""
    column = given
    if not isinstance(given, np.ndarray | list):
        column = nw.from_native(given, series_only=True, pass_through=True)
    if not isinstance(column, nw.Series):
        if isinstance(given, list | tuple):
            column = np.fromiter(given, object, len(given))
        column = np.asarray(column)
    if column.shape != (rows,):
        raise ValueError(f"X has {rows} rows, so it needs {rows} {name}s, not shape {column.shape}")
    return column


def _in_row(row: int, check: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return check(*arguments)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{error} in row {row}") from None


def _numbers(name: str, given: Any, needed: np.ndarray, lowest: float) -> np.ndarray:
    column = _column(name, given, len(needed))
    array = column.to_numpy() if isinstance(column, nw.Series) else column
    if array.dtype.kind not in "biuf":
        cells = enumerate(array)
        array = np.array(
            [_in_row(i, number, name, v, lowest) if needed[i] else 0 for i, v in cells]
        )
    array = np.ascontiguousarray(array, np.float64)
    if (bad := needed & ~(np.isfinite(array) & (array >= lowest))).any():
        _in_row(int(bad.argmax()), number, name, array[bad.argmax()], lowest)
    return array


def weights_of(given: Any, rows: int) -> np.ndarray:
    if given is None or np.isscalar(given):
        return np.full(rows, 1.0 if given is None else number("weight", given, 0))
    return _numbers("weight", given, np.ones(rows, bool), 0)


def quantities_of(given: Any, weights: np.ndarray) -> np.ndarray:
    return _numbers("target", given, weights > 0, -math.inf)


def label_times_of(given: Any, rows: int) -> np.ndarray:
    return frames.instants_of("A label time", _column("label time", given, rows))


def ids_of(given: Any, rows: int) -> np.ndarray:
    """The keys of events' ids; zero for a row that has none."""
    column = _column("id", given, rows)
    ids = column.to_list() if isinstance(column, nw.Series) else column.tolist()
    return np.array(
        [0 if type(id) is not str and is_missing(id) else id_key(id) for id in ids], np.int64
    )


def labels_of(given: Any, weights: np.ndarray) -> tuple[list[Hashable], np.ndarray]:
    """The distinct labels of the rows that have weight, and each such row's place among them."""
    distinct, codes = _factorized(_column("target", given, len(weights)))
    used = np.flatnonzero(np.bincount(codes[weights > 0], minlength=len(distinct)))
    labels = []
    for code in used:
        try:
            labels.append(label(distinct[code]))
        except (TypeError, ValueError):
            _in_row(int(((codes == code) & (weights > 0)).argmax()), label, distinct[code])
    places = np.zeros(len(distinct), np.intp)
    places[used] = np.arange(len(used))
    return labels, places[codes]


def _factorized(column: Any) -> tuple[Any, np.ndarray]:
    if isinstance(column, nw.Series):
        if column.dtype.is_numeric() and not column.null_count():
            column = column.to_numpy()
        elif column.dtype == nw.Boolean or frames.holds_text(column):
            return frames.factorize(column)
        else:
            column = np.fromiter(column.to_list(), object, len(column))
    if column.dtype.kind in "iub" and len(column) and 0 <= column.min() <= column.max() < 1 << 16:
        return np.arange(int(column.max()) + 1).astype(column.dtype), column.astype(np.intp)
    if column.dtype.kind != "O":
        return np.unique(column, return_inverse=True)
    try:
        places = {y: place for place, y in enumerate(dict.fromkeys(column))}
    except TypeError:  # one is not hashable, and `label` will say which
        return column, np.arange(len(column))
    return list(places), np.fromiter(map(places.__getitem__, column), np.intp, len(column))


class Classes:
    """Labels numbered in their order of arrival; they are never sorted."""

    def __init__(self, labels: Iterable[Hashable] = ()) -> None:
        self.labels = list(labels)
        self.codes = {label: code for code, label in enumerate(self.labels)}

    def check_room(self, labels: Iterable[Hashable]) -> None:
        if len(self.labels) + len(set(labels) - self.codes.keys()) > MAX_CLASSES:
            raise TooManyClasses(MAX_CLASSES)

    def add(self, label: Hashable) -> int:
        if label not in self.codes:
            self.check_room([label])
            self.labels.append(label)
            self.codes[label] = len(self.labels) - 1
        return self.codes[label]

    def keep(self, count: int) -> None:
        """Forget labels whose rows never reached the model."""
        for label in self.labels[count:]:
            self.codes.pop(label, None)
        del self.labels[count:]
