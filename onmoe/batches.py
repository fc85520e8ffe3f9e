"""Many rows on their way to the kernels: frames, arrays, sparse matrices and lists of dicts.

Reading a batch validates all of it, so that a bad row is refused before any row is learned.
"""

import math
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import narwhals.stable.v2 as nw
import numpy as np
from river.utils import dataframe

from onmoe import values
from onmoe.row import check_width
from onmoe.values import CATEGORIES, KEYS, Part

_CHUNK_VALUES = 1 << 18
_SMALL_FRAME = 1 << 20


class Rows(Protocol):
    def __len__(self) -> int: ...

    def chunk(self, start: int, most: int) -> tuple[slice, dict[str, np.ndarray]]:
        """The next rows, at most about this many, and their arrays of `layout.BATCH`."""

    def parts(self) -> Iterable[Part]:
        """The features in these rows, to name them by."""


def read(X: Any) -> Rows:
    if (frame := as_frame(X)) is not None:
        return _from_frame(frame)
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(X):
        return _from_sparse(X)
    if isinstance(X, Sequence) and all(isinstance(x, Mapping) for x in X):
        return _from_dicts(X)
    array = np.asarray(X, dtype=object if isinstance(X, Sequence) else None)
    if array.ndim != 2:
        raise ValueError(
            "X must be a data frame, a matrix or a list of dicts, "
            f"not a {type(X).__name__} of {array.ndim} dimensions"
        )
    if np.ma.is_masked(X):
        array = np.array(X.tolist(), object)
    if array.dtype.kind in "biuf":
        return _Matrix(array, range(array.shape[1]))
    return _Columns(
        len(array), [p for j, column in enumerate(array.T) for p in _of_objects(j, column)]
    )


def as_frame(X: Any) -> nw.DataFrame | None:
    if X is None or isinstance(X, np.ndarray | list):
        return None
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def factorize(series: nw.Series) -> tuple[list[Any], np.ndarray]:
    """A column's distinct values, None among them, and each row's place in that list."""
    column = series.to_arrow()
    if hasattr(column, "combine_chunks"):
        column = column.combine_chunks()
    if hasattr(column, "dictionary_decode"):
        column = column.dictionary_decode()
    encoded = column.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def _refuse_infinite(name: Hashable, numbers: np.ndarray) -> None:
    if numbers.dtype.kind == "f" and np.isinf(numbers).any():
        row = np.isinf(numbers).argmax()
        raise ValueError(f"Feature {name!r} is infinite in row {row}; give NaN for a missing value")


def _turn(start: int, most: int, length: int, width: int) -> slice:
    # An odd length keeps the columns of a chunk off each other's cache sets.
    return slice(start, min(start + (min(most, _CHUNK_VALUES // max(width, 8) + 16) | 1), length))


def _table(
    keys: np.ndarray, numbers: np.ndarray, row_step: int, column_step: int
) -> dict[str, np.ndarray]:
    return {"keys": keys, "values": numbers.ravel(), "steps": np.array([row_step, column_step])}


class _Matrix:
    def __init__(self, array: np.ndarray, names: Sequence[Hashable]) -> None:
        check_width(len(names))
        if array.dtype.kind == "f" and np.isinf(array).any():
            column = int(np.isinf(array).any(axis=0).argmax())
            _refuse_infinite(names[column], array[:, column])
        self._array, self._names = array, names
        self._keys = np.array([KEYS[name] for name in names], np.int64)

    def __len__(self) -> int:
        return len(self._array)

    def chunk(self, start: int, most: int) -> tuple[slice, dict[str, np.ndarray]]:
        turn = _turn(start, most, len(self), len(self._keys))
        if self._array.flags.f_contiguous:
            numbers = np.ascontiguousarray(self._array[turn].T, np.float64)
            return turn, _table(self._keys, numbers, 1, turn.stop - start)
        numbers = np.ascontiguousarray(self._array[turn], np.float64)
        return turn, _table(self._keys, numbers, len(self._keys), 1)

    def parts(self) -> Iterable[Part]:
        return (Part(KEYS[name], 0.0, str(name)) for name in self._names)


class _Column:
    """One key's number for every row, and the features among them."""

    def __init__(self, key: int, numbers: np.ndarray, parts: Iterable[Part]) -> None:
        self.key, self.numbers, self.parts = key, numbers, parts


class _Columns:
    def __init__(self, length: int, columns: list[_Column]) -> None:
        check_width(len(columns))
        self._length, self._columns = length, columns
        self._keys = np.array([column.key for column in columns], np.int64)

    def __len__(self) -> int:
        return self._length

    def chunk(self, start: int, most: int) -> tuple[slice, dict[str, np.ndarray]]:
        turn = _turn(start, most, len(self), len(self._keys))
        numbers = np.empty((len(self._keys), turn.stop - start))
        for place, column in enumerate(self._columns):
            numbers[place] = column.numbers[turn]
        return turn, _table(self._keys, numbers, 1, turn.stop - start)

    def parts(self) -> Iterable[Part]:
        return (part for column in self._columns for part in column.parts)


def _from_frame(frame: nw.DataFrame) -> Rows:
    check_width(len(frame.columns))
    # Taking a frame apart costs 25 µs a column, which is more than copying a small one.
    if 0 < math.prod(frame.shape) <= _SMALL_FRAME and all(map(_is_plain, frame.schema.dtypes())):
        return _Matrix(dataframe.to_numpy(frame), frame.columns)
    return _Columns(len(frame), [c for series in frame.iter_columns() for c in _of_series(series)])


def _is_plain(dtype: Any) -> bool:
    return dtype.is_float() or dtype.is_integer()


def _numeric(part: Part) -> _Column:
    return _Column(part.key, np.asarray(part.number), [part._replace(number=0.0)])


def _floats(series: nw.Series) -> Any:
    numbers = series.to_numpy()
    return numbers if numbers.dtype.kind in "biuf" else series.cast(nw.Float64).to_numpy()


def _of_series(series: Any) -> Iterator[_Column]:
    name, dtype = series.name, series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        numbers = _floats(series)
        _refuse_infinite(name, numbers)
        yield _numeric(Part(KEYS[name], numbers, str(name)))
    elif dtype in (nw.Datetime, nw.Date):
        at = (series.cast(nw.Datetime) if dtype == nw.Date else series).dt
        hour = values.hour_of(
            *(_floats(unit).astype(float) for unit in (at.hour(), at.minute(), at.second()))
        )
        weekday, season = _floats(at.weekday()), _floats(at.ordinal_day())
        yield from map(_numeric, values.calendar(name, hour=hour, weekday=weekday, season=season))
    elif holds_text(series):
        yield from _of_distinct(name, *factorize(series))
    else:
        yield from _of_objects(name, series.to_list())


def holds_text(series: nw.Series) -> bool:
    """narwhals judges a pandas object column by its first rows, but later ones may differ."""
    if series.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return False
    if not series.implementation.is_pandas_like():
        return True
    native = series.to_native()
    held = native if series.dtype == nw.String else getattr(native.dtype, "categories", native)
    return sys.modules["pandas"].api.types.infer_dtype(held) == "string"


def _of_objects(name: Hashable, column: Iterable[Any]) -> Iterator[_Column]:
    cells = list(column)
    return _of_distinct(name, cells, np.arange(len(cells)))


def _of_distinct(name: Hashable, distinct: list[Any], codes: np.ndarray) -> Iterator[_Column]:
    if all(type(value) is str or value is None for value in distinct):
        hashes = np.array([math.nan if text is None else CATEGORIES[text] for text in distinct])
        named = (p for text in distinct if text is not None for p in values.parts(name, text))
        yield _Column(KEYS[name] | 1, hashes[codes], named)
        return
    by_key: dict[int, _Column] = {}
    found: dict[int, Part] = {}
    for place, value in enumerate(distinct):
        for part in values.parts(name, value):
            if part.key not in by_key:
                by_key[part.key] = _Column(
                    part.key, np.full(len(distinct), math.nan), found.values()
                )
            by_key[part.key].numbers[place] = part.number
            found[part.feature] = part
    for column in by_key.values():
        yield _Column(column.key, column.numbers[codes], column.parts)


class _Sparse:
    def __init__(self, offsets: Any, keys: Any, numbers: Any, parts: Iterable[Part]) -> None:
        self._offsets, self._parts = np.asarray(offsets, np.int64), parts
        self._keys = np.ascontiguousarray(keys, np.int64)
        self._numbers = np.ascontiguousarray(numbers, np.float64)
        check_width(np.diff(self._offsets).max(initial=0))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def chunk(self, start: int, most: int) -> tuple[slice, dict[str, np.ndarray]]:
        turn = _turn(start, most, len(self), 0)
        offsets = self._offsets[start : turn.stop + 1]
        return turn, {"keys": self._keys, "values": self._numbers, "offsets": offsets}

    def parts(self) -> Iterable[Part]:
        return self._parts


def _from_sparse(matrix: Any) -> _Sparse:
    matrix = matrix.tocsr(copy=True)
    matrix.sum_duplicates()
    if (infinite := np.isinf(matrix.data)).any():
        raise ValueError(f"Feature {matrix.indices[infinite][0]} is infinite")
    columns, codes = np.unique(matrix.indices, return_inverse=True)
    keys = np.array([KEYS[j] for j in columns.tolist()], np.int64)
    named = (Part(KEYS[j], 0.0, str(j)) for j in columns.tolist())
    return _Sparse(matrix.indptr, keys[codes], matrix.data, named)


def _from_dicts(rows: Sequence[Mapping]) -> _Sparse:
    offsets = [0]
    keys: list[int] = []
    numbers: list[float] = []
    for x in rows:
        values.unpack(x, keys, numbers)
        offsets.append(len(keys))
    return _Sparse(offsets, keys, numbers, (part for x in rows for part in values.row_parts(x)))
